// Package fscheck knows what file systems do to locks: where a lock would
// exclude nobody, and where a cache hides that a file was replaced.
package fscheck

import "github.com/joblock/joblock/internal/sys"

// StatAfresh is sys.Stat past an NFS client's caches.
func StatAfresh(path string) (sys.Info, error) {
	Revalidate(path)
	return sys.StatByOpening(path)
}
