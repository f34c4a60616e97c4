package filelock

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"time"

	"github.com/joblock/joblock/internal/fscheck"
	"github.com/joblock/joblock/internal/guard"
	"github.com/joblock/joblock/internal/inspect"
	"github.com/joblock/joblock/internal/lockpath"
	"github.com/joblock/joblock/internal/sys"
	"github.com/joblock/joblock/internal/wait"
)

const (
	// refreshPatience is how long Refresh waits for the new file. A contender
	// holds it for a moment before the guard turns that contender away.
	refreshPatience = 250 * time.Millisecond
	// oldVersions is how many of the files that have left the path stay locked in
	// any case. Twice as many gather before Refresh looks at who waits for them.
	oldVersions = 4
)

// Refresh makes sure that the path still leads to a file that l has locked.
func (l *Lock) Refresh() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.claim == nil {
		return pathError("refresh", l.request.path, errReleased)
	}
	if l.lost == nil {
		if err := fscheck.Confirm(&l.claim.file); err != nil {
			l.lost = fmt.Errorf("%w: %s: %w", ErrLost, l.request.path, err)
		}
	}
	if l.request.openFile != nil || l.lost != nil {
		return l.lost
	}

	before := l.descriptors()
	err := l.claim.refresh()
	if l.place != nil && !errors.Is(err, ErrLost) {
		if placeErr := l.place.refresh(); errors.Is(placeErr, ErrLost) || err == nil {
			err = placeErr
		}
	}
	if !slices.Equal(before, l.descriptors()) {
		l.copies, l.oldCopies = copies{}, append(l.oldCopies, l.copies)
		if len(l.oldCopies) > oldVersions {
			l.oldCopies[0].close()
			l.oldCopies = slices.Delete(l.oldCopies, 0, 1)
		}
	}
	if errors.Is(err, ErrLost) {
		l.lost = err
	}
	return err
}

// refresh follows the path, and takes what stands in its way for a loss only
// once that has lasted for refreshPatience.
func (c *claim) refresh() error {
	if c.secure() == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), refreshPatience)
	defer cancel()
	var backoff wait.Backoff
	for {
		err := c.follow(ctx)
		if errors.Is(err, fs.ErrNotExist) {
			err = c.guardMissingFile(err)
		}
		var reason string
		switch {
		case err == nil, err == fscheck.ErrNameReserved: // on SMB, the name is kept for the removed file that we hold
			return nil
		case err == sys.ErrLeased: // the lease shuts out everyone else as well, so this is no loss
			return pathError("refresh", c.path, err)
		case contended(err):
			reason = "the lock file was replaced, and someone else holds the new one"
		case err == errUnguarded:
			reason = err.Error()
		default:
			return pathError("refresh", c.path, err)
		}
		if backoff.Sleep(ctx) != nil {
			return fmt.Errorf("%w: %s: %s", ErrLost, c.path, reason)
		}
	}
}

// follow makes the file that is at the path now the one that c holds.
func (c *claim) follow(ctx context.Context) error {
	for range moveRetries {
		err := c.secure()
		if err != errMoved {
			return err
		}
		if err = c.lockSuccessor(ctx); err != nil && err != errMoved {
			return err
		}
	}
	return errMoved
}

// lockSuccessor locks the file that has taken the place of c's, and makes it c's
// file. The old one stays locked, since flock(1) may be waiting for it.
func (c *claim) lockSuccessor(ctx context.Context) error {
	old, err := sys.Fstat(c.file.FD)
	if err != nil {
		return err
	}
	next := newClaim(c.request, c.path, c.spellings, c.kind)
	next.isPlace = c.isPlace
	defer next.close()
	if old.Type.IsRegular() && old.Empty {
		err = next.open()
	} else {
		err = next.openExisting() // an empty file must not pass for the data that was there
	}
	if err != nil || next.file.ID == c.file.ID {
		return err
	}

	// Locking a file that has come back would wait for ourselves.
	if i := slices.IndexFunc(c.replaced, func(f sys.File) bool { return f.ID == next.file.ID }); i >= 0 {
		c.file, c.replaced[i] = c.replaced[i], c.file
		return nil
	}
	if err = next.lock(); err == sys.ErrHeld {
		err = wait.Lock(ctx, &next.file, next.kind)
	}
	if err != nil {
		return err
	}
	c.file, c.replaced = next.file, append(c.replaced, c.file)
	next.state = closed // its file is c's now
	if !c.marks.HasNameMark() {
		c.stampFile()
	}
	if len(c.replaced) >= 2*oldVersions {
		c.forgetOldVersions()
	}
	return nil
}

// forgetOldVersions lets go of the older files, which would otherwise fill the
// disk. It keeps any that a process is waiting for: that one would get in.
func (c *claim) forgetOldVersions() {
	older := c.replaced[:len(c.replaced)-oldVersions]
	awaited := inspect.Awaited(older)
	var kept []sys.File
	for i, f := range c.replaced {
		if i >= len(older) || awaited[i] {
			kept = append(kept, f)
		} else {
			_ = c.discard(&f) // closing it is enough if the unlock fails
		}
	}
	c.replaced = kept
}

var errUnguarded = errors.New("the lock file or its directory was removed, and cannot be put back")

// guardMissingFile is called when there is no file at the path, and none could be made for
// the reason given. It returns errUnguarded if no mark keeps others out, which is a loss.
// Otherwise the lock holds, and the result is the reason, or nil if the directory is gone.
func (c *claim) guardMissingFile(reason error) error {
	if !c.marks.HasNameMark() && !c.marks.HasPathMark() {
		return errUnguarded
	}
	names, _ := lockpath.Chain(c.path)
	switch err := c.marks.Mark(guard.Names{Paths: names}, nil, c.kind, c.since); {
	case marked(err):
		return err
	case !errors.Is(err, fs.ErrNotExist):
		return reason
	case c.marks.HasPathMark():
		return nil // the directory is gone, so there is nothing that anyone could lock
	}
	return errUnguarded
}
