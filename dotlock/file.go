package dotlock

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"slices"
	"strings"

	"github.com/joblock/joblock"
	"github.com/joblock/joblock/internal/sys"
)

// marker is what our lock files hold: the "no PID" of the other tools, and a
// word that promises a flock for as long as the holder lives. It is a stored
// format.
const marker = "0\njoblock\n"

// largestLock is the most bytes that a lock file or a pid file can have.
const largestLock = 256

type fileProtocol struct{}

// create writes and flocks the file first, so that it is never seen otherwise.
func (p fileProtocol) create(path string) (*held, error) {
	d, err := newDraft(sys.Parent(path))
	if err != nil {
		return nil, err
	}
	defer d.discard()
	h := &held{protocol: p, file: d.File, path: path}
	if _, err = d.WriteString(marker); err == nil {
		h.Lock, err = joblock.TryLockFile(d.File)
	}
	if err == nil {
		if err = d.link(path); err == nil {
			return h, nil
		}
		// On NFS a link can succeed and yet report an error.
		if there, _ := isAt(d.File, path); there {
			return h, nil
		}
	}
	_ = h.close()
	return nil, err
}

func (fileProtocol) fits(info fs.FileInfo) error {
	switch {
	case info.IsDir():
		return notALock("a directory (dotlock.Dir takes those)")
	case !info.Mode().IsRegular():
		return notALock("a symlink or a special file")
	case info.Size() > largestLock:
		return notALock("a file with data")
	}
	return nil
}

func (fileProtocol) examine(f *os.File) (ours bool, err error) {
	content := make([]byte, largestLock+1)
	n, err := f.ReadAt(content, 0)
	if err != nil && !errors.Is(err, io.EOF) {
		return false, err
	}
	text := strings.TrimSpace(strings.TrimRight(string(content[:n]), "\x00"))
	afterNumber := strings.TrimLeft(text, "0123456789")
	ours = afterNumber != text && slices.Equal(strings.Fields(afterNumber), []string{"joblock"})
	if n > largestLock || (afterNumber != "" && !ours) {
		return false, notALock("a file with data")
	}
	return ours, nil
}

func (fileProtocol) remove(path string) error { return os.Remove(path) }

// draft is a new file that is not a lock yet.
type draft struct {
	*os.File
	named bool // it has a temporary name, which a crash would leave behind
}

func newDraft(dir string) (draft, error) {
	if f, err := createUnnamed(dir); !errors.Is(err, errors.ErrUnsupported) {
		return draft{File: f}, err
	}
	f, err := os.OpenFile(fmt.Sprintf("%s.joblock-%016x", dir, rand.Uint64()), os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o644)
	return draft{f, true}, err
}

func (d draft) link(path string) error {
	if d.named {
		return os.Link(d.Name(), path)
	}
	return linkUnnamed(d.File, path)
}

// discard removes the temporary name.
func (d draft) discard() {
	if d.named {
		_ = os.Remove(d.Name())
	}
}
