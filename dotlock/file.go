package dotlock

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"
	"syscall"

	"github.com/joblock/joblock"
	"github.com/joblock/joblock/internal/lockpath"
)

// fileMarker is what our lock files hold: 0, which the other tools read as "no
// PID", and a word that promises a flock for as long as the holder lives. It is
// a stored format.
const fileMarker = "0\njoblock\n"

// fileMode lets every user see whether the holder lives. The umask does not
// apply to it.
const fileMode = 0o644

// largestLock is the most bytes that a lock file or a pid file can have.
const largestLock = 256

type fileProtocol struct{}

func (p fileProtocol) create(path string) (*held, error) {
	if h, err := p.createWhole(path); err == nil || errors.Is(err, fs.ErrExist) || isShortage(err) {
		return h, err
	}
	// Whatever else was wrong, this way either avoids it or reports it.
	return p.createInPlace(path)
}

// isShortage reports whether err says that something has run out. That may have passed a
// moment later, and is no reason to make the lock in a way that a kill can spoil.
func isShortage(err error) bool {
	shortages := []error{syscall.EMFILE, syscall.ENFILE, syscall.ENOMEM, syscall.ENOSPC, syscall.EDQUOT, syscall.ENOLCK}
	return slices.ContainsFunc(shortages, func(shortage error) bool { return errors.Is(err, shortage) })
}

// createWhole marks and flocks a file that has no name, and then links it to
// path. So a kill at any moment leaves either nothing or a marked lock. It works
// on Linux's local file systems.
//
// A temporary name would not do: on FUSE and in gVisor, a flock taken through
// one name of a file does not cover its other names.
func (p fileProtocol) createWhole(path string) (h *held, err error) {
	h = &held{protocol: p, path: path}
	if h.file, err = createUnnamed(lockpath.Parent(path)); err != nil {
		return nil, err
	}
	if err = mark(h.file); err == nil {
		h.Lock, err = joblock.TryLockFile(h.file)
	}
	if err == nil {
		err = linkUnnamed(h.file, path)
	}
	if err != nil {
		_ = h.close()
		return nil, err
	}
	return h, nil
}

// createInPlace makes an empty file at path, flocks it and then marks it. Until
// then it passes for a script's, so nobody takes it for a dead holder's.
func (p fileProtocol) createInPlace(path string) (h *held, err error) {
	h = &held{protocol: p, path: path}
	if h.file, err = os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, fileMode); err != nil {
		return nil, err
	}
	if err = h.flock(); err != nil {
		return nil, h.withdraw(err)
	}
	if err = mark(h.file); errors.Is(err, fs.ErrPermission) {
		// On SMB a flock forbids writing, even to us. If someone takes the marked
		// file over before we have the flock again, flock notices.
		if err = cmp.Or(h.Lock.Release(), mark(h.file)); err == nil {
			err = h.flock()
		}
	}
	if err != nil {
		return nil, h.withdraw(err)
	}
	return h, nil
}

func mark(f *os.File) error {
	_ = f.Chmod(fileMode) // some file systems keep no modes
	_, err := f.WriteString(fileMarker)
	return err
}

func (fileProtocol) mayBeOurs(info fs.FileInfo) bool { return info.Size() == int64(len(fileMarker)) }

func (fileProtocol) fits(info fs.FileInfo) error {
	switch {
	case info.IsDir():
		return notALock("a directory (dotlock.Dir takes those)")
	case !info.Mode().IsRegular():
		return notALock("a symlink or a special file")
	case info.Size() > largestLock:
		return notALock("a file with data")
	}
	return nil
}

func (fileProtocol) examine(f *os.File) (ours bool, err error) {
	content := make([]byte, largestLock+1)
	n, err := f.ReadAt(content, 0)
	if errors.Is(err, fs.ErrPermission) {
		return false, joblock.ErrBusy // on SMB, a holder's flock forbids reading
	} else if err != nil && !errors.Is(err, io.EOF) {
		return false, err
	}
	text := strings.TrimSpace(strings.TrimRight(string(content[:n]), "\x00"))
	afterNumber := strings.TrimLeft(text, "0123456789")
	ours = afterNumber != text && slices.Equal(strings.Fields(afterNumber), []string{"joblock"})
	if n > largestLock || (afterNumber != "" && !ours) {
		return false, notALock("a file with data")
	}
	return ours, nil
}

func (fileProtocol) remove(path string) error { return os.Remove(path) }
