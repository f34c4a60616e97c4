package pglock_test

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/joblock/joblock/internal/testing/pgtest"
	"github.com/joblock/joblock/internal/testing/testkit"
	"github.com/joblock/joblock/job"
	"github.com/joblock/joblock/pglock"
)

// host is a build of the pglock command, pointed at a database.
type host struct {
	*testing.T
	name, program, url string
}

func (h host) command(args ...string) *exec.Cmd {
	return exec.Command(h.program, append([]string{"--dsn", h.url, "--as", h.name}, args...)...)
}

// expect runs a command line, and returns its output.
func (h host) expect(line string, wantCode int, wantText string) string {
	h.Helper()
	code, out := testkit.Run(h, h.command(strings.Fields(line)...))
	assert.Equal(h, wantCode, code, "%s: %s\n%s", h.name, line, out)
	assert.Regexp(h, wantText, out, "%s: %s", h.name, line)
	return out
}

// hold starts a run that lasts until its input is closed.
func (h host) hold(args ...string) *testkit.Process {
	return testkit.Start(h, h.command(append(append([]string{"run", "-q"}, args...), "sh", "-c", "echo running; cat")...))
}

func TestBesideTheFirstRelease(t *testing.T) {
	pgtest.Need(t)
	source, released := testkit.Released(t), filepath.Join(testkit.Dir(t), "pglock")
	code, out := testkit.Run(t, exec.Command("go", "-C", filepath.Join(source, "pglock"), "build", "-o", released, "./cmd/pglock"))
	require.Zero(t, code, out)
	current := testkit.Build(t, "./cmd/pglock")
	hosts := func(t *testing.T) (old, upgraded host) {
		url := database(t)
		return host{t, "old", released, url}, host{t, "new", current, url}
	}

	t.Run("its database opens whole", func(t *testing.T) { opensWhole(hosts(t)) })
	t.Run("an old holder and a new rival", func(t *testing.T) { agree(hosts(t)) })
	t.Run("a new holder and an old rival", func(t *testing.T) {
		old, upgraded := hosts(t)
		agree(upgraded, old)
	})
	t.Run("both at once", func(t *testing.T) { contend(hosts(t)) })
	t.Run("a role that cannot alter its tables", func(t *testing.T) {
		old, upgraded := hosts(t)
		holder := old.hold("job").Expect("running")
		role := fmt.Sprint("worker", time.Now().UnixNano())
		sql(t, old.url, fmt.Sprintf(`CREATE ROLE %s LOGIN PASSWORD '%s';
			GRANT USAGE ON SCHEMA joblock TO %[1]s; GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA joblock TO %[1]s`, role, pgtest.Password))
		worker := host{t, "worker", current, old.url + "&user=" + role}
		worker.expect("run job true", 0, `skipped`)
		worker.expect("status job --json", 0, `"skips":0`)
		upgraded.expect("list", 0, `job`) // the owner adds the column
		worker.expect("run job true", 0, `skipped`)
		worker.expect("status job --json", 0, `"skips":1`)
		holder.Finish()
	})
	t.Run("its programs build and run", func(t *testing.T) {
		url := database(t)
		for _, file := range []string{"examples/move/main.go", "example_test.go"} {
			code, out := testkit.Run(t, exec.Command("go", "vet", filepath.Join(source, "pglock", file)))
			require.Zero(t, code, out)
		}
		code, out := testkit.Run(t, exec.Command(testkit.Build(t, filepath.Join(source, "pglock/examples/move/main.go")), url))
		assert.Zero(t, code, out)
	})
}

