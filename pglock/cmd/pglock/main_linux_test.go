package main

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/joblock/joblock/internal/testing/pgtest"
	"github.com/joblock/joblock/internal/testing/testkit"
	"github.com/joblock/joblock/pglock"
)

func TestMain(m *testing.M) {
	testkit.Play(testkit.Roles{"pglock": func([]string) { main() }})
	defer pgtest.RemoveShared()
	m.Run()
}

// operator runs the command against one database, named by PG* variables.
type operator struct {
	*testing.T
	url string
	env []string
}

func newOperator(t *testing.T) operator {
	t.Parallel()
	server := pgtest.Shared(t)
	url := server.Database()
	database, _, _ := strings.Cut(url[strings.LastIndexByte(url, '/')+1:], "?")
	return operator{t, url, append(server.Command("").Env, "PGDATABASE="+database)}
}

func (o operator) command(args ...string) *exec.Cmd {
	cmd := testkit.Self("pglock", args...)
	cmd.Env = append(cmd.Env, o.env...)
	return cmd
}

// expect runs a line whose arguments are split at "|" or else at spaces.
func (o operator) expect(line string, wantCode int, wantText string) string {
	o.Helper()
	args := strings.Fields(line)
	if strings.Contains(line, "|") {
		args = strings.Split(line, "|")
	}
	code, out := testkit.Run(o, o.command(args...))
	assert.Equal(o, wantCode, code, "%s\n%s", line, out)
	assert.Regexp(o, wantText, out, line)
	assert.NotContains(o, out, pgtest.Password)
	return out
}

func TestRun(t *testing.T) {
	o := newOperator(t)
	o.expect("run|ночной отчёт|--|sh|-c|echo token $PGLOCK_TOKEN", 0, `token 1\n.*outcome=succeeded`)
	o.expect("run|--json|ночной отчёт|sh|-c|exit 3", 3, `"outcome":"failed"`)
	o.expect("run daily --every 876000h -q echo --wait", 0, `^--wait\n$`)
	o.expect("run --every 876000h --skip-code 9 daily true", 9, `is done`)
	o.expect("run --slot 2026-06-01T12:00:00Z --limit 20ms daily sleep 600", 124, `timed_out`)
	o.expect("run --schedule @often daily true", 64, `bad cron expression`)
	o.expect(fmt.Sprintf("run --dsn postgres://me:%s@127.0.0.1:%d/db daily true", pgtest.Password, testkit.FreePort()), 73, `lock_failed.*refused`)
	o.expect("run|a\x1b[2Jb|true", 0, ``)
	o.expect("list", 0, `"a\\x1b\[2Jb" .*\ndaily +failing .*\+t\nночной отчёт +failing`)
	o.expect("--namespace staging list --json", 0, `^\[\]\n$`)
}

func TestUsage(t *testing.T) {
	o := newOperator(t)
	o.expect("--help", 0, `handover JOB HOST(?s).*--dsn`)
	o.expect("run --help", 0, `--schedule`)
	o.expect("--json list -d "+o.url, 0, `^\[\]\n$`)
	for _, line := range []string{"", "frobnicate", o.url + " list", "list " + o.url, "list --dns=" + o.url, "status", "run job", "drain job --timeout " + o.url, "run --slot noon job true"} {
		o.expect(line, 64, `see pglock --help`)
	}
	o.expect("status nothing", 1, `no host has tried`)
}

func TestPasswordAppearsNowhere(t *testing.T) {
	o := newOperator(t)
	o.expect("run job true", 0, `succeeded`)
	for _, line := range []string{"run DSN true", "run job DSN", "run --as DSN job true", "status DSN", "assign job DSN", "handover job DSN", "resolve job DSN", "check DSN"} {
		for _, dsn := range []string{o.url, "host=127.0.0.1 Password=" + pgtest.Password} {
			o.expect(strings.Replace(strings.ReplaceAll(line, " ", "|"), "DSN", dsn, 1), 64, ``)
		}
	}
	for _, slip := range []string{"user= Password=", "application_name= password="} {
		o.expect("list|--dsn|"+slip+pgtest.Password, 1, `malformed`)
		o.expect("run|--dsn|"+slip+pgtest.Password+"|job|true", 73, `malformed`)
	}
	o.expect("list", 0, `^.*\njob .*\n$`)
	assert.NotContains(t, testkit.Read(t, filepath.Join(pgtest.Shared(t).Dir, "log")), pgtest.Password)
}

func TestErrorsNameTheirCause(t *testing.T) {
	o := newOperator(t)
	o.expect("list -d "+o.url+"&sslmode=verify-full&sslrootcert=/missing.crt", 1, `/missing.crt: no such file`)
	o.expect("status nothing --json", 1, `^\{"error":".*no host has tried.*"\}\n$`)
	o.expect("resolve job maybe", 64, `done`)
	o.expect("help run", 0, `--schedule`)
}

