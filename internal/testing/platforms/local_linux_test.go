//go:build platforms

package platforms

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/joblock/joblock"
	"github.com/joblock/joblock/dotlock"
	"github.com/joblock/joblock/internal/testing/testkit"
	"github.com/joblock/joblock/job"
	"github.com/joblock/joblock/locktest"
)

func tmpfs(t *testing.T) string { return mount(t, "mount", "-t", "tmpfs", "tmpfs") }

func btrfs(t *testing.T) string { return mount(t, "mount", "-o", "loop", format(t, "mkfs.btrfs", 128)) }

// overlay mounts lower beneath a new layer on a file system of its own.
func overlay(t *testing.T, lower string) string {
	top := tmpfs(t)
	run(t, "mkdir", top+"/upper", top+"/work")
	return mount(t, "mount", "-t", "overlay", "-o", "index=off,xino=off,lowerdir="+lower+",upperdir="+top+"/upper,workdir="+top+"/work", "overlay")
}

func TestBindfs(t *testing.T) { place{Here: mount(t, "bindfs", testkit.Dir(t))}.check(t) }

func TestOverlay(t *testing.T) { place{Here: overlay(t, tmpfs(t))}.check(t) }

func TestBtrfs(t *testing.T) {
	subvolume := btrfs(t) + "/subvolume"
	run(t, "btrfs", "subvolume", "create", subvolume)
	place{Here: subvolume}.check(t)
}

func Test32BitProgramOnExt4(t *testing.T) {
	cmd := place{Here: mount(t, "mount", "-o", "loop", format(t, "mkfs.ext4", 16))}.command()
	cmd.Path = filepath.Join(testkit.Dir(t), "test")
	run(t, "env", "GOARCH=386", "CGO_ENABLED=0", "go", "test", "-c", "-tags", "platforms", "-o", cmd.Path)
	requirePass(t, cmd)
}

// After the clock was set back, all of a lock's times are in the future.
func TestDotlockFromBeforeTheClockWasSetBack(t *testing.T) {
	image := format(t, "mkfs.ext4", 16)
	tomorrow := fmt.Sprint("@", time.Now().Add(24*time.Hour).Unix())
	for _, request := range []string{"mkdir job.lock", "set_inode_field job.lock mtime " + tomorrow, "set_inode_field job.lock ctime " + tomorrow} {
		run(t, "debugfs", "-w", "-R", request, image)
	}
	path := mount(t, "mount", "-o", "loop", image) + "/job.lock"
	require.True(t, testkit.Must(os.Stat(path)).ModTime().After(time.Now()))

	lock := dotlock.Dir(path, dotlock.TTL(100*time.Millisecond))
	assert.Equal(t, job.Skipped, job.Run(t.Context(), lock, nothing).Outcome)
	assert.NoError(t, job.Run(t.Context(), lock, nothing, job.Wait(testkit.Patience)).Err)
}

func TestDotlockThroughTwoBindfsMounts(t *testing.T) {
	dir := testkit.Dir(t)
	first, second := mount(t, "bindfs", dir), mount(t, "bindfs", dir)
	for _, locker := range []string{"dotlock.File", "dotlock.Dir"} {
		holder := startRunner(t, runCommand(locker, first+"/"+locker)).hold()
		assert.Equal(t, "skipped", startRunner(t, runCommand(locker, second+"/"+locker)).try())
		holder.release()
	}
}

func inode(path string) uint64 {
	var stat unix.Stat_t
	testkit.Check(unix.Stat(path, &stat))
	return stat.Ino
}

// checkTwins takes two files that the kernel's table of locks cannot tell apart.
func checkTwins(t *testing.T, held, free string) {
	require.Equal(t, inode(held), inode(free))
	locktest.Hold(t, held)
	assert.Equal(t, "held", inspect(held))
	assert.Equal(t, "free", inspect(free))

	// Another user cannot look at the holder's descriptors.
	for path, want := range map[string]string{held: "^held", free: "cannot tell: .*numbers repeat"} {
		_, out := testkit.Run(t, testkit.AsUser(t, testkit.Nobody, testkit.Self("inspect", path)))
		assert.Regexp(t, want, out)
	}
}

func TestInodeNumbersThatRepeatOnBtrfs(t *testing.T) {
	dir := btrfs(t)
	run(t, "btrfs", "subvolume", "create", dir+"/original")
	testkit.Write(t, dir+"/original/job.lock", "")
	run(t, "btrfs", "subvolume", "snapshot", dir+"/original", dir+"/snapshot")
	checkTwins(t, dir+"/original/job.lock", dir+"/snapshot/job.lock")
}

func TestInodeNumbersThatRepeatInAnOverlay(t *testing.T) {
	first, second := tmpfs(t), tmpfs(t)
	testkit.Write(t, first+"/held.lock", "")
	testkit.Write(t, second+"/free.lock", "")
	dir := overlay(t, first+":"+second)
	checkTwins(t, dir+"/held.lock", dir+"/free.lock")
}

func TestCopyUpOfAHardLinkedLockFile(t *testing.T) {
	lower := tmpfs(t)
	testkit.Write(t, lower+"/job.lock", "")
	require.NoError(t, os.Link(lower+"/job.lock", lower+"/link"))
	path := overlay(t, lower) + "/job.lock"

	lock := testkit.Must(joblock.TryLock(path))
	defer lock.Release()
	before := inode(path)
	run(t, "touch", path)
	require.NotEqual(t, before, inode(path))
	require.NoError(t, lock.Refresh())
	assert.ErrorIs(t, try(path), joblock.ErrBusy)
	assert.Error(t, exec.Command("flock", "-n", path, "true").Run())
	assert.Equal(t, "held", inspect(path))
}
