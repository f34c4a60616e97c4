//go:build platforms

package platforms

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/joblock/joblock"
	"github.com/joblock/joblock/dotlock"
	"github.com/joblock/joblock/internal/testing/testkit"
	"github.com/joblock/joblock/job"
	"github.com/joblock/joblock/locktest"
)

// guest/init makes these mounts.
var (
	nfs     = place{Here: "/mnt/nfs-a", There: "/mnt/nfs-b"}
	smb     = place{Here: "/mnt/smb-a", There: "/mnt/smb-b", Stalls: true}
	remotes = map[string]place{"NFS": nfs, "SMB": smb}
)

func TestGuestNFS(t *testing.T) { nfs.check(t) }

func TestGuestSMB(t *testing.T) { smb.check(t) }

// With leases, an open that meets another client's removal can leave Samba
// waiting for an answer that Linux never gives. So the manual asks for nolease.
func TestGuestSMBWithoutLeases(t *testing.T) {
	p := place{Here: "/mnt/nolease-a", There: "/mnt/nolease-b"}
	oneAtATime(t, p)
	oneTakerGetsAStaleDotlock(t, p)
}

func TestGuestVFAT(t *testing.T) {
	dir := mount(t, "mount", "-t", "vfat", "-o", "loop,umask=0,allow_utime=22,quiet", format(t, "mkfs.vfat", 16))
	place{Here: dir, NoModes: true}.check(t)
}

func TestGuestFlockAndFcntlConflict(t *testing.T) {
	for name, p := range remotes {
		here, there := p.paths(t)
		locktest.Hold(t, here)
		assert.ErrorIs(t, try(there, joblock.Fcntl()), joblock.ErrBusy, name)
		assert.Error(t, exec.Command("flock", "-n", there, "true").Run(), name)
	}
}

// Linux's SMB client gives like opens of a file one handle at the server, and
// closing any of them frees that handle's locks.
func TestGuestOtherOpensLeaveAnSMBLockAlone(t *testing.T) {
	here, there := smb.paths(t)
	testkit.Write(t, here, "")
	locktest.Hold(t, here)
	assert.ErrorIs(t, try(here), joblock.ErrBusy)
	_ = exec.Command("cat", here).Run() // the lock may forbid reading
	assert.Error(t, exec.Command("flock", "-n", here, "true").Run())
	assert.ErrorIs(t, try(there), joblock.ErrBusy)
}

func TestGuestWhatWouldOnlyLookLockedIsRefused(t *testing.T) {
	for reason, err := range map[string]error{
		"NFS directory":           try(nfs.Here),
		"SMB directory":           try(smb.Here),
		"option nolock":           try("/mnt/nolock/1"),
		"option local_lock=flock": try("/mnt/local_lock=flock/1"),
		"option local_lock=posix": try("/mnt/local_lock=posix/1", joblock.Fcntl()),
		"option nobrl":            try("/mnt/nobrl/1"),
	} {
		assert.ErrorContains(t, err, reason)
		assert.ErrorIs(t, err, errors.ErrUnsupported)
	}
	for _, lock := range []job.Locker{
		dotlock.Dir(nfs.Here + "/2"), dotlock.Dir(smb.Here + "/2"), dotlock.File("/mnt/nolock/2"), dotlock.File("/mnt/nobrl/2"),
	} {
		assert.ErrorIs(t, job.Run(t.Context(), lock, nothing).Err, errors.ErrUnsupported, lock)
		assert.NoFileExists(t, lock.String())
		assert.NoDirExists(t, lock.String())
	}
}

func TestGuestNFSReplacementByAnotherClient(t *testing.T) {
	here, there := nfs.paths(t)
	lock := testkit.Must(joblock.TryLock(here))
	defer lock.Release()
	testkit.Write(t, there+".new", "")
	require.NoError(t, os.Rename(there+".new", there))
	require.NoError(t, lock.Refresh())
	assert.ErrorIs(t, try(there), joblock.ErrBusy)
}