func opensWhole(old, upgraded host) {
	t := old.T
	old.expect("run --schedule @yearly job true", 0, `succeeded`)
	old.expect("run --slot 2026-06-01T12:00:00.123456Z job false", 1, `failed`)
	old.expect("resolve job retry", 0, `retry`)
	old.expect("run --limit 10ms job sleep 60", 124, `timed_out`)
	old.hold("--lease", "2s", "job").Expect("running").Kill()
	old.expect("freeze job", 0, `frozen`)
	old.expect("run --slot 2026-06-02T12:00:00Z job true", 0, `frozen`)
	old.expect("drain job", 1, `unknown`)
	old.expect("run другая true", 0, `succeeded`)
	old.expect("handover другая old", 0, `assigned`)

	// All that the release shows is shown as it was, beside what is new.
	lines := []string{"status job --json", "history job --json", "status другая --json", "history другая --json"}
	var before []string
	for _, line := range lines {
		before = append(before, old.expect(line, 0, ``))
	}
	for i, line := range lines {
		var was, is map[string]any
		require.NoError(t, json.Unmarshal([]byte(before[i]), &was))
		require.NoError(t, json.Unmarshal([]byte(upgraded.expect(line, 0, ``)), &is))
		assert.Subset(t, is, was, line)
		assert.Equal(t, before[i], old.expect(line, 0, ``), "the release still opens it")
	}

	store := open(t, old.url, "new")
	s := status(t, store)
	assert.Equal(t, []any{s.Runs[3].Ended, 3, true}, []any{s.LastSuccess, s.Failures, s.Undecided})
	require.NoError(t, store.Resolve(t.Context(), "job", pglock.Done))
	require.NoError(t, store.AssignAny(t.Context(), "job"))
	assert.ErrorIs(t, outcome(t, job.Skipped, store.Job("job", pglock.Schedule("@yearly"))), pglock.ErrSlotDone)
	upgraded.expect("run --slot 2026-06-01T12:00:00.123456Z job printenv PGLOCK_TOKEN", 0, `^5\n`)
}

// agree shows that rival respects what first does.
func agree(first, rival host) {
	t := first.T
	holder := first.hold("--slot", "2026-06-01T12:00:00Z", "--lease", "3s", "job").Expect("running")
	rival.expect("run --repeatable --wait 4s job true", 75, `run 1 on `+first.name)
	rival.name += "-standby"
	standby := rival.hold("--standby", "job")
	untilTried(t, rival.url, rival.name)
	holder.Finish()
	standby.Expect("running").Finish()
	rival.expect("run --slot 2026-06-01T14:00:00+02:00 job true", 0, `is done`)

	first.expect("run --schedule @yearly job true", 0, `succeeded`)
	rival.expect("run --schedule @yearly job true", 0, `is done`)
	first.expect("run --slot 2026-06-02T12:00:00Z job false", 1, `failed`)
	_, out := testkit.Run(t, rival.command("run", "--slot", "2026-06-02T12:00:00Z", "job", "true"))
	assert.Contains(t, out, "skipped")

	first.hold("--lease", "2s", "job").Expect("running").Kill()
	rival.expect("run --standby job true", 73, `unknown`)
	rival.expect("run --repeatable job printenv PGLOCK_TOKEN", 0, `^6\n`)
	first.expect("handover job "+first.name, 0, `assigned`)
	rival.expect("run job true", 0, `assigned to`)
}

// contend has two processes of each host go for the same slots, and for some of
// their own. A directory is the witness that a run is alone, and another that its
// slot has had no run.
func contend(old, upgraded host) {
	const shared, own = 12, 4
	dir, hosts := testkit.Dir(old), []host{old, upgraded, old, upgraded}
	var group sync.WaitGroup
	for i, h := range hosts {
		group.Go(func() {
			for n := range shared + own {
				at := noon.Add(time.Duration(n) * time.Hour)
				if n%4 == 0 {
					at = at.Add(time.Duration(i) * time.Minute)
				}
				slot := at.Format(time.RFC3339)
				cmd := h.command("run", "--standby", "--slot", slot, "job", "sh", "-c", `mkdir inside "$0" && sleep 0.02 && rmdir inside`, slot)
				cmd.Dir = dir
				out, err := cmd.CombinedOutput()
				assert.NoError(h, err, "%s", out)
			}
		})
	}
	group.Wait()
	assert.Len(old, testkit.Must(os.ReadDir(dir)), shared+own*len(hosts))
}
