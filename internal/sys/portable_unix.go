//go:build darwin || dragonfly || freebsd || illumos || (linux && joblock_portable) || netbsd || openbsd

package sys

import (
	"errors"
)

func recordLock(FD, int) error { return errors.ErrUnsupported }