func TestMonitoringAndForget(t *testing.T) {
	o := newOperator(t)
	o.expect("run job true", 0, `succeeded`)
	o.expect("check job --max-age 1h", 0, `OK`)
	o.expect("run job false", 1, `failed`)
	o.expect("check job --max-age 1h", 2, `job`)
	o.expect("metrics", 0, `joblock_last_success_timestamp_seconds\{.*"job".*\} 1`)
	o.expect("forget job", 0, ``)
	o.expect("check job", 3, `job`)
}

func TestStandbyRunsAJobThatIsHandedToIt(t *testing.T) {
	o := newOperator(t)
	o.expect("run --as old job true", 0, `succeeded`)
	o.expect("assign job old", 0, `old`)
	standby := testkit.Start(t, o.command("run", "--as", "new", "--standby", "job", "echo", "running"))
	testkit.Until(t, "the standby has tried the job", func() bool { return strings.Contains(o.expect("status job --json", 0, ``), `"new"`) })
	o.expect("handover job new", 0, `new`)
	assert.Zero(t, standby.Expect("running").Exit())
}

func TestStandbyThatStartsInAnOutageWaits(t *testing.T) {
	o := newOperator(t)
	server := pgtest.New()
	defer server.Remove()
	url := server.Database()
	server.Stop()
	standby := testkit.Start(t, o.command("run", "-d", url, "--standby", "job", "echo", "running"))
	o.expect("run -d "+url+" --wait 7s job true", 73, `cannot be reached.*refused`) // outlasts one Open
	server.Start()
	assert.Zero(t, standby.Expect("running").Exit())
}

func TestHandoverShowsWhatItWaitsFor(t *testing.T) {
	o := newOperator(t)
	o.expect("run --as new job true", 0, `succeeded`)
	live := testkit.Start(t, o.command("run", "--as", "old", "job", "sh", "-c", "echo running; cat")).Expect("running")
	o.expect("status job", 0, `live: +run 2 on old`)
	o.expect("handover job nwe", 1, `never tried`)
	o.expect("assign job new", 1, `busy: held by run 2 on old`)
	o.expect("handover job new --timeout 1s", 1, `stays frozen`)

	handover := o.command("handover", "job", "new")
	handover.Path, handover.Args = "/bin/sh", append([]string{"sh", "-c", `exec "$@" 2>&1`, "sh"}, handover.Args...)
	p := testkit.Start(t, handover)
	assert.Contains(t, p.Line(), fmt.Sprint("the job is frozen; waiting for run 2 on old, pid ", live.PID()))
	o.expect("run --as old job true", 0, `skipped.*frozen`)
	live.Finish()
	require.Zero(t, p.Exit())

	var status pglock.Status
	require.NoError(t, json.Unmarshal([]byte(o.expect("status job --json", 0, ``)), &status))
	assert.Equal(t, []any{pglock.Assigned, "new", 1}, []any{status.Gate, status.Executor, status.Hosts[1].Refusals})
	o.expect("freeze job", 0, `gate: +frozen`)
	o.expect("drain job", 0, `state: +frozen`)
	o.expect("assign job --any", 0, `state: +idle`)
	o.expect("history job", 0, `(?s)2 .*succeeded +old.*assign to any host.*drain.*freeze.*assign to new`)
}

// stubborn is a pipeline that only SIGKILL ends, and that keeps the output open.
const stubborn = `trap '' TERM; exec 3>&1; echo running; sleep 600 | sleep 600`

func TestCommandDiesWithPglock(t *testing.T) {
	o := newOperator(t)
	p := testkit.Start(t, o.command("run", "--lease", "2s", "job", "sh", "-c", stubborn)).Expect("running")
	p.Kill()
	p.Expect("") // no writer is left

	o.expect("run --standby --stop-on-unknown job true", 73, `outcome of a run is unknown`)
	o.expect("list", 0, `job +undecided`)
	o.expect("resolve job Done", 0, `unknown \(done\)`)
	o.expect("run job true", 0, `succeeded`)
}

func TestCommandIsDeadBeforeItsLeaseEnds(t *testing.T) {
	o := newOperator(t)
	proxy, life := pgtest.NewProxy(t, o.url), testkit.Path(t)
	// A file lock is the witness: it lasts as long as any of the command does.
	cut := o.command("run", "--dsn", proxy.URL, "--lease", "3s", "--grace", "1h", "job", testkit.Need(t, "flock"), life, "sh", "-c", stubborn)
	p := testkit.Start(t, cut).Expect("running")
	proxy.Silence(true)
	o.expect("run --standby --repeatable --lease 3s job flock -n "+life+" true", 0, `succeeded`)
	assert.Equal(t, 74, p.Exit())
}

func TestABadNight(t *testing.T) {
	o := newOperator(t)
	server := pgtest.New()
	defer server.Remove()
	url := server.Database()
	testkit.PlayABadNight(t, "PGLOCK", func(args ...string) *exec.Cmd { return o.command(append([]string{"-d", url}, args...)...) }, func() {
		server.Crash()
		server.Start()
	})
}
