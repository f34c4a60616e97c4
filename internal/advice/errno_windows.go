package advice

import (
	"errors"
	"syscall"

	"golang.org/x/sys/windows"
)

func forErrno(err error) error {
	var errno syscall.Errno
	if !errors.As(err, &errno) {
		return err
	}
	switch errno {
	case windows.ERROR_ACCESS_DENIED:
		return With(err, "this user must be able to read the lock file, or to create it")
	case windows.ERROR_SHARING_VIOLATION:
		return With(err, "another program has the file open and does not share it; lock another file")
	case windows.ERROR_INVALID_NAME, windows.ERROR_FILENAME_EXCED_RANGE:
		return With(err, "choose a shorter or plainer path")
	}
	return err
}
