package ledger

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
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
	tally, err := d.openFile(stem+tallySuffix, os.O_RDWR)
	if errors.Is(err, fs.ErrNotExist) {
		if lock, err := d.openFile(stem+lockSuffix, os.O_RDWR|os.O_CREATE); err == nil {
			_ = lock.Close() // it was opened only to get its owner
		}
		tally, err = d.openFile(stem+tallySuffix, os.O_RDWR|os.O_CREATE)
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
		files.record, err = d.openRecordFile(files.stem, access)
	}
	if err != nil {
		files.close()
		return nil, err
	}
	return files, nil
}

// openRecordFile returns nil for a record that is missing.
func (d *directory) openRecordFile(stem string, access int) (*recordFile, error) {
	file, err := d.openFile(stem+recordSuffix, access)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	r := &recordFile{file: file}
	if err = r.scan(); err == nil && d.stem(r.name) != stem {
		err = r.damaged("it is the record of another job")
	}
	if err != nil {
		_ = file.Close()
		return nil, err
	}
	return r, nil
}

// openFile opens a file of the directory. For writing it follows no symbolic link
// out of there: whoever shares the directory could aim one at any file of ours.
func (d *directory) openFile(path string, flag int) (*os.File, error) {
	if flag == os.O_RDONLY {
		return os.Open(path)
	}
	root, err := os.OpenRoot(d.path)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	f, err := root.OpenFile(filepath.Base(path), flag, d.perm())
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: path, Err: cmp.Or(errors.Unwrap(err), err)}
	}
	if flag&os.O_CREATE != 0 {
		_ = f.Chmod(d.perm()) // against the umask; it fails if another user made the file
		giveToOwner(f, d.info)
	}
	return f, nil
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
	_ = os.Remove(path + ".new") // a crash may have left it
	next, err := d.openFile(path+".new", os.O_WRONLY|os.O_CREATE|os.O_EXCL)
	if err != nil {
		return "", err
	}
	if _, err = next.Write(text); err == nil {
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
