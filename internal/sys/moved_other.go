//go:build !linux

package sys

// Revalidate is fscheck.Revalidate, for callers that have yet to move.
func Revalidate(string) {}
