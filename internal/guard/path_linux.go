//go:build !joblock_portable

package guard

import (
	"encoding/binary"
	"errors"
	"hash/fnv"
	"io/fs"
	"os"
	"sync/atomic"

	"github.com/joblock/joblock/internal/proc"
	"github.com/joblock/joblock/internal/sys"
)

// A pathMark is a taker's marks on the root directory, one for each spelling of
// its path.
type pathMark struct {
	root     sys.FD // valid if isOpen
	isOpen   bool
	set      bool
	verifies bool // Verify has found a lock that is no mark, so the next put checks conflicts itself
}

// PathOffset is the byte of the root directory that a holder of path locks, if it
// has this process's user and mount namespace. It is even for a shared holder,
// whose mark ends there, and the next byte for an exclusive one, whose mark starts
// there. The length is the mark's Signature. This is a stored format, like Offset.
func PathOffset(path string, kind sys.Kind) (int64, error) {
	namespace, err := mountNamespace()
	if err != nil {
		return 0, err
	}
	var scope [13]byte
	binary.BigEndian.PutUint64(scope[0:], namespace)
	binary.BigEndian.PutUint32(scope[8:], uint32(os.Geteuid()))
	if kind.Fcntl {
		scope[12] = 1
	}
	hash := fnv.New64a()
	_, _ = hash.Write([]byte(path))
	_, _ = hash.Write(scope[:])
	offset := int64(hash.Sum64()>>4<<1 | 1<<61) // with room for the longest mark on either side
	if !kind.Shared {
		offset++
	}
	return offset, nil
}

// IsPathMark reports whether a lock on the root directory lies where the
// path mark at offset would.
func IsPathMark(l proc.Lock, offset int64) bool {
	if offset&1 == 0 {
		return l.Fcntl && l.End == offset
	}
	return l.Fcntl && l.Start == offset
}

var knownNamespace atomic.Uint64

// mountNamespace returns the number of this process's mount namespace, which the
// kernel does not let a program with threads change, or 0 if /proc does not say.
func mountNamespace() (uint64, error) {
	if known := knownNamespace.Load(); known != 0 {
		return known, nil
	}
	info, err := sys.Stat("/proc/self/ns/mnt")
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) {
		return 0, nil
	} else if err != nil {
		return 0, err
	}
	knownNamespace.Store(info.Ino)
	return info.Ino, nil
}

// A Signature says which process set a path mark, and which of its
// descriptors has the name mark. It lets a rival find the holder without reading
// every process. Anyone can forge one, so it only says where to look first. The
// zero value says nothing.
type Signature struct{ PID, FD int }

const (
	pidBits = 22 // the kernel's limit
	fdBits  = 20
)

var ownPID = os.Getpid()

func sign(fd sys.FD) Signature {
	if fd >= 1<<fdBits {
		return Signature{}
	}
	return Signature{ownPID, fd}
}

// length is the number of bytes of the mark that carries s.
func (s Signature) length() int64 { return 1 + (int64(s.FD)<<pidBits | int64(s.PID)) }

func signatureOf(length int64) Signature {
	if length < 1 || length > 1<<(pidBits+fdBits) {
		return Signature{}
	}
	return Signature{PID: int((length - 1) & (1<<pidBits - 1)), FD: int((length - 1) >> pidBits)}
}

// Signed returns the signature of an exclusive holder of path, if it has one.
func Signed(path string, kind sys.Kind) Signature {
	kind.Shared = false
	offset, err := PathOffset(path, kind)
	var m pathMark
	if err != nil || m.open() != nil {
		return Signature{}
	}
	defer m.close()
	if lock, found, _ := otherLock(m.root, offset, 1); found && lock.Start == offset {
		return signatureOf(lock.Len)
	}
	return Signature{}
}

// rootDenied is set once a sandbox has refused this process the root directory.
// Each further try would only add a denial to the system's log.
var rootDenied atomic.Bool

func (m *pathMark) open() (err error) {
	if m.isOpen {
		return nil
	} else if rootDenied.Load() {
		return fs.ErrPermission
	}
	m.root, err = openDirectory("/")
	if m.isOpen = err == nil; errors.Is(err, fs.ErrPermission) {
		rootDenied.Store(true)
	}
	return err
}

// put sets a mark for each of the paths and looks for rivals'. After an error m
// is not set.
func (m *pathMark) put(paths []string, kind sys.Kind, signature Signature) error {
	if len(paths) == 0 {
		return nil
	}
	verifies := m.verifies
	m.verifies = false
	if err := m.open(); err != nil {
		return err
	}
	for _, path := range paths {
		offset, err := PathOffset(path, kind)
		start := offset
		if kind.Shared {
			start -= signature.length() - 1
		}
		if err == nil {
			err = lockBytes(m.root, start, signature.length())
		}
		if err == nil {
			m.set = true
			err = m.sight(offset)
		}
		if err == ErrUnverified && verifies {
			err = m.verify(path, offset)
		}
		if err != nil {
			_ = m.clear()
			return err
		}
	}
	return nil
}

func (m *pathMark) clear() error {
	if !m.set {
		return nil
	}
	m.set = false
	return unlockBytes(m.root)
}

func (m *pathMark) close() {
	if m.isOpen {
		_ = sys.Close(m.root)
	}
	*m = pathMark{}
}
