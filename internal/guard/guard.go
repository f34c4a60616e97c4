// Package guard keeps a lock exclusive when its file is removed or replaced.
//
// A file lock belongs to the inode, so a new file at the same path is a new,
// free lock. A holder therefore also marks the name, with a one-byte read lock
// on the parent directory, which the kernel clears when the holder dies. Each
// taker sets its mark and then looks for others', so of two takers at least
// one sees the other.
package guard

import (
	"errors"
	"hash/fnv"

	"github.com/joblock/joblock/internal/sys"
)

// ErrMarked means that a holder of an earlier file at the path is still there.
var ErrMarked = errors.New("the lock file was removed or replaced under a live holder")

// Offset is the byte of the directory that a holder of name locks. It is a
// stored format: releases that disagreed would not exclude each other.
//
// Each name has eight bytes: an exclusive and a shared flock holder, the same
// for Fcntl, and four in reserve.
func Offset(name string, kind sys.Kind) int64 {
	hash := fnv.New64a()
	_, _ = hash.Write([]byte(name))
	offset := int64(hash.Sum64() >> 4 << 3)
	if kind.Shared {
		offset++
	}
	if kind.Fcntl {
		offset += 2
	}
	return offset
}

// KindAt returns the kind of holder whose mark can be at offset.
func KindAt(offset int64) sys.Kind { return sys.Kind{Shared: offset&1 != 0, Fcntl: offset&2 != 0} }
