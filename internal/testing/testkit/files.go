package testkit

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"
)

// Dir returns a new directory that other users can enter. It stands in for
// t.TempDir, whose clean-up fails under Wine.
func Dir(t testing.TB) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "joblock")
	require.NoError(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	require.NoError(t, os.Chmod(dir, 0o755))
	return dir
}

// Path returns the path of a lock file that does not exist yet.
func Path(t testing.TB) string {
	t.Helper()
	return filepath.Join(Dir(t), "job.lock")
}

// Write makes a file.
func Write(t testing.TB, path, content string) {
	t.Helper()
	require.NoError(t, os.WriteFile(path, []byte(content), 0o644))
}

// Read returns a file's content.
func Read(t testing.TB, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(content)
}

// Alone is a witness of exclusion that owes nothing to locks: it keeps a file
// at path for a moment, and reports false if someone else had one there.
func Alone(path string) bool {
	f, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o644)
	if errors.Is(err, fs.ErrExist) {
		return false
	}
	Check(err)
	runtime.Gosched()
	Check(errors.Join(f.Close(), os.Remove(path)))
	return true
}
