// Package inspect finds out who holds a lock, without taking it.
package inspect

import "time"

// Status is joblock.Status.
type Status struct {
	Held    bool
	Shared  bool
	Removed bool
	Holders []Holder
}

// Holder is joblock.Holder.
type Holder struct {
	PID     int
	Command string
	Since   time.Time
	Shared  bool
	Fcntl   bool
}

// Depth says how hard to look for holders.
type Depth bool

const (
	// Takers is content with the processes that took the lock, if they live.
	Takers Depth = false
	// Heirs also looks for the processes that inherited it from them.
	Heirs Depth = true
)
