package ledger

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"math"
	"os"
	"runtime"

	"github.com/joblock/joblock"
)

// jobFiles is one job's record and tally, open for the time of one call.
//
// The tally is one line of JSON that is overwritten in place and never flushed to
// the disk. As that file is never replaced, a lock on it protects both.
type jobFiles struct {
	stem   string
	tally  *os.File      // nil if it is missing and the caller only reads
	lock   *joblock.Lock // on tally
	record *recordFile   // nil if it is missing
}

func (d *directory) openToRead(ctx context.Context, stem string) (*jobFiles, error) {
	tally, err := os.Open(stem + tallySuffix)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	files, err := d.openRecord(ctx, &jobFiles{stem: stem, tally: tally}, os.O_RDONLY, joblock.Shared())
	if tally == nil {
		// Without the lock, what was read counts only if no writer has come since.
		if _, missing := os.Stat(stem + tallySuffix); missing == nil {
			if err == nil {
				files.close()
			}
			return d.openToRead(ctx, stem)
		}
	}
	return files, err
}

func (d *directory) openToWrite(ctx context.Context, stem string) (*jobFiles, error) {
	tally, err := os.OpenFile(stem+tallySuffix, os.O_RDWR, 0)
	if errors.Is(err, fs.ErrNotExist) {
		tally, err = d.create(stem + tallySuffix)
	}
	if err != nil {
		return nil, err
	}
	return d.openRecord(ctx, &jobFiles{stem: stem, tally: tally}, os.O_RDWR, nil)
}

// openRecord locks the tally and opens the record. After an error all is closed.
func (d *directory) openRecord(ctx context.Context, files *jobFiles, access int, kind joblock.Option) (_ *jobFiles, err error) {
	if files.tally != nil {
		files.lock, err = joblock.LockFileContext(ctx, files.tally, kind, joblock.NoGuard())
	}
	if err == nil {
		files.record, err = openRecordFile(files.stem+recordSuffix, access)
	}
	if err == nil && files.record != nil && d.stem(files.record.name) != files.stem {
		err = files.record.damaged("it is the record of another job")
	}
	if err != nil {
		files.close()
		return nil, err
	}
	return files, nil
}

// create opens a file, and makes it if it is missing.
func (d *directory) create(path string) (*os.File, error) {
	f, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, d.perm)
	if err == nil {
		_ = f.Chmod(d.perm) // against the umask; it fails if another user made the file
	}
	return f, err
}

// close reports nothing: what had to reach the disk has been flushed.
func (f *jobFiles) close() {
	f.closeRecord()
	if f.lock != nil {
		_ = f.lock.Release()
	}
	_ = f.tally.Close()
}

func (f *jobFiles) closeRecord() {
	if f.record != nil {
		_ = f.record.file.Close()
		f.record = nil
	}
}

// readTally returns an empty tally for one that a power cut has spoiled.
func (f *jobFiles) readTally() (t Tally) {
	if f.tally == nil || json.NewDecoder(io.NewSectionReader(f.tally, 0, math.MaxInt64)).Decode(&t) != nil {
		return Tally{}
	}
	return t
}

func (f *jobFiles) updateTally(update func(*Tally)) error {
	t := f.readTally()
	update(&t)
	text, err := json.Marshal(t)
	if err != nil {
		return err
	}
	size, err := f.tally.Seek(0, io.SeekEnd)
	if err != nil {
		return err
	}
	// Spaces cover the rest of a longer line, so that one write does it all.
	text = append(text, bytes.Repeat([]byte{' '}, max(0, int(size)-len(text)-1))...)
	_, err = f.tally.WriteAt(append(text, '\n'), 0)
	return err
}

// rewrite makes a change by replacing the record file, and returns the revision.
func (d *directory) rewrite(files *jobFiles, c Change) (string, error) {
	text, revision, err := files.record.compacted(c)
	if err != nil {
		return "", err
	}
	path := files.stem + recordSuffix
	next, err := d.create(path + ".new")
	if err != nil {
		return "", err
	}
	if err = next.Truncate(0); err == nil {
		_, err = next.Write(text)
	}
	if err == nil {
		err = next.Sync()
	}
	files.closeRecord() // Windows replaces no file that is open
	if err = errors.Join(err, next.Close()); err == nil {
		err = os.Rename(next.Name(), path)
	}
	if err != nil {
		_ = os.Remove(next.Name())
		return "", err
	}
	return revision, syncDirectory(d.path)
}

// syncDirectory flushes the names in a directory to the disk.
func syncDirectory(path string) error {
	if runtime.GOOS == "windows" {
		return nil // it cannot flush a directory that is open for reading
	}
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	defer dir.Close()
	return dir.Sync()
}
