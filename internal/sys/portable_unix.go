//go:build darwin || dragonfly || freebsd || illumos || (linux && joblock_portable) || netbsd || openbsd

package sys

import "errors"

func recordLock(FD, int) error { return errors.ErrUnsupported }

// Vet accepts every file: only Linux says how a mount treats locks.
func Vet(*File, Kind) error { return nil }
