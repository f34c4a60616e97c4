package ledgertest_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/joblock/joblock/job"
	"github.com/joblock/joblock/ledger/ledgertest"
)

func ExampleStore_Lose() {
	export := func(ctx context.Context) error { // the code under test
		<-ctx.Done()
		return ctx.Err()
	}
	_ = func(t *testing.T) { // a test function
		synctest.Test(t, func(t *testing.T) {
			store := ledgertest.New(t)
			time.AfterFunc(time.Minute, func() { store.Lose("export") })
			if result := job.Run(t.Context(), store.Job("export"), export); result.Ran > 2*time.Minute {
				t.Errorf("the export went on for %v without its lock", result.Ran)
			}
		})
	}
}
