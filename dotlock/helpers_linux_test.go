package dotlock_test

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/joblock/joblock/dotlock"
	"github.com/joblock/joblock/internal/testing/testkit"
	"github.com/joblock/joblock/job"
)

var kinds = map[string]func(string, ...dotlock.Option) job.Locker{"file": dotlock.File, "dir": dotlock.Dir}

func TestMain(m *testing.M) {
	slog.SetDefault(slog.New(slog.DiscardHandler))
	testkit.Play(testkit.Roles{
		"hold": hold,
		"hold-privately": func(args []string) {
			unix.Umask(0o077)
			hold(args)
		},
		// try makes one run, with a TTL of a minute.
		"try": func(args []string) {
			r := job.Run(context.Background(), kinds[args[0]](args[1], dotlock.TTL(time.Minute)), nothing)
			fmt.Println(r.Outcome, r.Err)
		},
		// race tries the lock on one line of input, and lets go on the next.
		"race": func(args []string) {
			for testkit.Hear() != "" {
				r := job.Run(context.Background(), kinds[args[0]](args[1], dotlock.TTL(time.Minute)), func(context.Context) error {
					fmt.Println("won")
					testkit.Hear()
					return nil
				})
				if r.Outcome != job.Succeeded {
					fmt.Println(r.Outcome)
					testkit.Hear()
				}
				fmt.Println("done")
			}
		},
	})
	m.Run()
}

func hold(args []string) {
	cmd := exec.Command("sh", "-c", "echo held; read _; exit 0")
	cmd.Stdin = os.Stdin
	job.Main(kinds[args[0]](args[1]), job.Command(cmd))
}

func eachKind(t *testing.T, test func(t *testing.T, kind, path string)) {
	for kind := range kinds {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			test(t, kind, testkit.Path(t))
		})
	}
}

func nothing(context.Context) error { return nil }

// outcome requires that running an empty job under l ends as wanted.
func outcome(t *testing.T, want job.Outcome, l job.Locker, opts ...job.Option) error {
	t.Helper()
	r := job.Run(t.Context(), l, nothing, opts...)
	require.Equal(t, want.String(), r.Outcome.String(), "%v", r.Err)
	require.NoError(t, r.ReleaseErr)
	return r.Err
}

// foreign makes a lock as a script would.
func foreign(t *testing.T, kind, path string, age time.Duration) {
	t.Helper()
	if kind == "dir" {
		require.NoError(t, os.Mkdir(path, 0o755))
	} else {
		testkit.Write(t, path, "0")
	}
	backdate(t, path, age)
}

func backdate(t *testing.T, path string, age time.Duration) {
	t.Helper()
	require.NoError(t, os.Chtimes(path, time.Time{}, time.Now().Add(-age)))
}

func nothingLeft(t *testing.T, path string) {
	t.Helper()
	assert.Empty(t, testkit.Must(os.ReadDir(filepath.Dir(path))))
}
