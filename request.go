package joblock

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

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
	var err error
	switch {
	case r.Perm&^fs.ModePerm != 0:
		err = fmt.Errorf("mode %#o is not within 0777; write it in octal, as in Perm(0o644): %w", uint32(r.Perm), fs.ErrInvalid)
	case r.Fcntl && !sys.Linux:
		err = fmt.Errorf("joblock.Fcntl needs Linux: %w", errors.ErrUnsupported)
	default:
		return r, nil
	}
	return nil, pathError("lock", r.path, err)
}

// guarded reports whether the holder marks its name as well as locking its file.
func (r *request) guarded() bool { return r.openFile == nil && !r.NoGuard }
