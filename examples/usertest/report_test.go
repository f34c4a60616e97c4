package usertest

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/joblock/joblock/job"
	"github.com/joblock/joblock/locktest"
)

func TestSkipsWhenTheLockIsHeld(t *testing.T) {
	path := filepath.Join(t.TempDir(), "report.lock")
	locktest.Hold(t, path)
	require.Equal(t, job.Skipped, SendReport(t.Context(), path, func() { t.Error("sent twice") }).Outcome)
}

func TestRecoversFromACrashedHolder(t *testing.T) {
	path := filepath.Join(t.TempDir(), "report.lock")
	locktest.Hold(t, path).Kill()
	require.Equal(t, job.Succeeded, SendReport(t.Context(), path, func() {}).Outcome)
}
