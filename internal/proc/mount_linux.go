package proc

import (
	"fmt"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// Mount is a line of /proc/self/mountinfo.
type Mount struct {
	Dev     uint64
	Type    string
	Options []string // of the file system, not of the mount point
}

// MountOf returns the mount through which this process opened fd.
func MountOf(fd int) (Mount, error) {
	info, err := read("/proc/self/fdinfo/" + strconv.Itoa(fd))
	if err != nil {
		return Mount{}, err
	}
	mounts, err := read("/proc/self/mountinfo")
	if err != nil {
		return Mount{}, err
	}
	return parseMount(mounts, field(info, "mnt_id"))
}

// parseMount finds the mount with the given ID in the text of mountinfo.
func parseMount(mounts, id string) (Mount, error) {
	for line := range strings.Lines(mounts) {
		if !strings.HasPrefix(line, id+" ") {
			continue
		}
		// 36 25 0:31 / /mnt rw shared:1 - nfs4 server:/ rw,local_lock=none
		before, after, _ := strings.Cut(line, " - ")
		head, tail := strings.Fields(before), strings.Fields(after)
		if len(head) > 2 && len(tail) > 1 {
			return Mount{device(head[2], 10), tail[0], strings.Split(tail[len(tail)-1], ",")}, nil
		}
	}
	return Mount{}, fmt.Errorf("mount %q is not in /proc/self/mountinfo", id)
}

// device parses "major:minor".
func device(text string, base int) uint64 {
	before, after, _ := strings.Cut(text, ":")
	major, _ := strconv.ParseUint(before, base, 32)
	minor, _ := strconv.ParseUint(after, base, 32)
	return unix.Mkdev(uint32(major), uint32(minor))
}

// Inode is a file as the kernel's lists of locks name it.
type Inode struct{ Dev, Ino uint64 }

// InodeOf returns the Inode of an open file.
func InodeOf(fd int) (Inode, error) {
	var stat unix.Stat_t
	if err := unix.Fstat(fd, &stat); err != nil {
		return Inode{}, err
	}
	dev := uint64(stat.Dev) //nolint:unconvert // Dev's type varies
	if unix.Major(dev) != 0 {
		return Inode{dev, stat.Ino}, nil
	}
	// On btrfs and overlayfs, stat's device is not the file system's own.
	mount, err := MountOf(fd)
	return Inode{mount.Dev, stat.Ino}, err
}
