package examples_test

import (
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/joblock/joblock/internal/testing/testkit"
)

func TestBilling(t *testing.T) {
	program := testkit.Build(t, "./billing")
	zone := "TZ=UTC"
	if hour := time.Now().UTC().Hour(); hour == 2 || hour == 3 { // no new slot may begin during the test
		zone = "TZ=Asia/Tokyo"
	}
	billing := func(dir string, args ...string) *exec.Cmd {
		cmd := exec.Command(program, append(args, "-dir", dir)...)
		cmd.Env = append(os.Environ(), zone)
		return cmd
	}

	dir := testkit.Dir(t)
	expect(t, billing(dir, "-fail"), 1, "the bank is down")
	expect(t, billing(dir, "-status"), 0, "last success: never, failures in a row: 1")
	expect(t, billing(dir), 0, "billed 2")
	assert.NotContains(t, expect(t, billing(dir), 0, "outcome=skipped"), "billed")
	assert.Regexp(t, `last success: 2.*, failures in a row: 0`, expect(t, billing(dir, "-status"), 0, ""))

	dir = testkit.Dir(t)
	for range 3 {
		expect(t, billing(dir, "-fail"), 1, "the bank is down")
	}
	assert.Contains(t, expect(t, billing(dir), 75, "attempt 3 of 3"), "ERROR")
}
