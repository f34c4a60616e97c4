//go:build !joblock_portable

package main_test

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/joblock/joblock"
	"github.com/joblock/joblock/internal/testing/testkit"
	"github.com/joblock/joblock/locktest"
)

func TestWho(t *testing.T) {
	program := testkit.Build(t, ".")
	t.Chdir(testkit.Dir(t))
	who := func(wantCode int, args ...string) string {
		code, out := testkit.Run(t, exec.Command(program, append([]string{"who"}, args...)...))
		assert.Equal(t, wantCode, code, out)
		return out
	}
	assert.Regexp(t, `\n\. +free`, who(0, "."), "an empty directory")
	assert.Regexp(t, `^LOCK +STATE +PID +SINCE +FOR +COMMAND\nmissing +free +- +- +- +-\n$`, who(0, "missing"))
	assert.NoFileExists(t, "missing")
	assert.Regexp(t, `unknown .*\n.*/dev/null/lock: cannot tell`, who(1, "/dev/null/lock"))
	assert.Contains(t, who(64), "needs a lock file")

	before := time.Now().Truncate(time.Second)
	writer := locktest.Hold(t, "a")
	first, second := locktest.Hold(t, "b", joblock.Shared()), locktest.Hold(t, "b", joblock.Shared())
	testkit.Write(t, "c\x1b[2J", "")
	require.NoError(t, os.Mkdir("plain", 0o755))
	assert.Regexp(t, fmt.Sprintf(`COMMAND\na +exclusive +%d .*\nb +shared +%d .*\nb +shared +%d .*\n"c\\x1b\[2J" +free .*\n$`,
		writer.PID(), first.PID(), second.PID()), who(0, "./"))
	locktest.Hold(t, "plain")
	assert.Regexp(t, `\nplain +exclusive`, who(0, "."))

	require.NoError(t, os.Remove("a"))
	var locks []struct {
		Path, State string
		Removed     bool
		Holders     []struct {
			PID   int
			Since time.Time
		}
	}
	out := who(0, "a", "missing", "--json")
	require.NoError(t, json.Unmarshal([]byte(out), &locks))
	require.Len(t, locks, 2)
	require.Len(t, locks[0].Holders, 1)
	assert.True(t, locks[0].Removed)
	assert.Equal(t, writer.PID(), locks[0].Holders[0].PID)
	assert.WithinRange(t, locks[0].Holders[0].Since, before, time.Now())
	assert.Contains(t, out, `{"path":"missing","state":"free","removed":false,"holders":[]}`)
}
