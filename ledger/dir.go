package ledger

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/joblock/joblock/internal/lockpath"
	"github.com/joblock/joblock/internal/wait"
)

// Dir returns a store for one host, which keeps its records in the directory at
// path. A directory that is missing is made, for this user alone. Files get the
// directory's permissions, so to share a ledger, make its directory beforehand.
//
// A run holds a lock file as under [job.File], and needs no lease. Its start is on
// disk before the job begins; if it cannot be written, the job does not run.
func Dir(path string, opts ...Option) (*Store, error) {
	d := new(directory)
	s, err := New(d, opts...)
	if err != nil {
		return nil, err
	}
	if err := d.open(path); err != nil {
		return nil, fmt.Errorf("ledger: %w", err)
	}
	s.dir = d
	return s, nil
}

// directory is the Backend of Dir. Each job has three files.
type directory struct {
	path string
	info fs.FileInfo
	kept keptFiles
}

// perm returns the permissions of new files.
func (d *directory) perm() fs.FileMode { return d.info.Mode().Perm()&0o666 | 0o600 }

const (
	lockSuffix   = ".lock"   // held by the live run
	recordSuffix = ".record" // see recordFile
	tallySuffix  = ".tally"  // see jobFiles
)

func (d *directory) open(path string) (err error) {
	if path == "" {
		return errors.New("the path of the directory is empty")
	}
	if d.path, err = lockpath.Abs(path); err != nil {
		return err
	}
	if err := makeDirectory(d.path); err != nil {
		return err
	}
	if d.info, err = os.Stat(d.path); err != nil {
		return err
	} else if !d.info.IsDir() {
		return fmt.Errorf("%s is not a directory", path)
	}
	return nil
}

// join returns the path of a file in the directory. It does not clean the path,
// which would take link/.. for the directory that has the link.
func (d *directory) join(file string) string {
	return strings.TrimRight(d.path, string(filepath.Separator)) + string(filepath.Separator) + file
}

