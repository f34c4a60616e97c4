package dotlock

import (
	"errors"
	"io"
	"io/fs"
	"os"
)

type dirProtocol struct{}

// dirMarker is the mode that marks a directory as ours: sticky, although only
// its owner may write, which nobody else has a use for. A marker file inside
// would make a script's rmdir fail. It is a stored format.
const dirMarker = fs.ModeSticky | 0o755

// create sets the marker last. Until then the directory passes for a script's,
// so nobody takes it for a dead holder's.
func (p dirProtocol) create(path string) (*held, error) {
	if err := os.Mkdir(path, 0o755); err != nil {
		return nil, err
	}
	h := &held{protocol: p, path: path}
	var err error
	if h.file, err = openLock(path); err == nil {
		err = h.flock()
	}
	if err != nil {
		return nil, h.withdraw(err)
	}
	// Some file systems keep no modes. There only a TTL frees a dead holder's lock.
	if info, err := h.file.Stat(); err == nil {
		_ = h.file.Chmod(info.Mode()&fs.ModeSetgid | dirMarker)
	}
	return h, nil
}

func (dirProtocol) mayBeOurs(info fs.FileInfo) bool {
	return info.Mode()&(fs.ModeSticky|0o022) == fs.ModeSticky
}

func (dirProtocol) fits(info fs.FileInfo) error {
	if !info.IsDir() {
		return notALock("a file or a symlink (dotlock.File takes lock files)")
	}
	return nil
}

func (p dirProtocol) examine(f *os.File) (ours bool, err error) {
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
	return err == nil && p.mayBeOurs(info), err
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
