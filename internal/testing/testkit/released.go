package testkit

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// ReleasedCommit is the release that today's code must work beside: its locks
// exclude ours, and what it stored opens.
const ReleasedCommit = "4d2c257"

// Released returns a new directory with the source of ReleasedCommit, to build
// old programs from. It needs a clone with that commit in its history.
func Released(t testing.TB) string {
	t.Helper()
	git, dir := Need(t, "git"), Dir(t)
	code, top := Run(t, exec.Command(git, "rev-parse", "--show-toplevel"))
	if code != 0 {
		Lacking(t, "needs a clone: "+top)
	}
	archive := filepath.Join(Dir(t), "released.tar")
	if code, out := Run(t, exec.Command(git, "-C", strings.TrimSpace(top), "archive", "-o", archive, ReleasedCommit)); code != 0 {
		Lacking(t, "needs the released commit: "+out)
	}
	code, out := Run(t, exec.Command(Need(t, "tar"), "-xf", archive, "-C", dir))
	require.Zero(t, code, out)
	return dir
}
