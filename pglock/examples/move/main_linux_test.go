package main

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/joblock/joblock/internal/testing/pgtest"
	"github.com/joblock/joblock/internal/testing/testkit"
)

func TestMove(t *testing.T) {
	pgtest.Need(t)
	server := pgtest.New()
	defer server.Remove()
	code, out := testkit.Run(t, exec.Command(testkit.Build(t, "."), server.Database()))
	require.Zero(t, code, out)

	var (
		running   string
		executors []string
		slots     = map[string]bool{}
	)
	for line := range strings.Lines(out) {
		switch words := strings.Fields(line); words[0] {
		case "start":
			require.Empty(t, running, "an overlap in\n%s", out)
			require.False(t, slots[words[2]], "a slot ran twice in\n%s", out)
			running, slots[words[2]] = words[1], true
		case "end":
			if running = ""; len(executors) > 0 {
				assert.Equal(t, executors[len(executors)-1], words[1], out)
			}
		case "handed":
			executors = append(executors, words[3])
		}
	}
	assert.Equal(t, []string{"old", "new", "old"}, executors)
	assert.GreaterOrEqual(t, len(slots), 9)
}
