//go:build !linux || joblock_portable

package wait

import (
	"context"

	"github.com/joblock/joblock/internal/sys"
)

func block(context.Context, *sys.File, sys.Kind, func()) error { return errMustPoll }
