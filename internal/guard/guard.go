// Package guard keeps a lock exclusive when something on its path is removed,
// renamed or repointed.
//
// A file lock belongs to the inode, so a new file at the same path is a new,
// free lock. A holder therefore also sets two marks. A mark is a read lock on
// some bytes of a directory, which the kernel clears when the holder dies.
//
//   - The name mark is on the lock's own directory. It binds every user,
//     container and spelling of the path, and ends with that directory.
//   - The path mark is on the root directory, which cannot be replaced. It binds
//     the processes of one user, in one mount namespace, that spell the path alike.
//
// Each taker locks the file, checks that the path still leads to it, sets its marks and
// then looks for others'. So of two takers at least one sees the other; if both do, both
// back off and try again after a random pause. A release clears the marks before the
// file's lock, so that the next holder does not run into them.
//
// Releases must agree on where the marks are. The file docs/formats.md has the layout.
package guard

import (
	"errors"
	"hash/fnv"

	"github.com/joblock/joblock/internal/sys"
)

// The answers of a taker that meets someone else's mark.
var (
	ErrNameMarked = errors.New("the lock file was removed or replaced under a live holder")
	ErrPathMarked = errors.New("a directory or symlink on the path was removed or replaced under a live holder")
)

// ErrUnverified is the answer of a taker that meets a lock where a path mark would
// be. [Guard.Verify] tells whether it is one.
var ErrUnverified = errors.New("the root directory has a lock that may be a path mark")

// ErrWriterWaits is the answer of a shared taker that yields.
var ErrWriterWaits = errors.New("a writer with priority is waiting")

// Marked reports whether err says that someone else's mark is in the way.
func Marked(err error) bool { return err == ErrNameMarked || err == ErrPathMarked }

// Names are the paths that get a name mark.
type Names struct {
	Paths []string
	First sys.Info // what has just been seen at the first of them; zero if nothing has
}

// Offset is the byte of the directory that a holder of name locks. It is a
// stored format: releases that disagreed would not exclude each other.
//
// Each name has eight bytes: an exclusive and a shared flock holder, the same
// for Fcntl, two for a waiting writer (see writerOffset), and two in reserve.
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

// KindAt returns the kind of holder whose name mark can be at offset.
func KindAt(offset int64) sys.Kind { return sys.Kind{Shared: offset&1 != 0, Fcntl: offset&2 != 0} }
