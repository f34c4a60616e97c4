// Package config holds the values of the root package's options, so that job
// and locktest can read them without their being public.
package config

import (
	"io/fs"
	"time"

	"github.com/joblock/joblock/internal/sys"
)

// Config is the sum of one call's options.
type Config struct {
	sys.Kind
	Timeout    time.Duration // meaningful if HasTimeout
	Perm       fs.FileMode   // meaningful if HasPerm
	HasTimeout bool
	HasPerm    bool
	CreateDir  bool
	NoGuard    bool
	Stamp      bool // record the time of acquisition even with NoGuard, for job.Overdue
}

// Apply sets opts on c in order, passing over nil ones.
func Apply[O ~func(*Config)](c *Config, opts []O) {
	for _, opt := range opts {
		if opt != nil {
			opt(c)
		}
	}
}
