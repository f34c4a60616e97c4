// Package usertest is a job as a user might write it. Its test shows locktest.
package usertest

import (
	"context"

	"github.com/joblock/joblock/job"
)

// SendReport calls send, unless another run holds the lock at path.
func SendReport(ctx context.Context, path string, send func()) job.Result {
	return job.Run(ctx, job.File(path), func(context.Context) error {
		send()
		return nil
	})
}
