//go:build !joblock_portable

package main_test

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/joblock/joblock"
	"github.com/joblock/joblock/internal/testing/testkit"
	"github.com/joblock/joblock/locktest"
)

// flocks are two programs that do the same job, each as the words that start it.
type flocks struct{ theirs, ours string }

func (f flocks) each(t *testing.T, test func(t *testing.T, flock string)) {
	t.Run("flock(1)", func(t *testing.T) { test(t, f.theirs) })
	t.Run("joblock", func(t *testing.T) { test(t, f.ours) })
}

func TestFlock(t *testing.T) {
	f := flocks{testkit.Need(t, "flock"), testkit.Build(t, ".") + " flock"}
	for name, test := range map[string]func(*testing.T){
		"command lines": f.testCommandLines, "scripts": f.testScripts, "additions": f.testAdditions,
		"messages": f.testMessages, "exclusion": f.testExclusion, "cron": f.testCron, "sudo": f.testSudo,
		"confined": f.testConfined, "terminal": f.testTerminal, "limit in a terminal": f.testLimitInATerminal,
	} {
		t.Run(name, test)
	}
}

// flockPrelude is what every script can use. FIFOs keep its processes in step. One that
// is used again has to be read to its end first, or the next reader may get that end.
const flockPrelude = `
mkfifo up go
state() { if flock -n "${1-L}" true; then echo free; else echo held; fi; }
gone() { while grep -qsv ') Z ' /proc/$1/stat; do sleep 0.01; done; }
life() { if grep -qsv ') Z ' /proc/$1/stat; then echo alive; else echo dead; fi; }
`

// flockScript runs a bash script in a new directory, with $F as the flock to try,
// and returns the words that it printed.
func flockScript(t *testing.T, flock, script string) string {
	t.Helper()
	cmd := exec.Command("env", "--default-signal", "F="+flock, "SHELL=/bin/sh", testkit.Need(t, "bash"), "-c", flockPrelude+script+"\necho END")
	cmd.Dir = testkit.Dir(t)
	p := testkit.Start(t, cmd)
	var words []string
	for line := p.Line(); line != "END" && line != ""; line = p.Line() {
		words = append(words, line)
	}
	return strings.Join(words, " ")
}

func (f flocks) testCommandLines(t *testing.T) {
	dir := testkit.Dir(t)
	locktest.Hold(t, filepath.Join(dir, "shared"), joblock.Shared())
	for line, want := range map[string]int{
		"free|true": 0, "-xn|free|sh|-c|exit 7": 7, "free|-c|exit 8": 8, "--|free|ls|-d|.": 0, "-w0|free|true": 0,
		".|true": 0, "ночная задача|true": 0, "/dev/null|true": 0, "7|true": 0, "free|-c|kill -9 $$": 137, "-V": 0, "-h": 0, "--he": 0,
		"-n|shared|true": 1, "-sn|shared|true": 0, "-sxn|shared|true": 1, "-sen|shared|true": 1, "-xsn|shared|true": 0,
		"-nE9|shared|true": 9, "-n|-E|0|shared|false": 0, "-u|shared|true": 0, "-nF|shared|true": 1, "-no|shared|true": 1,
		"-w|0.02|shared|true": 1, "-xw.02|-E|5|shared|true": 5, "-n|-w|600|shared|true": 1, "-w|1e-2|shared|true": 1,
		"--timeout=0|--conflict-exit-code|6|shared|true": 6, "--shared|--nonblock|shared|--command|exit 3": 3,
		"--nb|shared|true": 1, "--nonblocking|shared|true": 1, "--non|--co=4|shared|true": 4, "--wait|0|--sh|shared|true": 0,
		"--e|--w=0|shared|true": 1, "-w|99999999999|free|true": 0, "-F|free|-c|exit 5": 5, "-o|free|-c|exit 5": 5,
		"-z|free|true": 64, "-w|soon|free|true": 64, "-E|256|free|true": 64, "-E|-1|free|true": 64, "free|-c|echo|two": 64,
		"-w": 64, "-n": 64, "free": 64, "free|-c": 64, "-c|true|free": 64, "--no|free|true": 64, "-oF|free|true": 64, "--shared=1|free|true": 64,
		"3": 65, "-u|77": 65, "missing/lock|true": 66, "|true": 66, "free/lock|true": 66,
		"free|no-such-program": 69, "-F|free|no-such-program": 69, "free|./shared": 69, "free|/": 69, "free|-n|true": 69,
	} {
		testkit.Write(t, filepath.Join(dir, "free"), "")
		for _, flock := range []string{f.theirs, f.ours} {
			words := append(strings.Fields(flock), strings.Split(line, "|")...)
			cmd := exec.Command(words[0], words[1:]...)
			cmd.Dir = dir
			code, out := testkit.Run(t, cmd)
			assert.Equal(t, want, code, "%q: %s", words, out)
			if !strings.HasPrefix(line, "-V") && !strings.Contains(line, "-h") && !strings.Contains(line, "|ls|") {
				assert.Equal(t, want >= 64 && want < 128, out != "", "%q prints %q", words, out)
			}
		}
	}
}

