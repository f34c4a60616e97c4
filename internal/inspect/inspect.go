// Package inspect finds out who holds a lock, without taking it.
package inspect

import (
	"fmt"
	"strings"
	"time"

	"github.com/joblock/joblock/internal/sys"
)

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

// Oldest describes the oldest holder that keeps a lock of the given kind from
// being taken. Its results are zero if it cannot see one.
func Oldest(path string, kind sys.Kind) (holder string, since time.Time) {
	const longestCommand = 200
	status, _ := Path(path, Takers)
	for _, h := range status.Holders {
		if h.Fcntl != kind.Fcntl || (h.Shared && kind.Shared) {
			continue
		}
		if len(h.Command) > longestCommand {
			h.Command = strings.ToValidUTF8(h.Command[:longestCommand], "") + "…"
		}
		return fmt.Sprintf("pid %d (%s)", h.PID, h.Command), h.Since
	}
	return "", time.Time{}
}
