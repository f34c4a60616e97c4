package proc

import (
	"fmt"
	"math"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

const (
	statTail  = " S 7 8 9 0 -1 4194304 0 0 0 0 0 0 0 0 20 0 1 0 250 0 0 0 4096 0 0 0 0 0 0 6 0 0\n"
	mountinfo = "3 1 8:1 / / rw - ext4 /dev/sda1 rw\n36 25 0:31 / /mnt/a\\040-\\040b rw shared:1 - nfs4 server:/ rw,local_lock=none\n"
	fdinfo    = "pos:\t1798000000000\nflags:\t02100000\nmnt_id:\t36\nlock:\t1: OFDLCK ADVISORY  READ -1 00:1f:2 40 40\nlock:\t2: LEASE  ACTIVE    READ 5 00:1f:2 0 EOF\n"
)

func TestParseLock(t *testing.T) {
	for text, want := range map[string]Lock{
		" FLOCK  ADVISORY  WRITE 4321 fd:01:131090 0 EOF\n": {Inode: Inode{unix.Mkdev(253, 1), 131090}, PID: 4321, End: math.MaxInt64},
		" POSIX  ADVISORY  READ 7 103:02:9 5 6\n":           {Inode: Inode{unix.Mkdev(259, 2), 9}, Fcntl: true, Shared: true, PID: 7, Start: 5, End: 6},
		" -> FLOCK  ADVISORY  WRITE 1 fd:01:1 0 EOF\n":      {},
		" DELEG  ACTIVE    READ 1 fd:01:1 0 EOF\n":          {},
		"": {},
	} {
		got, ok := parseLock(text)
		assert.Equal(t, want, got, text)
		assert.Equal(t, want != Lock{}, ok, text)
	}
}

func TestParseFDInfo(t *testing.T) {
	lock := Lock{Inode: Inode{unix.Mkdev(0, 31), 2}, Fcntl: true, Shared: true, PID: -1, Start: 40, End: 40}
	assert.Equal(t, Descriptor{FD: 4, Offset: 1798000000000, Locks: []Lock{lock}}, parseFDInfo(4, fdinfo))
	assert.True(t, parseFDInfo(4, "flags:\t0100000\n").Inheritable)
}

func TestParseMount(t *testing.T) {
	mount, err := parseMount(mountinfo, "36")
	require.NoError(t, err)
	assert.Equal(t, Mount{Dev: unix.Mkdev(0, 31), Type: "nfs4", Options: []string{"rw", "local_lock=none"}}, mount)
	_, err = parseMount(mountinfo, "6")
	assert.ErrorContains(t, err, `mount "6" is not in`)
}

func TestOwnProcess(t *testing.T) {
	self, err := Stat(os.Getpid())
	require.NoError(t, err)
	assert.True(t, self.Alive)
	assert.Equal(t, os.Getppid(), self.Parent)
	assert.WithinRange(t, self.Started, time.Now().Add(-time.Hour), time.Now())
	realUser, effectiveUser, err := Users(os.Getpid())
	require.NoError(t, err)
	assert.Equal(t, []int{os.Getuid(), os.Geteuid()}, []int{realUser, effectiveUser})
	_, err = Stat(0)
	assert.True(t, Gone(err))
}

// A process chooses its own name, and must not be able to forge the other fields.
func FuzzStatWithAnyName(f *testing.F) {
	for _, name := range []string{"cron", "", "a) Z 1 1 1 (b", "две\nстроки"} {
		f.Add(name)
	}
	boot := time.Unix(1000, 0)
	f.Fuzz(func(t *testing.T, name string) {
		got, ok := parseStat("4321 ("+name+")"+statTail, boot)
		require.True(t, ok)
		assert.Equal(t, Process{
			Name: name, Alive: true, Parent: 7, Group: 8, Session: 9,
			Started: boot.Add(2500 * time.Millisecond), StartTicks: 250, Loaded: true, Ignored: 6,
		}, got)
	})
}

func FuzzLockRoundTrip(f *testing.F) {
	f.Add(uint16(253), uint32(1), uint64(131090), 4321, int64(0), int64(math.MaxInt64))
	f.Fuzz(func(t *testing.T, major uint16, minor uint32, ino uint64, pid int, start, end int64) {
		got, ok := parseLock(fmt.Sprintf(" OFDLCK ADVISORY  READ %d %02x:%02x:%d %d %d\n", pid, major, minor, ino, start, end))
		require.True(t, ok)
		assert.Equal(t, Lock{Inode: Inode{unix.Mkdev(uint32(major), minor), ino}, Fcntl: true, Shared: true, PID: pid, Start: start, End: end}, got)
	})
}

// No text makes a parser panic, or find what the text does not have.
func FuzzParsers(f *testing.F) {
	for _, text := range []string{"1 (a)" + statTail, mountinfo, fdinfo, ") (", "36 - "} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if process, ok := parseStat(text, time.Time{}); ok {
			assert.Contains(t, text, "("+process.Name+")")
		}
		if mount, err := parseMount(text, "36"); err == nil {
			assert.Contains(t, text, mount.Type)
		}
		assert.LessOrEqual(t, len(parseFDInfo(3, text).Locks), strings.Count(text, "lock:"))
		assert.LessOrEqual(t, len(splitLines(text)), strings.Count(text, "\n"))
	})
}
