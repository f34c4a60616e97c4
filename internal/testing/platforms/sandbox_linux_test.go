//go:build platforms

package platforms

import (
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/joblock/joblock/internal/testing/testkit"
)

// inGVisor returns cmd as run in a new sandbox, which has the host's files as a
// container has a volume.
func inGVisor(t *testing.T, cmd *exec.Cmd) *exec.Cmd {
	testkit.NeedRoot(t)
	return wrapped(t, cmd, "runsc", "--root", testkit.Dir(t), "--network=none", "--ignore-cgroups", "--file-access=shared", "do", "--force-overlay=false")
}

func TestGVisor(t *testing.T) {
	requirePass(t, inGVisor(t, place{Here: testkit.Dir(t), NoFcntl: true, NoAge: true}.command()))
}

// A flock stays within its sandbox, but a dotlock does not.
func TestTwoGVisorSandboxes(t *testing.T) {
	for locker, want := range map[string]string{"job.File": "held", "dotlock.File": "skipped", "dotlock.Dir": "skipped"} {
		path := testkit.Path(t)
		holder := startRunner(t, inGVisor(t, runCommand(locker, path))).hold()
		rival := startRunner(t, inGVisor(t, runCommand(locker, path)))
		assert.Equal(t, want, rival.try(), locker)
		holder.release()
		holder.Finish()
		rival.Finish()
	}
}