// Each script prints the same under both programs.
func (f flocks) testScripts(t *testing.T) {
	for name, c := range map[string]struct{ script, want string }{
		"a descriptor":         {`exec 9>L; $F -n 9; state; $F -u 9; state; $F -s 9; flock -sn L echo shared; exec 9>&-; state`, "held free shared free"},
		"a busy descriptor":    {`exec 8>L 9>L; flock 8; $F -n 9; echo $?; $F -w .02 -E 7 9; echo $?`, "1 7"},
		"a descriptor's wait":  {`exec 8>L 9>L; flock 8; $F 9 & until grep -q -- "-> .* $! " /proc/locks; do sleep 0.01; done; flock -u 8; wait $!; echo $?; state`, "0 held"},
		"a script's own lock":  {`echo '[ "$IN" ] || exec env IN=1 $F -en "$0" "$0"; flock -n "$0" true; echo $?' >s; chmod +x s; ./s`, "1"},
		"no #! line":           {`echo 'echo "$1"' >s; chmod +x s; $F L ./s 'a  b'; $F -F L ./s c; PATH=.:$PATH $F L s d`, "a  b c d"},
		"no PATH":              {`env -i $F L echo found`, "found"},
		"input and output":     {`echo in | $F L -c 'cat; echo err >&2' 2>&1`, "in err"},
		"open descriptors":     {`for n in {3..40} 63; do eval "$F L bash -c 'echo -n x >&$n' $n>&1"; done; echo`, strings.Repeat("x", 39)},
		"a closed pipe":        {`exec 5> >(:); wait $!; $F L -c 'exit 3' >&5 2>&5; echo $?`, "3"},
		"a removed file":       {`$F L rm L; echo $?; [ -e L ] || echo removed`, "0 removed"},
		"a symlink to nothing": {`ln -s T L; $F L flock -n T true; echo $?`, "1"},
		"a FIFO":               {`mkfifo L; exec 5<>L; $F L flock -n L true; echo $?; state`, "1 free"},
		"a test of its lock":   {`$F L -c "$F -n L true; echo \$?" 2>&1`, "1"},
		"nested shared locks":  {`$F -s L $F -s L echo in`, "in"},
		"no fork":              {`$F -F L -c 'echo $$ >up; read _ <go' & read pid <up; [ $pid = $! ] && state; echo >go; wait; state`, "held free"},
		"a worker":             {`$F L -c '{ echo $$ >up; read _ <go; } &' & read pid <up; gone $pid; state; echo >go; wait; flock L echo free`, "held free"},
		"a worker and --close": {`$F -o L -c '{ read _ <go; echo on >up; } &'; state; echo >go; cat up`, "free on"},
		"a killed group":       {`timeout 600 $F L -c 'echo $$ >up; exec sleep 600' & read pid <up; kill -9 -$!; gone $pid; flock L echo free`, "free"},
		"an interrupted loop": {`set -m; bash -c 'for i in 1 2; do $F L -c "echo $i; echo >up; exec sleep 600"; done' & set +m
			read _ <up; kill -INT -$!; wait $!; echo $?`, "1 130"},
		"an interrupted xargs": {`set -m; bash -c 'trap : INT; seq 3 | { trap "" INT; xargs -P1 -I@ env --default-signal $F L -c "echo @; echo >up; exec sleep 600"; }; echo $?' & set +m
			read _ <up; kill -INT -$!; wait $!`, "1 125"},
		"a clean-up after an interrupt": {`set -m; $F L -c 'trap "echo term" TERM; trap "sleep 0.3; echo clean; exit" INT; echo >up; while :; do sleep 0.01; done' & set +m
			read _ <up; kill -INT -$!; wait $!; code=$?; flock L echo $code`, "clean 130"},
	} {
		t.Run(name, func(t *testing.T) {
			f.each(t, func(t *testing.T, flock string) { assert.Equal(t, c.want, flockScript(t, flock, c.script)) })
		})
	}
}

