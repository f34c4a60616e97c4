//go:build !joblock_portable

package inspect

import (
	"errors"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/joblock/joblock/internal/fscheck"
	"github.com/joblock/joblock/internal/guard"
	"github.com/joblock/joblock/internal/lockpath"
	"github.com/joblock/joblock/internal/proc"
	"github.com/joblock/joblock/internal/sys"
)

// target is the files and directories on which a lock on a path shows.
type target struct {
	path      string
	spellings []string    // of path, which is the first
	file      *proc.Inode // nil if there is no file at path
	isDir     bool
	mount     proc.Mount // the file's
	names     []name     // where the name marks would be
	ids       []sys.ID   // of the file and the directories with marks

	// numbersRepeat means that other files can look like these in the kernel's
	// table of locks, as in the subvolumes of btrfs and the layers of an overlay.
	numbersRepeat bool

	root      proc.Inode
	pathMarks map[int64]sys.Kind // by their offsets in root
}

type name struct {
	dir  proc.Inode
	name string
	path string // of dir
}

func locate(path string) (*target, error) {
	spellings, err := lockpath.Spellings(path)
	if err != nil {
		return nil, err
	}
	path = spellings[0]
	t := &target{path: path, spellings: spellings}
	fscheck.Revalidate(path)
	// O_PATH needs no permission, does not disturb a FIFO or a device, and does
	// not drop this process's POSIX locks when it is closed.
	visit := func(path string, found func(sys.File, proc.Inode) error) error {
		fd, err := sys.OpenFlags(path, unix.O_PATH, 0)
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		} else if err != nil {
			return err
		}
		defer sys.Close(fd)
		info, err := sys.Fstat(fd)
		if err != nil {
			return err
		}
		t.ids = append(t.ids, info.ID)
		inode, err := proc.InodeOf(fd)
		if err != nil {
			return err
		}
		return found(sys.File{Info: info, FD: fd}, inode)
	}

	chain, err := lockpath.Chain(path)
	if err != nil {
		return nil, err
	}
	err = visit(path, func(f sys.File, file proc.Inode) (err error) {
		t.file, t.isDir, t.numbersRepeat = &file, f.Type.IsDir(), f.Dev != file.Dev
		t.mount, err = proc.MountOf(f.FD)
		return err
	})
	for i := 0; i < len(chain) && err == nil; i++ {
		dir, base := filepath.Split(chain[i])
		err = visit(dir, func(f sys.File, inode proc.Inode) error {
			t.names = append(t.names, name{inode, base, dir})
			t.numbersRepeat = t.numbersRepeat || f.Dev != inode.Dev
			return nil
		})
	}
	if err != nil || lockpath.PerProcess(path) {
		return t, err
	}
	t.pathMarks = map[int64]sys.Kind{}
	for _, kind := range []sys.Kind{{}, {Shared: true}, {Fcntl: true}, {Shared: true, Fcntl: true}} {
		for _, spelling := range spellings {
			offset, err := guard.PathOffset(spelling, kind)
			if err != nil {
				return nil, err
			}
			t.pathMarks[offset] = kind
		}
	}
	return t, visit("/", func(_ sys.File, root proc.Inode) error {
		t.root = root
		return nil
	})
}

func (t *target) wants(dev, ino uint64) bool {
	return slices.Contains(t.ids, sys.ID{Dev: dev, Ino: ino})
}

// sign is one of the kernel's locks, once it has been recognized as part of a lock on the
// target: which kind of holder it shows, and whether it is the file's lock or a mark.
type sign struct {
	sys.Kind
	site site
}

// site says which of a holder's three locks a sign is.
type site int

const (
	fileLock site = iota
	nameMark
	pathMark
)

func (t *target) signOf(l proc.Lock) (sign, bool) {
	// Record locks on a directory are the marks of the files in it. In an overlay,
	// a file can have the number of its own directory.
	onDir := t.isDir || (l.Start == l.End && slices.ContainsFunc(t.names, func(n name) bool { return n.dir == l.Inode }))
	if t.file != nil && l.Inode == *t.file && (!l.Fcntl || !onDir) {
		return sign{Kind: sys.Kind{Shared: l.Shared, Fcntl: l.Fcntl}}, true
	}
	kind := guard.KindAt(l.Start)
	for _, n := range t.names {
		if l.Inode == n.dir && l.Start == l.End && l.Start == guard.Offset(n.name, kind) {
			return sign{kind, nameMark}, true
		}
	}
	for _, offset := range []int64{l.Start, l.End} {
		if kind, ok := t.pathMarks[offset]; ok && l.Inode == t.root && guard.IsPathMark(l, offset) {
			return sign{kind, pathMark}, true
		}
	}
	return sign{}, false
}

// onNFS reports whether the file is on NFS, whose server can be asked.
func (t *target) onNFS() bool { return t.mount.Type == "nfs" || t.mount.Type == "nfs4" }

// shared reports whether other machines may lock the file unseen.
func (t *target) shared() bool {
	family, _, _ := strings.Cut(t.mount.Type, ".")
	return slices.Contains([]string{"9p", "afs", "beegfs", "ceph", "cifs", "fuse", "gfs2", "gpfs", "lustre", "ocfs2", "smb3", "virtiofs"}, family)
}

// askServer returns a lock that the NFS server knows on the file. To the
// server a flock is a record lock too.
func (t *target) askServer() (held, shared bool, err error) {
	var f sys.File
	if f.FD, err = sys.Open(t.path, sys.ReadOnly); err != nil {
		return false, false, err
	}
	defer sys.Close(f.FD)
	if f.Info, err = sys.Fstat(f.FD); err != nil {
		return false, false, err
	}
	for _, kind := range []sys.Kind{{}, {Fcntl: true}} {
		if _, err := fscheck.Vet(&f, kind); err != nil {
			return false, false, err
		}
	}
	lock := unix.Flock_t{Type: unix.F_WRLCK}
	err = sys.Range(f.FD, unix.F_OFD_GETLK, &lock)
	return lock.Type != unix.F_UNLCK, lock.Type == unix.F_RDLCK, err
}
