//go:build platforms

package platforms

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/joblock/joblock"
	"github.com/joblock/joblock/internal/testing/testkit"
)

// A place is a directory on the file system under test, with what is expected
// not to work there.
type place struct {
	Here    string
	There   string // Here as a second client sees it, on a network file system
	NoFcntl bool   // nor Priority
	NoModes bool   // so nothing marks a dotlock.Dir as ours
	NoAge   bool   // a holder's age cannot be seen
	Stalls  bool   // when takers crowd round a dotlock
}

// paths returns one new path, as each client sees it.
func (p place) paths(t *testing.T) (here, there string) {
	dir := testkit.Must(os.MkdirTemp(p.Here, "test"))
	_ = os.Chmod(dir, 0o777) // some file systems keep no modes
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	here = filepath.Join(dir, "job.lock")
	if p.There == "" {
		return here, here
	}
	return here, filepath.Join(p.There, filepath.Base(dir), "job.lock")
}

func (p place) eachMechanism(t *testing.T, test func(t *testing.T, mechanism joblock.Option)) {
	t.Run("flock", func(t *testing.T) { test(t, nil) })
	if !p.NoFcntl {
		t.Run("Fcntl", func(t *testing.T) { test(t, joblock.Fcntl()) })
	}
}

func (p place) eachLocker(t *testing.T, test func(t *testing.T, locker string)) {
	for locker := range lockers {
		if locker != "dotlock.Dir" || p.There == "" {
			t.Run(locker, func(t *testing.T) { test(t, locker) })
		}
	}
}

func (p place) skipIfItStalls(t *testing.T) {
	if p.Stalls {
		t.Skip("the file system would stall")
	}
}

// check tests every promise at p, and if this is root, again as another user.
func (p place) check(t *testing.T) {
	for name, promise := range promises {
		t.Run(name, func(t *testing.T) { promise(t, p) })
	}
	if os.Geteuid() == 0 {
		t.Run("as another user", func(t *testing.T) {
			require.NoError(t, os.Chmod(p.Here, 0o777))
			requirePass(t, testkit.AsUser(t, testkit.Nobody, p.command()))
		})
	}
}

const placeVariable = "JOBLOCK_TEST_PLACE"

// command returns a command that runs p.check in a new process.
func (p place) command() *exec.Cmd {
	cmd := exec.Command(testkit.Must(os.Executable()), "-test.run=^TestPlace$", "-test.timeout=10m")
	cmd.Env = append(os.Environ(), placeVariable+"="+string(testkit.Must(json.Marshal(p))))
	return cmd
}

func TestPlace(t *testing.T) {
	encoded := os.Getenv(placeVariable)
	if encoded == "" {
		t.Skip("other tests run this one in a new process")
	}
	var p place
	require.NoError(t, json.Unmarshal([]byte(encoded), &p))
	p.check(t)
}

func requirePass(t *testing.T, cmd *exec.Cmd) {
	t.Helper()
	if code, out := testkit.Run(t, cmd); code != 0 {
		t.Fatal(out)
	}
}
