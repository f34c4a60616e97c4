package dotlock

import (
	"errors"
	"io"
	"io/fs"
	"os"

	"github.com/joblock/joblock"
)

type dirProtocol struct{}

// marked reports whether a directory's mode is our marker: sticky, although
// only its owner may write, which nobody else has a use for. A file inside
// would make a script's rmdir fail. It is a stored format.
func marked(mode fs.FileMode) bool { return mode&(fs.ModeSticky|0o022) == fs.ModeSticky }

// create sets the marker last. Until then the directory passes for a script's,
// so nobody takes it for a dead holder's.
func (p dirProtocol) create(path string) (*held, error) {
	if err := os.Mkdir(path, 0o755); err != nil {
		return nil, err
	}
	h := &held{protocol: p, path: path}
	var (
		err   error
		there bool
	)
	if h.file, err = openLock(path); err == nil {
		if h.Lock, err = joblock.TryLockFile(h.file); err == nil {
			there, err = isAt(h.file, path)
		}
	}
	switch {
	case there:
		if info, err := h.file.Stat(); err == nil {
			_ = h.file.Chmod(info.Mode() | fs.ModeSticky) // without it, only the TTL frees a dead holder's lock
		}
		return h, nil
	case err == nil, errors.Is(err, joblock.ErrBusy), errors.Is(err, fs.ErrNotExist):
		err = fs.ErrExist // we were held up for longer than someone's TTL
	default:
		_ = os.Remove(path) // which fails if someone has filled it
	}
	_ = h.close()
	return nil, err
}

func (dirProtocol) fits(info fs.FileInfo) error {
	if !info.IsDir() {
		return notALock("a file or a symlink (dotlock.File takes lock files)")
	}
	return nil
}

func (dirProtocol) examine(f *os.File) (ours bool, err error) {
	if _, err := f.Seek(0, io.SeekStart); err != nil {
		return false, err
	}
	entries, err := f.Readdir(2)
	if err != nil && !errors.Is(err, io.EOF) {
		return false, err
	}
	for _, entry := range entries {
		if entry.Name() != "pid" || !entry.Mode().IsRegular() || entry.Size() > largestLock {
			return false, notALock("a directory with files in it")
		}
	}
	info, err := f.Stat()
	return err == nil && marked(info.Mode()), err
}

func (p dirProtocol) remove(path string) error {
	if err := os.Remove(path); !errors.Is(err, fs.ErrExist) { // which ENOTEMPTY matches
		return err
	}
	f, err := openLock(path)
	if err != nil {
		return err
	}
	defer f.Close()
	if _, err := p.examine(f); err != nil {
		return &fs.PathError{Op: "remove", Path: path, Err: err}
	}
	if err := os.Remove(path + "/pid"); err != nil {
		return err
	}
	return os.Remove(path)
}
