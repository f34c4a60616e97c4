package sys

import "github.com/joblock/joblock/internal/lockpath"

// Abs is lockpath.Abs, for callers that have yet to move.
func Abs(path string) (string, error) { return lockpath.Abs(path) }

// Parent is lockpath.Parent, for callers that have yet to move.
func Parent(path string) string { return lockpath.Parent(path) }
