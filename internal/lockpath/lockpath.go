// Package lockpath has the rules for the path of a lock: how it is spelled, and
// which names it leads through.
package lockpath

import (
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
)

// Abs makes a lock's path absolute. It drops a line ending and trailing
// slashes, which would otherwise name a second lock or none.
func Abs(path string) (string, error) {
	path = strings.TrimRight(path, "\r\n")
	switch {
	case path == "":
		return "", errors.New("the path is empty")
	case strings.IndexByte(path, 0) >= 0:
		return "", errors.New("the path contains a NUL byte")
	case runtime.GOOS == "windows":
		return filepath.Abs(path)
	case path[0] != '/':
		// Not os.Getwd: $PWD may go through a symlink that is later moved.
		cwd, err := syscall.Getwd()
		if err != nil {
			return "", os.NewSyscallError("getwd", err)
		}
		path = cwd + "/" + path
	}
	return tidy(path), nil
}

// tidy makes an absolute path end in the name of its file.
func tidy(path string) string {
	if !strings.Contains(path, "/.") && !strings.HasSuffix(path, "/") {
		return path
	}
	if strings.Contains(path, "/..") {
		// After a symlink, only the kernel knows where ".." leads.
		return strings.TrimRight(path, "/")
	}
	return filepath.Clean(path)
}

// Parent returns path's directory with its final slash. filepath.Dir would
// resolve ".." by itself, which is wrong after a symlink.
func Parent(path string) string {
	dir, _ := filepath.Split(path)
	return dir
}

// Chain returns path, and each further step of a chain of symlinks from there.
func Chain(path string) ([]string, error) {
	const maxSymlinks = 40 // the kernel's limit
	chain := []string{path}
	for range maxSymlinks {
		target, err := os.Readlink(path)
		if errors.Is(err, syscall.EINVAL) || errors.Is(err, os.ErrNotExist) {
			break // no symlink
		} else if err != nil {
			return chain, err
		}
		if !filepath.IsAbs(target) {
			target = Parent(path) + target
		}
		path = tidy(target)
		chain = append(chain, path)
	}
	return chain, nil
}
