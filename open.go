package joblock

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"

	"github.com/joblock/joblock/internal/advice"
	"github.com/joblock/joblock/internal/config"
	"github.com/joblock/joblock/internal/lockpath"
	"github.com/joblock/joblock/internal/sys"
)

func forPath(path string, opts []Option) (*Lock, error) {
	abs, err := lockpath.Abs(path)
	if err != nil {
		return nil, pathError("lock", path, err)
	}
	return newLock(abs, nil, opts)
}

func forFile(f *os.File, opts []Option) (*Lock, error) {
	if f == nil {
		return nil, pathError("lock", "", fmt.Errorf("the file is nil: %w", fs.ErrInvalid))
	}
	return newLock(f.Name(), f, opts)
}

// unused has the Locks of failed calls, which no caller has seen.
var unused = sync.Pool{New: func() any { return new(Lock) }}

// newLock returns a Lock that is ready to be taken.
func newLock(path string, theirs *os.File, opts []Option) (*Lock, error) {
	l := unused.Get().(*Lock)
	*l = Lock{path: path, theirs: theirs}
	l.config = config.Of(opts)
	switch c := &l.config; {
	case c.Perm&^fs.ModePerm != 0:
		return nil, pathError("lock", path, fmt.Errorf("mode %#o is not within 0777; write it in octal, as in Perm(0o644): %w", uint32(c.Perm), fs.ErrInvalid))
	case c.Fcntl && !sys.Linux:
		return nil, pathError("lock", path, fmt.Errorf("joblock.Fcntl needs Linux: %w", errors.ErrUnsupported))
	case c.Fcntl && !c.Shared:
		l.access = sys.ReadWrite
	}
	return l, nil
}

// open opens the file to lock as f.
func (l *Lock) open(f *sys.File, create bool) (err error) {
	*f = sys.File{ByPath: l.theirs == nil}
	if !f.ByPath {
		f.FD, err = sys.Reopen(l.theirs, l.access)
	} else if f.FD, err = sys.Open(l.path, l.access); err != nil && create && errors.Is(err, fs.ErrNotExist) {
		// Creating only what is missing keeps other users' files and read-only
		// mounts lockable.
		f.FD, err = l.create()
	}
	if err != nil {
		return err
	}

	switch f.Info, err = sys.Fstat(f.FD); {
	case err != nil:
	case f.Type == fs.ModeIrregular:
		err = errors.New("the path is a FIFO, a socket or a device; lock a regular file or a directory")
	case f.Type.IsDir() && l.config.Fcntl:
		err = advice.With(errors.New("a directory cannot take a record lock"), "lock a file, or leave out %s", advice.Fcntl)
	default:
		return nil
	}
	_ = sys.Close(f.FD)
	return err
}

// create makes the lock file. It returns errMoved if another process was first.
func (l *Lock) create() (sys.FD, error) {
	perm := fs.FileMode(0o666)
	if l.config.HasPerm {
		perm = l.config.Perm
	}
	dir := lockpath.Parent(l.path)
	if l.config.CreateDir {
		if err := os.MkdirAll(dir, 0o777); err != nil {
			return 0, err
		}
	}

	fd, err := sys.Create(l.path, l.access, perm)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return 0, advice.With(fmt.Errorf("directory %s: %w", filepath.Clean(dir), err), "create it, or pass %s", advice.CreateDir)
	case errors.Is(err, fs.ErrExist):
		if target, err := os.Readlink(l.path); err == nil {
			if _, err := sys.Stat(l.path); err != nil {
				return 0, fmt.Errorf("dangling symlink to %s: %w: create its target, or remove it", target, err)
			}
		}
		return 0, errMoved
	case err == nil && l.config.HasPerm:
		if err = sys.Chmod(fd, perm); err != nil {
			_ = sys.Close(fd)
		}
	}
	return fd, err
}
