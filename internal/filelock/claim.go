package filelock

import (
	"cmp"
	"errors"
	"io/fs"
	"syscall"
	"time"

	"github.com/joblock/joblock/internal/fscheck"
	"github.com/joblock/joblock/internal/guard"
	"github.com/joblock/joblock/internal/lockpath"
	"github.com/joblock/joblock/internal/stamp"
	"github.com/joblock/joblock/internal/sys"
)

// moveRetries ends the attempts on a path that never holds still.
const moveRetries = 1000

// A claim is one taker's descriptors for one lock file: the file itself, and the
// directories that carry the guard's marks. Its methods are the steps of an
// acquisition. The descriptors stay open from one attempt to the next.
type claim struct {
	request   *Request
	path      string
	ownPath   [1]string // path as a list of one, which spares the guard an allocation
	spellings []string  // the absolute forms of path, each of which gets a path mark
	kind      sys.Kind
	access    sys.Access
	isPlace   bool // path is one of the files beside the lock's own; see places

	state    claimState
	file     sys.File   // valid unless closed
	replaced []sys.File // earlier files at path, which Refresh left locked
	marks    guard.Guard
	since    time.Time // when the lock was taken; zero until then
	direct   bool      // file was opened in the present try, and path is no symlink
	reused   bool      // file is from an earlier acquisition, and may have left path
}

type claimState int

const (
	closed claimState = iota
	opened
	locked
)

func newClaim(r *Request, path string, spellings []string, kind sys.Kind) *claim {
	c := &claim{request: r, path: path, ownPath: [1]string{path}, spellings: spellings, kind: kind}
	if kind.Fcntl && !kind.Shared {
		c.access = sys.ReadWrite
	}
	return c
}

// try takes the lock if it is free: it opens the file, locks it, checks that the
// path still leads to it, and marks the path. If the file was replaced in
// between, it starts again. After an error nothing is locked or marked.
func (c *claim) try() error {
	for range moveRetries {
		err := c.open()
		if err == nil {
			err = c.yield()
		}
		if err == nil {
			err = c.lock()
		}
		if err == nil {
			err = c.secure()
		}
		if err == nil {
			return nil
		}
		_ = c.unlock()
		switch err {
		case errMoved:
			err = nil
			_ = c.closeFile()
		case guard.ErrUnverified:
			// This can take long, and the holder may want the file for a Refresh.
			err = c.marks.Verify(c.spellings, c.kind)
		}
		if err != nil {
			return err
		}
	}
	return errMoved
}

// lock locks the open file without waiting, unless a wait has done so.
func (c *claim) lock() error {
	if c.state == locked {
		return nil
	}
	err := tryLock(&c.file, c.kind)
	reused := c.reused
	c.reused = false
	switch {
	case err == nil:
		c.state = locked
	case err == sys.ErrHeld && reused:
		if _, err := c.checkPath(); err != nil {
			return errMoved // the holder's file is no longer this lock
		}
	case sys.NeedsWrite(err) && c.access == sys.ReadOnly:
		c.access, _ = sys.ReadWrite, c.closeFile()
		if err = c.open(); err == nil {
			return c.lock()
		}
	case c.file.ByPath && errors.Is(err, fs.ErrNotExist):
		return errMoved
	}
	return err
}

// secure checks that the path still leads to the locked file, and marks it.
func (c *claim) secure() error {
	if c.request.openFile != nil {
		return c.mark(guard.Names{})
	}
	names, err := c.checkPath()
	if err == nil {
		err = c.mark(names)
	}
	if err != nil && (errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)) {
		return errMoved
	}
	return err
}

// checkPath returns errMoved unless the path leads to the open file. It returns
// the names to mark: the path, and if that is a symlink those that it leads to.
func (c *claim) checkPath() (names guard.Names, err error) {
	now, err := sys.Lstat(c.path)
	names.Paths = c.ownPath[:]
	if !c.file.Remote { // a network file system's cached answer could be out of date
		names.First = now
	}
	isLink := now.Type == fs.ModeSymlink
	switch {
	case err != nil:
	case c.file.Remote:
		now, err = fscheck.StatAfresh(c.path)
	case isLink:
		now, err = sys.Stat(c.path)
	}
	if err == nil && now.ID != c.file.ID {
		// On overlayfs, the first write to a file can change its number.
		if current, err := sys.Fstat(c.file.FD); err == nil {
			c.file.ID = current.ID
		}
	}
	switch {
	case err != nil:
	case now.ID != c.file.ID:
		err = errMoved
	case isLink && c.request.guarded():
		names.Paths, err = lockpath.Chain(c.path)
	}
	return names, err
}

// mark sets the guard's marks, and records the time of acquisition.
func (c *claim) mark(names guard.Names) error {
	if !c.request.stamped() {
		return nil
	}
	if !c.since.IsZero() { // a Refresh: the path mark still stands, and only name marks may be new
		if !c.request.guarded() {
			return nil
		}
		return c.marks.Mark(names, nil, c.kind, c.since)
	}
	c.since = c.request.now()
	if c.request.guarded() {
		if err := c.marks.Mark(names, c.spellings, c.kind, c.since); err != nil {
			return err
		}
	}
	if !c.marks.HasNameMark() {
		c.stampFile()
	}
	return nil
}

// stampFile records the time of acquisition with the locked file, for a holder that
// has no name mark to carry it. The offset of a borrowed file is its owner's.
func (c *claim) stampFile() {
	if !c.since.IsZero() && !c.file.Borrowed {
		stamp.Set(c.file.FD, c.since)
	}
}

// unlock frees all that c holds, also for processes that share its descriptors.
// Closing alone would free nothing while a child between fork and exec has them.
func (c *claim) unlock() error {
	// The marks go first, or the next holder would run into them.
	err := c.marks.Unmark()
	if c.state == locked {
		err = cmp.Or(err, unlock(&c.file, c.kind))
		c.state = opened
	}
	for i := range c.replaced {
		err = cmp.Or(err, c.discard(&c.replaced[i]))
	}
	c.replaced, c.since, c.direct = nil, time.Time{}, false
	return err
}

// discard unlocks and closes a file that is no longer at the path.
func (c *claim) discard(f *sys.File) error {
	return cmp.Or(sys.Unlock(f, c.kind), f.Close())
}

func (c *claim) closeFile() error {
	if c.state == closed {
		return nil
	}
	c.state, c.reused = closed, false
	return c.file.Close()
}

// close unlocks c and closes all its descriptors.
func (c *claim) close() error {
	err := cmp.Or(c.unlock(), c.closeFile())
	c.marks.Close()
	return err
}
