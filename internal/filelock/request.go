package filelock

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"sync/atomic"
	"time"

	"github.com/joblock/joblock/internal/lockpath"
)

// A Request is what a caller asked for.
type Request struct {
	Config
	path      string   // absolute, or the name of openFile
	spellings []string // the absolute forms of path, each of which gets a path mark
	openFile  *os.File // the caller's file, or nil for a lock by path

	// directory says that the path is a directory's, by its spelling or because one
	// has been seen there. It is the only field that changes.
	directory atomic.Bool
}

// ForPath returns the request for the lock on a path.
func ForPath(path string, config Config) (*Request, error) {
	spellings, err := lockpath.Spellings(path)
	if err != nil {
		return nil, pathError("lock", path, err)
	}
	if err := config.check(); err != nil {
		return nil, pathError("lock", spellings[0], err)
	}
	r := &Request{Config: config, path: spellings[0], spellings: spellings}
	if lockpath.NamesDirectory(path) {
		r.directory.Store(true)
	}
	return r, nil
}

// ForFile returns the request for the lock on an open file.
func ForFile(f *os.File, config Config) (*Request, error) {
	if f == nil {
		return nil, pathError("lock", "", fmt.Errorf("the file is nil: %w", fs.ErrInvalid))
	}
	if err := config.checkForOpenFile(); err != nil {
		return nil, pathError("lock", f.Name(), err)
	}
	return &Request{Config: config, path: f.Name(), openFile: f}, nil
}

// TryLock takes the lock if it is free. Contention is a [*Busy].
func (r *Request) TryLock() (*Lock, error) { return newTaker(r.newClaim(), nil).tryLock() }

// LockContext takes the lock, waiting if it must.
func (r *Request) LockContext(ctx context.Context) (*Lock, error) {
	return newTaker(r.newClaim(), nil).lockContext(ctx)
}

// newClaim returns a closed claim for the file at r's path.
func (r *Request) newClaim() *claim { return newClaim(r, r.path, r.spellings, r.PathKind()) }

// guarded reports whether the holder marks its name as well as locking its file.
func (r *Request) guarded() bool { return r.openFile == nil && !r.NoGuard }

// stamped reports whether the holder records when it took the lock.
func (r *Request) stamped() bool { return !r.NoGuard || r.AlwaysStamp }

// now is the time to record for an acquisition.
func (r *Request) now() time.Time {
	if r.StampWith.IsZero() {
		return time.Now()
	}
	return r.StampWith
}
