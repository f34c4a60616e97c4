//go:build !linux || joblock_portable

package stamp

import (
	"time"

	"github.com/joblock/joblock/internal/sys"
)

// Set does nothing: only Linux shows a descriptor to other processes.
func Set(sys.FD, time.Time) {}

// Clear does nothing, as Set does.
func Clear(sys.FD) {}
