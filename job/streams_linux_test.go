package job_test

import (
	"bytes"
	"io"
	"os/exec"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/joblock/joblock/internal/testing/testkit"
	"github.com/joblock/joblock/job"
)

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(data []byte) (int, error) { return f(data) }

func TestSlowWriterGetsAllTheOutput(t *testing.T) {
	t.Parallel()
	var out bytes.Buffer
	cmd := exec.Command("sh", "-c", "echo; sleep 0.05; head -c 60000 /dev/zero")
	cmd.Stdout = writerFunc(func(data []byte) (int, error) {
		if out.Len() == 0 {
			time.Sleep(1500 * time.Millisecond) // the command ends meanwhile
		}
		return out.Write(data)
	})
	run(t.Context(), job.File(testkit.Path(t)), job.Command(cmd), job.Grace(0)).is(t, job.Succeeded, 0)
	assert.Equal(t, 60001, out.Len())
}

func TestLostOutputIsAnError(t *testing.T) {
	file := job.File(testkit.Path(t))
	failing := exec.Command("echo", "text")
	failing.Stdout = writerFunc(func([]byte) (int, error) { return 0, errBoom })
	assert.ErrorIs(t, run(t.Context(), file, job.Command(failing)).is(t, job.Failed, 1).Err, errBoom)

	stuck := exec.Command("echo", "text")
	stuck.Stdout = writerFunc(func([]byte) (int, error) { <-t.Context().Done(); return 0, io.ErrClosedPipe })
	r := run(t.Context(), file, job.Command(stuck), job.Limit(500*time.Millisecond), job.Grace(0)).is(t, job.TimedOut, 124)
	assert.ErrorContains(t, r.Err, "cut short")
}

func TestOneWriterGetsBothStreamsInOrder(t *testing.T) {
	needWorkers(t)
	var out strings.Builder
	cmd := exec.Command("sh", "-c", "cat; echo 2 >&2; { sleep 0.02; echo 3; } &")
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader("1\n"), &out, &out
	run(t.Context(), job.File(testkit.Path(t)), job.Command(cmd)).is(t, job.Succeeded, 0)
	assert.Equal(t, "1\n2\n3\n", out.String())
	assert.Same(t, &out, cmd.Stdout)
}

func TestInput(t *testing.T) {
	silent, writer := io.Pipe()
	defer writer.Close()
	for _, c := range []struct {
		program string
		input   io.Reader
		want    error
	}{
		{"true", silent, nil},
		{"true", bytes.NewReader(make([]byte, 1<<20)), nil},
		{"cat", iotest.ErrReader(errBoom), errBoom},
	} {
		cmd := exec.Command(c.program)
		cmd.Stdin = c.input
		assert.ErrorIs(t, run(t.Context(), job.File(testkit.Path(t)), job.Command(cmd)).Err, c.want)
	}
}
