package examples_test

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/joblock/joblock"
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

func TestStatus(t *testing.T) {
	status, path := testkit.Build(t, "./status"), testkit.Path(t)
	expect(t, exec.Command(status, path), 0, "free")
	expect(t, exec.Command(status, "/dev/null/job.lock"), 1, "cannot tell")
	holder := locktest.Hold(t, path, joblock.Shared())
	expect(t, exec.Command(status, path), 0, fmt.Sprintf("held, shared\npid %d since ", holder.PID()))

	var got joblock.Status
	require.NoError(t, json.Unmarshal([]byte(expect(t, exec.Command(status, "-json", path), 0, "")), &got))
	require.Len(t, got.Holders, 1)
	assert.Equal(t, holder.PID(), got.Holders[0].PID)
}

func TestWrapAgreesWithFlock(t *testing.T) {
	wrap, flock := testkit.Build(t, "./wrap"), testkit.Need(t, "flock")
	t.Chdir(testkit.Dir(t))
	locktest.Hold(t, "shared", joblock.Shared())
	for line, want := range map[string]int{
		"free|true": 0, "-xn|free|sh|-c|exit 7": 7, "free|-c|exit 8": 8, "--|free|ls|-d|.": 0, "-w0|free|true": 0,
		"-n|shared|true": 1, "-sn|shared|true": 0, "-sxn|shared|true": 1, "-nE9|shared|true": 9, "-n|-E|0|shared|false": 0,
		"-w|0.02|shared|true": 1, "-xw.02|-E|5|shared|true": 5, "-n|-w|600|shared|true": 1,
		"--timeout=0|--conflict-exit-code|6|shared|true": 6, "--shared|--nonblock|shared|--command|exit 3": 3,
		"-z|free|true": 64, "-w|soon|free|true": 64, "-E|256|free|true": 64, "free|-c|echo|two": 64, "-w": 64,
	} {
		for _, program := range []string{flock, wrap} {
			expect(t, exec.Command(program, strings.Split(line, "|")...), want, "")
		}
	}
	expect(t, exec.Command(wrap, "--limit", "20ms", "free", "sleep", "600"), 124, "outcome=timed_out")
	expect(t, exec.Command(wrap, "--help"), 0, "usage:")
	assert.Equal(t, "a b\n", expect(t, exec.Command(wrap, "-q", "free", "echo", "a b"), 0, ""))
}

func TestWrapInATerminal(t *testing.T) {
	wrap, dir := testkit.Build(t, "./wrap"), testkit.Dir(t)
	tmux := func(args ...string) string {
		cmd := exec.Command("env", "--default-signal", testkit.Need(t, "tmux"), "-f", os.DevNull, "-S", filepath.Join(dir, "socket"))
		cmd.Args, cmd.Dir = append(cmd.Args, args...), dir
		return expect(t, cmd, 0, "")
	}
	tmux("new-session", "-d", "-x", "200", "-y", "100", "HISTFILE= bash --norc")
	defer tmux("kill-server")
	step := func(want string, keys ...string) {
		t.Helper()
		tmux(append([]string{"send-keys"}, keys...)...)
		testkit.Until(t, "the screen shows "+want, func() bool { return strings.Contains(tmux("capture-pane", "-p"), want) })
	}

	// The script reads the terminal too, so it must have got it back.
	testkit.Write(t, filepath.Join(dir, "script"), wrap+` job.lock -c 'echo name?; read n; echo "hello $n"'; read m; echo "bye $m"`)
	step("name?", "sh script", "Enter")
	step("hello Ada", "Ada", "Enter")
	step("bye now", "now", "Enter")

	step("round 2", wrap+` job.lock -c 'echo round $((1+1)); read n; echo "got $n"; exec sleep 600'`, "Enter")
	step("Stopped", "C-z")
	step("round 3", "echo round $((1+2)); fg", "Enter")
	step("got more", "more", "Enter")
	step("outcome=canceled", "C-c")
	step("code 130", "echo code $?", "Enter")
}

// Two lines fire in the same moment, and the first to start waits for the other's verdict.
func TestWrapUnderCron(t *testing.T) {
	wrap, dir := testkit.Build(t, "./wrap"), testkit.Dir(t)
	line := fmt.Sprintf("@reboot root cd %s && %s -n job.lock -c 'until grep -q skipped log; do sleep 0.01; done' 2>>log\n", dir, wrap)
	testkit.Write(t, filepath.Join(dir, "crontab"), line+line)
	testkit.Write(t, filepath.Join(dir, "log"), "")
	// In a namespace of its own, cron sees nothing of this machine's jobs.
	testkit.Start(t, testkit.Unshared(t, exec.Command("sh", "-ec", `
		for d in /run /etc/cron.d /var/spool/cron; do mount -t tmpfs none $d; done
		mkdir /var/spool/cron/crontabs
		mount --bind "$0/crontab" /etc/crontab
		exec "$1" -f`, dir, testkit.Need(t, "/usr/sbin/cron")), "--mount"))
	var log string
	testkit.Until(t, "both have ended", func() bool {
		log = testkit.Read(t, filepath.Join(dir, "log"))
		return strings.Count(log, "\n") == 2
	})
	assert.Regexp(t, `outcome=skipped .* holder="pid \d+ .*\n.*outcome=succeeded`, log)
}
