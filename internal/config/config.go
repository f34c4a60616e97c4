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
	Timeout       time.Duration // meaningful if HasTimeout
	Perm          fs.FileMode   // meaningful if HasPerm
	AtMost        int           // meaningful if HasAtMost
	MaxWaiters    int           // meaningful if HasMaxWaiters
	HasTimeout    bool
	HasAtMost     bool
	HasMaxWaiters bool
	Priority      bool
	HasPerm       bool
	CreateDir     bool
	NoGuard       bool
}

// PathKind is the kind of lock that is taken on the path itself. Under AtMost the
// holders share that one, and each has a file beside it to itself.
func (c *Config) PathKind() sys.Kind {
	return sys.Kind{Shared: c.Shared || c.HasAtMost, Fcntl: c.Fcntl}
}

// Of returns the sum of the root package's options, passing over nil ones.
func Of[Option any](opts []Option) Config {
	if len(opts) == 0 {
		return Config{} // without the allocation
	}
	var c Config
	for _, opt := range opts {
		if setter, ok := any(opt).(interface{ Set(*Config) }); ok {
			setter.Set(&c)
		}
	}
	return c
}
