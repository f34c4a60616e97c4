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

// Where Overdue cannot see the holder, the record of the skip must say so.
func TestHolderOutOfSight(t *testing.T) {
	asNobody := []string{"setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"}
	withProc := func(options string) []string {
		return append([]string{"unshare", "--mount", "sh", "-c", `mount -t proc -o "$0" proc /proc && exec "$@"`, options}, asNobody...)
	}
	path := testkit.Path(t)
	startRunner(t, runCommand("job.File", path)).hold()
	record := func(wrapper []string) string {
		_, out := testkit.Run(t, wrapped(t, testkit.AsUser(t, testkit.Nobody, testkit.Self("watchful", "job.File", path)), wrapper...))
		return out
	}
	assert.Contains(t, record(asNobody), "outcome=stuck")

	for name, c := range map[string]struct {
		wrapper []string
		reason  string
	}{
		"ProtectProc=invisible": {withProc("hidepid=invisible"), "hidepid"},
		"ProtectProc=noaccess":  {withProc("hidepid=noaccess"), "hidepid"},
		"ProcSubset=pid":        {withProc("subset=pid"), "ProcSubset"},
		"another container":     {[]string{"unshare", "--pid", "--fork", "--mount-proc"}, "container"},
	} {
		assert.Regexp(t, "outcome=skipped.*unknown.*"+c.reason, record(c.wrapper), name)
	}
}

// Under upstream systemd, only root can write to /run/lock.
func TestDirectoryThatOnlyRootCanWriteTo(t *testing.T) {
	path := testkit.Path(t)
	for locker := range lockers {
		r := startRunner(t, testkit.AsUser(t, testkit.Nobody, runCommand(locker, path)))
		assert.Regexp(t, "^lock_failed .*cannot create job.lock in .*: permission denied.*the user's home", r.try(), locker)
	}
}
