package joblock

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/joblock/joblock/internal/advice"
	"github.com/joblock/joblock/internal/fscheck"
	"github.com/joblock/joblock/internal/lockpath"
	"github.com/joblock/joblock/internal/sys"
)

// open opens the file to lock, unless it is open, and creates it if it is missing.
func (c *claim) open() error {
	err := c.openExisting()
	if err == nil || c.request.openFile != nil || !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	// Creating only what is missing keeps other users' files and read-only
	// mounts lockable.
	fd, err := c.create()
	if err != nil {
		return err
	}
	return c.adopt(fd)
}

// openExisting is open without creating anything.
func (c *claim) openExisting() (err error) {
	var fd sys.FD
	switch {
	case c.state != closed:
		return nil
	case c.request.openFile != nil:
		fd, err = sys.Reopen(c.request.openFile, c.access)
	default:
		fd, err = sys.Open(c.path, c.access)
	}
	if err != nil {
		return err
	}
	return c.adopt(fd)
}

// adopt makes fd the claim's file if it can be locked, and closes it otherwise.
func (c *claim) adopt(fd sys.FD) error {
	info, err := sys.Fstat(fd)
	c.file = sys.File{Info: info, FD: fd, ByPath: c.request.openFile == nil}
	switch {
	case err != nil:
	case info.Type == fs.ModeIrregular:
		err = errors.New("the path is a FIFO, a socket or a device; lock a regular file or a directory")
	case info.Type.IsDir() && c.kind.Fcntl:
		err = advice.With(errors.New("a directory cannot take a record lock"), "lock a file, or leave out %s", advice.Fcntl)
	default:
		err = fscheck.Vet(&c.file, c.kind)
	}
	if err != nil {
		_ = sys.Close(fd)
		return err
	}
	c.state = opened
	return nil
}

// create makes the lock file. It returns errMoved if another process was first.
func (c *claim) create() (sys.FD, error) {
	perm := fs.FileMode(0o666)
	if c.request.HasPerm {
		perm = c.request.Perm
	}
	dir := lockpath.Parent(c.path)
	if c.request.CreateDir {
		if err := os.MkdirAll(dir, 0o777); err != nil {
			return 0, err
		}
	}

	fd, err := sys.Create(c.path, c.access, perm)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return 0, advice.With(fmt.Errorf("directory %s: %w", filepath.Clean(dir), err), "create it, or pass %s", advice.CreateDir)
	case errors.Is(err, fs.ErrExist):
		if target, err := os.Readlink(c.path); err == nil {
			if _, err := sys.Stat(c.path); err != nil {
				return 0, fmt.Errorf("dangling symlink to %s: %w: create its target, or remove it", target, err)
			}
		}
		return 0, errMoved
	case err == nil && c.request.HasPerm:
		if err = sys.Chmod(fd, perm); err != nil {
			_ = sys.Close(fd)
		}
	}
	return fd, err
}
