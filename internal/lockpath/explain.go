package lockpath

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/joblock/joblock/internal/advice"
)

// longestPath is Linux's limit, which is the greatest among the Unix systems.
const longestPath = 4095

// Explain returns err, the failure to open or create the file at an absolute
// path, with the part of the path that is at fault and what to do about it. If
// no part is, it returns err as it is.
func Explain(path string, err error) error {
	if errors.Is(err, syscall.ENAMETOOLONG) && len(path) > longestPath {
		return fmt.Errorf("the path has %d bytes: %w", len(path), err)
	}
	if !aboutAPath(err) {
		return err
	}
	for end := len(filepath.VolumeName(path)) + 2; end <= len(path); end++ {
		if end == len(path) || os.IsPathSeparator(path[end]) {
			if explained := blame(path[:end], path, err); explained != nil {
				return explained
			}
		}
	}
	return err
}

func aboutAPath(err error) bool {
	for _, cause := range []error{fs.ErrNotExist, fs.ErrExist, fs.ErrPermission, syscall.ENOTDIR, syscall.ELOOP, syscall.ENAMETOOLONG} {
		if errors.Is(err, cause) {
			return true
		}
	}
	return false
}

// blame returns an error if part, which path begins with, is at fault for err.
func blame(part, path string, err error) error {
	within := filepath.Clean(Parent(part))
	info, fault := os.Lstat(part)
	if fault == nil && info.Mode()&fs.ModeSymlink != 0 {
		if info, fault = os.Stat(part); fault != nil {
			return blameSymlink(part, errors.Unwrap(fault))
		}
	}
	switch fault = errors.Unwrap(fault); {
	case fault == nil && part != path && !info.IsDir():
		return advice.With(fmt.Errorf("%s is a file: %w", part, syscall.ENOTDIR), "correct the path")
	case fault == nil && part == path && errors.Is(err, fs.ErrPermission):
		return fmt.Errorf("its mode is %v: %w", info.Mode(), err)
	case fault == nil:
		return nil
	case errors.Is(fault, fs.ErrPermission):
		return advice.With(fmt.Errorf("cannot enter the directory %s: %w", within, fault), "this user must have its x permission")
	case errors.Is(fault, syscall.ENAMETOOLONG):
		return fmt.Errorf("a name in %s has %d bytes: %w", within, len(filepath.Base(part)), fault)
	case !errors.Is(fault, fs.ErrNotExist):
		return err
	case errors.Is(err, fs.ErrPermission):
		return advice.With(fmt.Errorf("cannot create %s in %s: %w", filepath.Base(part), within, err),
			"this user must be able to write there; have root make a directory for this user, or choose one under the user's home")
	case part == path:
		return nil
	}
	dir := filepath.Clean(Parent(path))
	missing := fmt.Errorf("directory %s: %w", dir, fault)
	if filepath.Clean(part) != dir {
		missing = fmt.Errorf("%w (%s is missing)", missing, part)
	}
	return advice.With(missing, "create it, or pass %s", advice.CreateDir)
}

func blameSymlink(link string, fault error) error {
	target, _ := os.Readlink(link)
	if errors.Is(fault, fs.ErrNotExist) {
		return advice.With(fmt.Errorf("%s is a dangling symlink to %s: %w", link, target, fault), "create its target, or remove it")
	}
	return fmt.Errorf("%s is a symlink to %s: %w", link, target, fault)
}