// These are the differences from flock(1), and what it lacks.
func (f flocks) testAdditions(t *testing.T) {
	const python = `python3 -c 'import subprocess, sys; sys.exit(subprocess.call(sys.argv[1:]))'`
	testkit.Need(t, "python3")
	for name, c := range map[string]struct{ script, want string }{
		"a daemon":       {`$F L -c 'setsid sleep 600 >/dev/null & echo $! >pid'; state; life $(<pid); kill $(<pid)`, "free alive"},
		"a killed shell": {`$F L -c 'sleep 600 & echo $$ $! >up; wait' & read shell worker <up; kill -9 $shell; wait $!; echo $?; life $worker`, "137 dead"},
		"the guard":      {`$F L -c 'rm L; echo >up; read _ <go' & read _ <up; $F -n L true; echo $?; echo >go`, "1"},
		"a deploy": {`mkdir v1 v2; ln -s v1 now; (cd now; $F L -c 'echo >../up; read _ <../go') & read _ <up
			ln -sfn v2 now; (cd now; $F -n L true); echo $?; echo >go`, "1"},
		"--at-most": {`for form in "" -F; do $F $form --at-most 2 L -c 'echo >up; read _ <&5' 5<>go & cat up >/dev/null; done
			$F -n --at-most 2 L true; echo $?; $F -n --at-most 3 L echo third; state; echo >go; $F --at-most 2 L echo next; echo >go`, "1 third held next"},
		"--at-most within itself": {`$F --at-most 2 L $F --at-most 2 L $F -w .01 -E 9 --at-most 2 L true 2>&1; echo $?`, "9"},
		"--max-waiters": {`exec 9>L; flock 9; $F --max-waiters 1 L echo once 9>&- & until grep -q -- "-> .* $! " /proc/locks; do sleep 0.01; done
			$F --max-waiters 1 -E 7 L echo twice 9>&-; echo $?; flock -u 9; wait`, "7 once"},
		"--priority": {`exec 9>L; flock -s 9; $F --priority L echo writer 9>&- & while $F -sn L true 9>&-; do :; done
			echo shut; flock -u 9; wait`, "shut writer"},
		"--mkdir": {`$F --mkdir a/b/L echo in`, "in"},
		"--fcntl": {`exec 8>L 9>L; $F --fcntl 8; $F --fcntl -n 9; echo $?; $F --fcntl -n L true; echo $?; state`, "1 1 free"},
		"killed": {`for form in "" -o "--at-most 1" --fcntl; do $F $form L ` + python + ` sh -c 'echo $$ >up; exec sleep 600' & read pid <up
			kill -9 $!; $F $form L true; life $pid; done`, "dead dead dead dead"},
		"killed, on a FIFO": {`mkfifo L; $F L -c 'echo $$ >up; exec sleep 600' & read pid <up; kill -9 $!; $F L true; life $pid`, "dead"},
		"killed, with its group": {`timeout 600 $F L -c 'timeout 600 sh -c "echo \$\$ >up; exec sleep 600"; exit' & read pid <up
			kill -9 -$!; flock L true; life $pid`, "dead"},
		"killed, around another": {`$F L $F M -c '(sh -c "echo \$\$ >up; exec sleep 600" &); exec sleep 600' & read pid <up
			kill -9 $!; flock M true; life $pid; flock L echo free`, "dead free"},
		"a hidden orphan": {`hidden() { $F "$@" L env -i python3 -c 'import subprocess; subprocess.Popen(["sh", "-c", "echo $$ >up; exec sleep 600"])'; }
			hidden --limit 1 2>/dev/null & read pid <up; wait $!; echo $?; life $pid`, "124 dead"},
		"a sandbox":                       {`$F L -c 'readlink /proc/$$/fd/*' | grep -cxE "/|$PWD.*"`, "0"},
		"a daemon that waits for its job": {`$F L -c "setsid $F L echo daemon & until grep -q -- \"-> .* \$! \" /proc/locks; do sleep 0.01; done" | cat`, "daemon"},
		"out of descriptors":              {`for n in {8..32}; do (ulimit -n $n; $F L true 2>/dev/null); echo $?; done | sort -u`, "0 71"},
		"a sibling":                       {`$F --limit .05 L sleep 600 | { env -i sleep 600 & cat; life $!; kill $!; }; echo ${PIPESTATUS[0]}`, "alive 124"},
		"a full stderr":                   {`exec 5<>go; $F --limit .2 L -c 'yes >&2' 2>&5; echo $?; state`, "124 free"},
		"SIGUSR1 and 2": {`$F L -c 'trap "echo 1 >up" USR1; trap "exit 2" USR2; echo >up; while :; do sleep 0.01; done' &
			cat up >/dev/null; kill -USR1 $!; cat up; kill -USR2 $!; wait $!; echo $?`, "1 2"},
		"SIGINT for it alone": {`set -m; $F --grace .2 L -c 'trap "echo term; exit" TERM; echo >up; while :; do sleep 0.01; done' & set +m
			read _ <up; kill -INT $!; wait $!; echo $?`, "term 130"},
		"an interrupted worker": {`set -m; $F --grace 1h L -c '{ echo >up; exec sleep 600; } & wait' & set +m
			read _ <up; kill -INT -$!; wait $!; echo $?; state`, "130 free"},
		"a job that starts itself": {`ln -s . here; $F L ` + python + ` $F here/L true 2>err; echo $?; grep -o 'must not start itself' err`, "73 must not start itself"},
		"a daemon that starts the job": {`$F L -c "setsid -f sh -c 'read _ <go; $F -w .01 -E 9 L true 2>&1; echo \$? >up'"
			exec 9>L; flock 9; echo >go; cat up`, "9"},
	} {
		t.Run(name, func(t *testing.T) { assert.Equal(t, c.want, flockScript(t, f.ours, c.script)) })
	}
}

