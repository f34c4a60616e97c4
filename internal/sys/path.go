package sys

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
	if strings.Contains(path, "/..") {
		// After a symlink, only the kernel knows where ".." leads.
		return strings.TrimRight(path, "/"), nil
	}
	if strings.Contains(path, "//") || strings.Contains(path, "/.") || path[len(path)-1] == '/' {
		return filepath.Clean(path), nil
	}
	return path, nil
}
