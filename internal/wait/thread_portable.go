//go:build !linux || joblock_portable

package wait

import (
	"context"
	"errors"

	"github.com/joblock/joblock/internal/sys"
)

// A Thread is permission to sleep in the kernel, which only Linux gives.
type Thread struct{}

// NewThread reports false: here a sleep in the kernel could not be cancelled.
func NewThread(context.Context, *sys.File) (Thread, bool) { return Thread{}, false }

// Lock is never called.
func (Thread) Lock(context.Context, *sys.File, sys.Kind) error { return errors.ErrUnsupported }