// The holder's client cannot open the new file, so the lock cannot follow.
func TestGuestSMBRenameByAnotherClient(t *testing.T) {
	for _, locker := range []string{"job.File", "dotlock.File"} {
		here, there := smb.paths(t)
		r := job.Run(t.Context(), lockers[locker](here), func(ctx context.Context) error {
			require.NoError(t, os.Rename(there, there+".old"))
			testkit.Write(t, there, "0")
			assert.ErrorIs(t, job.Run(t.Context(), lockers[locker](here), nothing).Err, joblock.ErrBusy, locker)
			<-ctx.Done()
			return nil
		}, job.Limit(testkit.Patience))
		assert.Equal(t, job.Lost, r.Outcome, locker)
		assert.Equal(t, "0", testkit.Read(t, there), locker)
	}
}

func TestGuestNFSInspect(t *testing.T) {
	here, there := nfs.paths(t)
	assert.NoFileExists(t, there) // which that client remembers
	holder := locktest.Hold(t, here)
	assert.Equal(t, holder.PID(), testkit.Must(joblock.Inspect(here)).Holders[0].PID)
	assert.Equal(t, "held", inspect(there))
	holder.Release()
	assert.Equal(t, "free", inspect(there))
}

// On NFS an exclusive flock needs permission to write, which these takers lack.
func TestGuestNFSDotlockOfAnotherUser(t *testing.T) {
	here, there := nfs.paths(t)
	var racers []runner
	for _, uid := range []uint32{testkit.Nobody, testkit.SomeoneElse} {
		for _, path := range []string{here, there} {
			racers = append(racers, startRunner(t, testkit.AsUser(t, uid, runCommand("dotlock.File", path))))
		}
	}
	holder := startRunner(t, runCommand("dotlock.File", here)).hold()
	for _, r := range racers {
		assert.Equal(t, "skipped", r.try())
	}
	holder.Kill()

	// They take over one at a time through this file, whose name is a stored format.
	turn := locktest.Hold(t, filepath.Dir(here)+"/.joblock-88380413dd8dc0e1", joblock.Perm(0o666))
	for _, r := range racers {
		require.Equal(t, "skipped", r.try())
	}
	turn.Kill()
	race(t, racers)

	for range 5 {
		run(t, "lockfile", "-r", "0", here)
		require.NoError(t, setDate(here, time.Now().Add(-time.Hour)))
		race(t, racers)
	}
	// A client renames a file that is removed while it is open, and removes that in the
	// background after the last close.
	for _, entry := range testkit.Must(os.ReadDir(filepath.Dir(here))) {
		assert.Regexp(t, `^\.nfs`, entry.Name())
	}
	testkit.Until(t, "nothing is left", func() bool { return os.Remove(filepath.Dir(here)) == nil })
}

func TestGuestNFSLeaseIsLost(t *testing.T) {
	for _, locker := range []string{"job.File", "dotlock.File"} {
		here, _ := nfs.paths(t)
		r := job.Run(t.Context(), lockers[locker](here), func(ctx context.Context) error {
			// The server forgets the client, as it does after a long silence.
			for _, client := range testkit.Must(filepath.Glob("/proc/fs/nfsd/clients/*")) {
				if strings.Contains(testkit.Read(t, client+"/info"), "minor version: 2") {
					testkit.Write(t, client+"/ctl", "expire\n")
				}
			}
			<-ctx.Done()
			return nil
		}, job.Limit(testkit.Patience))
		assert.Equal(t, job.Lost, r.Outcome, locker)
		assert.ErrorContains(t, r.Err, "server", locker)
		assert.NoError(t, job.Run(t.Context(), lockers[locker](here), nothing).Err, locker)
	}
}

func TestGuestSMBConnectionIsLost(t *testing.T) {
	here, there := smb.paths(t)
	lock := testkit.Must(joblock.TryLock(here))
	defer lock.Release()
	require.ErrorIs(t, try(there), joblock.ErrBusy)

	// The server has a process for each connection, and forgets its locks with it.
	run(t, "sh", "-c", `for fd in /proc/[0-9]*/fd/*; do
		[ "$(readlink $fd)" != "$0" ] || kill -9 "$(echo $fd | cut -d / -f 3)"
	done`, strings.Replace(here, smb.Here, "/srv/smb", 1))
	rival := testkit.Must(joblock.LockContext(t.Context(), there, joblock.Timeout(testkit.Patience)))
	defer rival.Release()
	testkit.Until(t, "Refresh notices", func() bool { return errors.Is(lock.Refresh(), joblock.ErrLost) })
}
