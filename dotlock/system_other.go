//go:build !(darwin || dragonfly || freebsd || illumos || linux || netbsd || openbsd)

package dotlock

import (
	"errors"
	"fmt"
	"os"
	"time"
)

var errUnsupported = fmt.Errorf("dotlock needs a Unix system with flock(2): %w", errors.ErrUnsupported)

func openLock(string) (*os.File, error)    { return nil, errUnsupported }
func touch(string) error                   { return errUnsupported }
func changeTime(string) (time.Time, error) { return time.Time{}, errUnsupported }