func (f flocks) testMessages(t *testing.T) {
	const held = `flock L -c 'echo >up; read _ <go' & read _ <up; `
	for script, want := range map[string]string{
		`$F a/L true`:                                `create it, or pass --mkdir 66$`,
		`$F --fcntl . true`:                          `leave out --fcntl 66$`,
		`$F --limit 10ms L sleep 600`:                `^joblock: .* passed its limit of 10ms.* 124$`,
		`$F --limit soon L true`:                     `--limit needs a valid time, such as 2.5 or 1h30m.* 64$`,
		`$F --limit 1 9`:                             `--limit needs a file and a command.* 64$`,
		`$F -F --limit 1 L true`:                     `--limit does not go with --no-fork.* 64$`,
		`$F --overdue 1h L true`:                     `--overdue needs --nonblock, --timeout.* 64$`,
		`$F --at-most 0 L true`:                      `--at-most takes 1 to 1024 64$`,
		`$F --at-most two L true`:                    `--at-most needs a valid number.* 64$`,
		`$F --max-waiters -1 L true`:                 `--max-waiters takes 0 to 1024 64$`,
		`$F -s --at-most 2 L true`:                   `--shared lets any number in and --at-most only some.* 64$`,
		`$F -s --priority L true`:                    `--priority .* does not go with --shared 64$`,
		`$F --at-most 2 9`:                           `--at-most needs a file and a command.* 64$`,
		`$F --at-most 2 /dev/null true`:              `need a lock on a regular file.* 64$`,
		`$F --verbose L true`:                        `^joblock: getting lock took 0\.\d{6} seconds joblock: executing true 0$`,
		held + `$F --verbose -n L true`:              `^joblock: failed to get lock 1$`,
		held + `$F -n -E 0 --overdue 1h L true`:      `^0$`,
		held + `$F -w .05 -E 0 --overdue 1ms L true`: `held by pid \d+ .* past --overdue 1ms 75$`,
	} {
		assert.Regexp(t, want, flockScript(t, f.ours, script+" 2>&1; echo $?"))
	}
}

