//go:build darwin || dragonfly || freebsd || illumos || (linux && joblock_portable) || netbsd || openbsd

package sys

import (
	"errors"

	"golang.org/x/sys/unix"
)

func open(path string, flags int, perm uint32) (FD, error) { return unix.Open(path, flags, perm) }

func recordLock(FD, int) error { return errors.ErrUnsupported }

// Vet accepts every file: only Linux says how a mount treats locks.
func Vet(*File, Kind) error { return nil }
