package main

import (
	"bufio"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/joblock/joblock/internal/testing/testkit"
)

func TestThreeReplicasRunEachTickOnce(t *testing.T) {
	program := testkit.Build(t, ".")
	for name := range schedulers {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			output, shared, err := os.Pipe()
			require.NoError(t, err)
			defer output.Close()
			require.NoError(t, output.SetReadDeadline(time.Now().Add(testkit.Patience)))
			dir := testkit.Dir(t)
			for _, ahead := range []string{"100ms", "0", "-100ms"} {
				replica := exec.Command(program, "-dir", dir, "-scheduler", name, "-ahead", ahead)
				replica.Stdout, replica.Stderr = shared, shared
				require.NoError(t, replica.Start())
				defer func() {
					assert.NoError(t, replica.Process.Signal(syscall.SIGTERM))
					assert.NoError(t, replica.Wait())
				}()
			}
			require.NoError(t, shared.Close())

			// Each line is a tick that ran, or the record of a start. A busy machine
			// can make all three miss a tick, so the test goes on until five in a row.
			var last time.Time
			for lines, inARow, skips := bufio.NewScanner(output), 0, 0; inARow < 5 || skips < 8; {
				require.True(t, lines.Scan(), "the replicas have stopped: %v", lines.Err())
				if tick, err := time.Parse(time.RFC3339, lines.Text()); err == nil {
					require.True(t, tick.After(last), "the tick %v ran after %v", tick, last)
					if tick.Sub(last) > time.Second {
						inARow = 0
					}
					last, inARow = tick, inARow+1
				} else if strings.Contains(lines.Text(), "outcome=skipped") {
					skips++
				} else {
					require.Contains(t, lines.Text(), "outcome=succeeded")
				}
			}
		})
	}
}