// Each run leaves its work to a worker, and mkdir is the witness that two workers
// never overlap.
func (f flocks) testExclusion(t *testing.T) {
	const script = `
		for flock in "$F" "$F" "$F -F" flock; do
			for i in $(seq 10); do
				$flock L -c '{ mkdir inside || echo overlap; sleep 0.003; rmdir inside; echo >>runs; } &'
			done &
		done
		wait; flock L wc -l <runs`
	assert.Equal(t, "40", flockScript(t, f.ours, script))

	const counted = `
		mkdir inside
		for i in $(seq 24); do $F --at-most 3 L -c 'mkdir inside/$$; sleep 0.02; ls inside | wc -l >>counts; rmdir inside/$$' & done
		wait; wc -l <counts; awk '$1 > 3' counts`
	assert.Equal(t, "24", flockScript(t, f.ours, counted))
}

// Two lines fire in the same moment, and the first to start waits for the other's verdict.
func (f flocks) testCron(t *testing.T) {
	dir := testkit.Dir(t)
	line := fmt.Sprintf("@reboot root cd %s && %s -n -E 9 L -c 'until [ -s log ]; do sleep 0.01; done' 2>>log; echo $? >>log\n", dir, f.ours)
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
	assert.Equal(t, "9\n0\n", log)
}

// sudo clears the environment and closes the descriptors, and a user other than
// root can neither look into its processes nor signal its command.
func (f flocks) testSudo(t *testing.T) {
	testkit.Need(t, "sudo")
	for _, c := range []struct{ user, script, want string }{
		{"root", `$F --limit 1 --grace .1 L sudo sh -c 'trap "" TERM; echo $$ >pid; exec sleep 600'; echo $?; life $(<pid)`, "124 dead"},
		{"nobody", `$F --limit 1 L sudo sh -c 'echo $$ >pid; exec sleep 600'; echo $?; life $(<pid)`, "124 dead"},
		{"nobody", `$F --limit 1 L -c 'sudo sh -c "echo \$\$ >pid; exec sleep 600"; exit'; echo $?; life $(<pid)`, "124 dead"},
		{"nobody", `$F --limit 1 --grace 0 L sudo sh -c 'trap "" TERM; read _ <go'; echo $?; state; echo >go; flock L echo free`, "124 held free"},
		{"nobody", `$F L -c 'sudo sh -c "echo >up; read _ <go" & read _ <up; echo $$ >done' &
			until [ -s done ]; do sleep 0.01; done; gone $(<done); sleep 0.1; state; echo >go; wait; state`, "held free"},
	} {
		// The rule for sudo exists only in this test's own mount namespace.
		dir := testkit.Dir(t)
		testkit.Write(t, filepath.Join(dir, "sudoers"), "Defaults !fqdn, !syslog, !pam_session, !pam_acct_mgmt\nroot,nobody ALL=(ALL) NOPASSWD: ALL\n")
		cmd := testkit.Unshared(t, exec.Command("sh", "-ec", `
			mount --bind sudoers /etc/sudoers; mount -t tmpfs none /run; chown "$0" .
			exec setpriv --reuid "$0" env F="$1" SHELL=/bin/sh bash -c "$2"`, c.user, f.ours, flockPrelude+"{ "+c.script+"; } | xargs"), "--mount")
		cmd.Dir = dir
		assert.Equal(t, c.want, testkit.Start(t, cmd).Line(), c.script)
	}
}

