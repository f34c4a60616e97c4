package pgtest

import (
	"sync"
	"testing"

	"github.com/joblock/joblock/internal/testing/testkit"
)

// Need skips the test if PostgreSQL is missing, or fails it in CI.
func Need(t testing.TB) {
	t.Helper()
	if _, err := Find(); err != nil {
		testkit.Lacking(t, err.Error())
	}
}

var (
	shared     *Server
	makeShared sync.Once
)

// Shared returns the server that a package's tests have in common.
func Shared(t testing.TB) *Server {
	t.Helper()
	Need(t)
	makeShared.Do(func() { shared = New("max_connections = 200") })
	return shared
}

// RemoveShared is for the end of TestMain.
func RemoveShared() {
	if shared != nil {
		shared.Remove()
	}
}
