package joblock

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/joblock/joblock/internal/advice"
	"github.com/joblock/joblock/internal/config"
	"github.com/joblock/joblock/internal/lockpath"
	"github.com/joblock/joblock/internal/sys"
)

// A request is what a caller asked for. It never changes once it is made.
type request struct {
	config.Config
	path      string   // absolute, or the name of openFile
	spellings []string // of path, for the path marks
	openFile  *os.File // the caller's file, or nil for a lock by path
}

func requestForPath(path string, opts []Option) (*request, error) {
	spellings, err := lockpath.Spellings(path)
	if err != nil {
		return nil, pathError("lock", path, err)
	}
	return validated(&request{Config: config.Of(opts), path: spellings[0], spellings: spellings})
}

func requestForFile(f *os.File, opts []Option) (*request, error) {
	if f == nil {
		return nil, pathError("lock", "", fmt.Errorf("the file is nil: %w", fs.ErrInvalid))
	}
	return validated(&request{Config: config.Of(opts), path: f.Name(), openFile: f})
}

// validated returns r, or an error if its options cannot be followed.
func validated(r *request) (*request, error) {
	if err := r.checkOptions(); err != nil {
		return nil, pathError("lock", r.path, err)
	}
	return r, nil
}

// mostPlaces bounds AtMost and MaxWaiters, since a try may open a file for each place.
const mostPlaces = 1024

func (r *request) checkOptions() error {
	const byPath = "%s keeps its state beside the lock file, so it needs a lock by path, not on an open file"
	switch {
	case r.Perm&^fs.ModePerm != 0:
		return fmt.Errorf("mode %#o is not within 0777; write it in octal, as in Perm(0o644): %w", uint32(r.Perm), fs.ErrInvalid)
	case r.HasAtMost && (r.AtMost < 1 || r.AtMost > mostPlaces):
		return advice.With(fmt.Errorf("%d holders: %w", r.AtMost, fs.ErrInvalid), "%s takes 1 to 1024", advice.AtMost)
	case r.MaxWaiters < 0 || r.MaxWaiters > mostPlaces:
		return advice.With(fmt.Errorf("%d waiters: %w", r.MaxWaiters, fs.ErrInvalid), "%s takes 0 to 1024", advice.MaxWaiters)
	case r.Shared && r.HasAtMost:
		return advice.With(fs.ErrInvalid, "%s lets any number in and %s only some; choose one", advice.Shared, advice.AtMost)
	case r.Shared && r.Priority:
		return advice.With(fs.ErrInvalid, "%s is for an exclusive taker, so it does not go with %s", advice.Priority, advice.Shared)
	case r.HasAtMost && r.Priority:
		return advice.With(fs.ErrInvalid, "%s is for an exclusive taker, so it does not go with %s", advice.Priority, advice.AtMost)
	case r.openFile != nil && r.HasAtMost:
		return advice.With(fs.ErrInvalid, byPath, advice.AtMost)
	case r.openFile != nil && r.HasMaxWaiters:
		return advice.With(fs.ErrInvalid, byPath, advice.MaxWaiters)
	case r.openFile != nil && r.Priority:
		return advice.With(fs.ErrInvalid, byPath, advice.Priority)
	case r.Fcntl && !sys.Linux:
		return advice.With(errors.ErrUnsupported, "%s needs Linux", advice.Fcntl)
	case r.Priority && !sys.Linux:
		return advice.With(errors.ErrUnsupported, "%s needs Linux", advice.Priority)
	}
	return nil
}

// newClaim returns a closed claim for the file at r's path.
func (r *request) newClaim() *claim { return newClaim(r, r.path, r.spellings, r.PathKind()) }

// guarded reports whether the holder marks its name as well as locking its file.
func (r *request) guarded() bool { return r.openFile == nil && !r.NoGuard }