func (f flocks) testConfined(t *testing.T) {
	const user = "64123" // who has no other processes
	undumpable := testkit.Need(t, "/usr/bin/python3") + ` -c 'import ctypes, os, time; ctypes.CDLL(None).prctl(4, 0); print(os.getpid(), flush=True); time.sleep(600)'`
	for name, c := range map[string]struct {
		within       []string
		script, want string
	}{
		"a worker that hides itself, as ssh-agent does": {[]string{"setpriv", "--reuid", user},
			`$F --limit 1 L -c "$1 >pid &" 2>/dev/null; echo $?; life $(<pid)`, "124 dead"},
		"a command that uses up the processes": {[]string{"setpriv", "--reuid", user},
			`(ulimit -u 40; exec $F --limit .5 L bash -c 'while :; do sleep 600 & done' 2>/dev/null); echo $?; state`, "124 free"},
		"a container's init": {nil,
			`unshare --pid --fork --mount-proc $F L bash -c 'for i in {1..20}; do (true &); done; while grep -qs ") Z " /proc/*/stat; do sleep 0.01; done; echo reaped'`, "reaped"},
	} {
		t.Run(name, func(t *testing.T) {
			words := slices.Concat(c.within, []string{"env", "F=" + f.ours, "SHELL=/bin/sh", "bash", "-c", flockPrelude + "{ " + c.script + "; } | xargs", "-", undumpable})
			cmd := testkit.Unshared(t, exec.Command(words[0], words[1:]...), "--mount")
			cmd.Dir = testkit.Dir(t)
			assert.NoError(t, os.Chmod(cmd.Dir, 0o777))
			assert.Equal(t, c.want, testkit.Start(t, cmd).Line())
		})
	}
}

// flockTerminal starts an interactive shell in a terminal. The function that it
// returns types keys there, and waits until the screen shows some text.
func flockTerminal(t *testing.T, flock string) (step func(want string, keys ...string)) {
	dir := testkit.Dir(t)
	tmux := func(args ...string) string {
		cmd := exec.Command("env", "--default-signal", "F="+flock, testkit.Need(t, "tmux"), "-f", os.DevNull, "-S", filepath.Join(dir, "socket"))
		cmd.Args, cmd.Dir = append(cmd.Args, args...), dir
		code, out := testkit.Run(t, cmd)
		assert.Zero(t, code, out)
		return out
	}
	tmux("new-session", "-d", "-x", "200", "-y", "50", "HISTFILE= LESS= LESSHISTFILE=- SHELL=/bin/sh bash --norc")
	var screen string
	t.Cleanup(func() {
		if tmux("kill-server"); t.Failed() {
			t.Log(cmp.Or(screen, "nothing on the screen"))
		}
	})
	return func(want string, keys ...string) {
		t.Helper()
		tmux(append([]string{"send-keys"}, keys...)...)
		testkit.Until(t, "the screen shows "+want, func() bool {
			screen = tmux("capture-pane", "-p")
			return strings.Contains(screen, want)
		})
	}
}

// What is awaited is computed, so that the echo of the typing cannot pass for it.
func (f flocks) testTerminal(t *testing.T) {
	testkit.Need(t, "less")
	f.each(t, func(t *testing.T, flock string) {
		step := flockTerminal(t, flock)
		step("ask 1", `sh -c '$F L -c "echo ask $((0+1)); read n; echo hello \$n"; read m; echo bye $m'`, "Enter")
		step("hello Ada", "Ada", "Enter")
		step("bye now", "now", "Enter")

		step("round 2", `$F L -c 'echo round $((1+1)); read n; echo "got $n"; exec sleep 600'`, "Enter")
		step("Stopped", "C-z")
		step("round 3", "echo round $((1+2)); fg", "Enter")
		step("got more", "more", "Enter")
		step("^C", "C-c")
		step("code 130", "echo code $?", "Enter")

		step("turn 1", `clear; bash -c 'for i in 1 2; do $F L -c "echo turn $i; exec sleep 600"; done'`, "Enter")
		step("^C", "C-c")
		step("loop 130", "echo loop $?", "Enter")

		step("1040", `clear; $F L -c 'seq 1001 1200; exec sleep 600' | less`, "Enter")
		step("1090", "Space")
	})
}

func (f flocks) testLimitInATerminal(t *testing.T) {
	step := flockTerminal(t, f.ours)
	step("1040", `{ $F --limit 1 L -c 'seq 1001 1100; sleep 600' 2>/dev/null; echo code $?; } | less`, "Enter")
	step("1090", "Space")
	step("code 124", "G")
	step("after 2", "q", "echo after $((1+1))", "Enter")

	step("waiting for the lock on", `exec 9>L; flock 9; $F L echo in 9>&-`, "Enter")
	step("/L: held by pid", "")
	step("^C", "C-c")
	step("wait 130", "echo wait $?", "Enter")
}
