// Package dirstore is the back end of ledger.Dir. It keeps each job in three files,
// whose format docs/formats.md describes.
package dirstore

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/joblock/joblock/internal/lockpath"
	"github.com/joblock/joblock/internal/wait"
	"github.com/joblock/joblock/ledger/driver"
)

// Directory is a [driver.Backend], once it is open.
type Directory struct {
	path string
	info fs.FileInfo
	kept keptFiles
}

// perm returns the permissions of new files.
func (d *Directory) perm() fs.FileMode { return d.info.Mode().Perm()&0o666 | 0o600 }

const (
	lockSuffix   = ".lock"   // held by the live run
	recordSuffix = ".record" // see recordFile
	tallySuffix  = ".tally"  // see jobFiles
)

// Open makes d the directory at path, and creates that if it is missing.
func (d *Directory) Open(path string) (err error) {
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
func (d *Directory) join(file string) string {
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
func (d *Directory) stem(name string) string {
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

func (d *Directory) String() string { return "ledger" }

// Close has nothing to close.
func (d *Directory) Close() error { return nil }

// Locate returns the path of the job's record.
func (d *Directory) Locate(name string) string { return d.stem(name) + recordSuffix }

// Load reads the end of the job's record file.
func (d *Directory) Load(ctx context.Context, name string) (s driver.Snapshot, err error) {
	err = d.read(ctx, d.stem(name), func(files *jobFiles) error {
		s, err = files.record.snapshot()
		return err
	})
	return s, err
}

// Save adds a line to the job's record file, or writes that anew.
func (d *Directory) Save(ctx context.Context, c driver.Change) (s driver.Snapshot, err error) {
	err = d.write(ctx, d.stem(c.Job), func(files *jobFiles) error {
		if files.record.revision() != c.Revision {
			s, err = files.record.snapshot()
			return cmp.Or(err, driver.ErrConflict)
		}
		if s.Revision, err = d.store(files, c); err == nil && (c.Visit != nil || c.ClearNotes) {
			_ = files.updateTally(func(t *driver.Tally) { t.Apply(c) }) // the change is made all the same
		}
		s.Now = time.Now()
		return err
	})
	return s, err
}

// store makes a change, and returns the revision. Dropping runs is the time to write
// the file anew, but the job does not depend on that. It fails on a full disk, and on
// Windows while another program has the file open.
func (d *Directory) store(files *jobFiles, c driver.Change) (string, error) {
	if files.record != nil && len(c.Drop) == 0 {
		return files.record.append(c)
	}
	revision, err := d.replace(files, c)
	if err == nil {
		return revision, syncDirectory(d.path)
	} else if !errors.As(err, new(*damagedError)) && d.refreshRecord(files) == nil && files.record != nil {
		return files.record.append(c)
	}
	return "", err
}

// Visit overwrites the job's tally.
func (d *Directory) Visit(ctx context.Context, name string, v driver.Visit) error {
	return d.write(ctx, d.stem(name), func(files *jobFiles) error {
		if files.record == nil {
			return nil
		}
		return files.updateTally(func(t *driver.Tally) { t.Add(v) })
	})
}

// Watch polls. Only a drain and a standby for a frozen job use it: a start that
// waits for a live run sleeps on the job's lock.
func (d *Directory) Watch(ctx context.Context, _ string) (<-chan driver.Signal, error) {
	ticks := make(chan driver.Signal, 1)
	go func() {
		for wait.Sleep(ctx, 100*time.Millisecond) == nil {
			select {
			case ticks <- driver.Signal{}:
			default:
			}
		}
	}()
	return ticks, nil
}

// Runs reads the job's record file from the end, as far as it has to.
func (d *Directory) Runs(ctx context.Context, name string, limit int) (runs []json.RawMessage, err error) {
	err = d.read(ctx, d.stem(name), func(files *jobFiles) error {
		runs, err = files.record.runs(limit)
		return err
	})
	return runs, err
}

// Steps reads all of the job's record file.
func (d *Directory) Steps(ctx context.Context, name string, limit int) (steps []driver.Step, err error) {
	err = d.read(ctx, d.stem(name), func(files *jobFiles) error {
		all, err := files.record.everything()
		for i := 0; err == nil && i < min(len(all.steps), limit); i++ {
			steps = append(steps, driver.Step{Document: all.steps[i]})
		}
		return err
	})
	return steps, err
}

// Hosts reads the job's tally.
func (d *Directory) Hosts(ctx context.Context, name string) (hosts []driver.Host, err error) {
	err = d.read(ctx, d.stem(name), func(files *jobFiles) error {
		tally, _ := files.readTally()
		hosts = tally.Hosts
		return nil
	})
	return hosts, err
}

// List finds the jobs by their record files.
func (d *Directory) List(ctx context.Context, name string, runs int) ([]driver.Listing, error) {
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
	all := make([]driver.Listing, 0, len(stems))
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

func (d *Directory) listing(ctx context.Context, stem string, runs int) (l driver.Listing, err error) {
	err = d.read(ctx, stem, func(files *jobFiles) error {
		if l.Snapshot, err = files.record.snapshot(); err != nil || files.record == nil {
			return err
		}
		l.Job, l.Skips = files.record.name, files.readSkips()
		l.Runs, err = files.record.runs(runs)
		return err
	})
	return l, err
}

// Delete leaves the two files that are locked, empty: someone may have them open.
func (d *Directory) Delete(ctx context.Context, name, revision string) error {
	return d.write(ctx, d.stem(name), func(files *jobFiles) error {
		if files.record == nil || files.record.revision() != revision {
			return driver.ErrConflict
		}
		files.closeRecord()
		if err := os.Remove(files.stem + recordSuffix); err != nil {
			return err
		}
		return errors.Join(files.tally.Truncate(0), syncDirectory(d.path))
	})
}
