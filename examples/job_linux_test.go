package examples_test

import (
	"fmt"
	"os/exec"
	"testing"

	"github.com/joblock/joblock/internal/testing/testkit"
	"github.com/joblock/joblock/locktest"
)

func TestCron(t *testing.T) {
	program, path := testkit.Build(t, "./cron"), testkit.Path(t)+".d/job.lock"
	cron := func(args ...string) *exec.Cmd { return exec.Command(program, append(args, "-lock", path)...) }
	expect(t, cron("-work", "0"), 0, "report sent")
	expect(t, cron("-work", "1h", "-limit", "10ms"), 124, "outcome=timed_out")
	holder := locktest.Hold(t, path)
	expect(t, cron("-wait", "10ms"), 75, "outcome=skipped")
	expect(t, cron("-wait", "10ms", "-overdue", "5ms"), 75, fmt.Sprintf(`holder="pid %d (`, holder.PID()))
}