// makeDirectory makes a private directory and its missing parents, so that a
// power cut does not take them away with the records in them.
func makeDirectory(path string) error {
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	parent := lockpath.Parent(strings.TrimRight(filepath.FromSlash(path), string(filepath.Separator)))
	if parent != "" { // or it is a drive that does not exist
		if err := makeDirectory(parent); err != nil {
			return err
		}
	}
	if err := os.Mkdir(path, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return syncDirectory(parent)
}

// stem returns the path of a job's files without their suffix. A name that is not
// safe as it is on every file system gets a hash, which alone tells it apart.
func (d *directory) stem(name string) string {
	const longest = 64
	safe := strings.Map(func(r rune) rune {
		if 'a' <= r && r <= 'z' || '0' <= r && r <= '9' || r == '-' {
			return r
		} else if 'A' <= r && r <= 'Z' {
			return r - 'A' + 'a'
		}
		return '_'
	}, name)
	if safe != name || len(safe) > longest || isDeviceName(safe) {
		hash := sha256.Sum256([]byte(name))
		safe = fmt.Sprintf("%.*s+%x", longest, safe, hash[:16])
	}
	return d.join(safe)
}

// isDeviceName reports whether Windows keeps a name for a device, whatever its suffix.
func isDeviceName(name string) bool {
	if len(name) == 4 && '0' <= name[3] && name[3] <= '9' {
		return name[:3] == "com" || name[:3] == "lpt"
	}
	return name == "con" || name == "prn" || name == "aux" || name == "nul"
}

func (d *directory) String() string { return "ledger" }
func (d *directory) Close() error   { return nil }

func (d *directory) Load(ctx context.Context, name string) (s Snapshot, err error) {
	err = d.read(ctx, d.stem(name), func(files *jobFiles) error {
		s, err = d.snapshot(files)
		return err
	})
	return s, err
}

func (d *directory) snapshot(files *jobFiles) (Snapshot, error) {
	s := Snapshot{Now: time.Now()}
	if files.record == nil {
		return s, nil
	}
	last, err := files.record.last()
	s.Record, s.Revision = last, files.record.revision()
	if err == nil && last.Last.State == Running {
		s.abandoned, err = d.isAbandoned(files.stem)
	}
	return s, err
}

func (d *directory) Save(ctx context.Context, c Change) (s Snapshot, err error) {
	err = d.write(ctx, d.stem(c.Job), func(files *jobFiles) error {
		switch {
		case files.record.revision() != c.Revision:
			s, err = d.snapshot(files)
			return cmp.Or(err, ErrConflict)
		case files.record == nil || len(c.Drop) > 0:
			s.Revision, err = d.rewrite(files, c)
		default:
			s.Revision, err = files.record.append(c)
		}
		if err == nil && (c.Visit != nil || c.ResetRefusals) {
			_ = files.updateTally(func(t *Tally) { t.Apply(c) }) // the change is made all the same
		}
		s.Now = time.Now()
		return err
	})
	return s, err
}

func (d *directory) Visit(ctx context.Context, name string, v Visit) error {
	return d.write(ctx, d.stem(name), func(files *jobFiles) error {
		if files.record == nil {
			return nil
		}
		return files.updateTally(func(t *Tally) { t.Add(v) })
	})
}

// Watch polls. Only a drain and a standby for a frozen job use it: a start that
// waits for a live run sleeps on the job's lock.
func (d *directory) Watch(ctx context.Context, _ string) (<-chan struct{}, error) {
	ticks := make(chan struct{}, 1)
	go func() {
		for wait.Sleep(ctx, 100*time.Millisecond) == nil {
			select {
			case ticks <- struct{}{}:
			default:
			}
		}
	}()
	return ticks, nil
}

func (d *directory) Runs(ctx context.Context, name string, limit int) (runs []Entry, err error) {
	err = d.read(ctx, d.stem(name), func(files *jobFiles) error {
		runs, err = files.record.runs(limit)
		return err
	})
	return runs, err
}

func (d *directory) Steps(ctx context.Context, name string, limit int) (steps []Step, err error) {
	err = d.read(ctx, d.stem(name), func(files *jobFiles) error {
		all, err := files.record.everything()
		if err == nil {
			steps = slices.Clone(all.steps[:min(len(all.steps), limit)])
		}
		return err
	})
	return steps, err
}

func (d *directory) List(ctx context.Context, name string, runs int) ([]Listing, error) {
	stems := []string{d.stem(name)}
	if name == "" {
		entries, err := os.ReadDir(d.path)
		if err != nil {
			return nil, err
		}
		stems = nil
		for _, entry := range entries {
			if stem, ok := strings.CutSuffix(entry.Name(), recordSuffix); ok {
				stems = append(stems, d.join(stem))
			}
		}
	}
	all := make([]Listing, 0, len(stems))
	for _, stem := range stems {
		listing, err := d.listing(ctx, stem, runs)
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		if listing.Err = err; err != nil || listing.Revision != "" {
			all = append(all, listing)
		}
	}
	return all, nil
}

func (d *directory) listing(ctx context.Context, stem string, runs int) (l Listing, err error) {
	err = d.read(ctx, stem, func(files *jobFiles) error {
		if l.Snapshot, err = d.snapshot(files); err != nil || files.record == nil {
			return err
		}
		l.Name = files.record.name
		l.Tally, _ = files.readTally()
		l.Runs, err = files.record.runs(runs)
		return err
	})
	return l, err
}

// Delete leaves the two files that are locked, empty: someone may have them open.
func (d *directory) Delete(ctx context.Context, name, revision string) error {
	return d.write(ctx, d.stem(name), func(files *jobFiles) error {
		if files.record == nil || files.record.revision() != revision {
			return ErrConflict
		}
		files.closeRecord()
		if err := os.Remove(files.stem + recordSuffix); err != nil {
			return err
		}
		return errors.Join(files.tally.Truncate(0), syncDirectory(d.path))
	})
}
