package lockpath

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

// maxSymlinks is the kernel's limit for one path.
const maxSymlinks = 40

// Chain returns path, and each further step of a chain of symlinks from there.
// It leaves out a symlink that leads elsewhere for each process.
func Chain(path string) ([]string, error) {
	var chain []string
	for range maxSymlinks {
		target, err := os.Readlink(path)
		if errors.Is(err, syscall.EINVAL) || errors.Is(err, os.ErrNotExist) {
			break // no symlink
		} else if err != nil {
			return append(chain, path), err
		}
		if !PerProcess(path) {
			chain = append(chain, path)
		}
		if !filepath.IsAbs(target) {
			target = Parent(path) + target
		}
		path = tidy(target)
	}
	return append(chain, path), nil
}

// PerProcess reports whether an absolute path leads through /proc/self, as
// /dev/stdin and /dev/fd/3 do. Such a path names another file in each process.
func PerProcess(path string) bool {
	reached, ahead := "/", strings.Split(path, "/")
	for followed := 0; len(ahead) > 0 && followed <= maxSymlinks; {
		next := filepath.Join(reached, ahead[0]) // reached has no symlinks, so ".." is safe
		if ahead = ahead[1:]; next == "/proc/self" || next == "/proc/thread-self" {
			return true
		}
		target, err := os.Readlink(next)
		if err != nil {
			reached = next
			continue
		}
		if followed++; filepath.IsAbs(target) {
			reached = "/"
		}
		ahead = slices.Concat(strings.Split(target, "/"), ahead)
	}
	return false
}
