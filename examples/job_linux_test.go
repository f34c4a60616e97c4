package examples_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/joblock/joblock/internal/testing/testkit"
	"github.com/joblock/joblock/locktest"
)

func TestCron(t *testing.T) {
	program, path := testkit.Build(t, "./cron"), testkit.Path(t)+".d/job.lock"
	pings := make(chan string, 10)
	monitor := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { pings <- r.URL.Path }))
	defer monitor.Close()
	cron := func(args ...string) *exec.Cmd {
		return exec.Command(program, append(args, "-lock", path, "-ping", monitor.URL+"/report")...)
	}
	expect(t, cron("-work", "0"), 0, "report sent")
	expect(t, cron("-work", "1h", "-limit", "10ms"), 124, "outcome=timed_out")
	holder := locktest.Hold(t, path)
	expect(t, cron("-wait", "10ms"), 75, "outcome=skipped")
	expect(t, cron("-wait", "10ms", "-overdue", "5ms"), 75, fmt.Sprintf(`holder="pid %d (`, holder.PID()))

	for _, want := range []string{"/report", "/report/fail", "/report/fail"} { // and none for the skip
		assert.Equal(t, want, testkit.Receive(t, pings))
	}
	assert.Empty(t, pings)
}
