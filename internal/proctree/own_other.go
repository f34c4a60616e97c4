//go:build !linux

package proctree

// Own does nothing here. On Linux it lets a program keep closer track of its command.
func Own() {}

func reapUntil(int) {}
func reap()         {}

// Only Linux tells a command's processes apart.
type (
	identity struct{}
	handling struct{} //nolint:unused // only so that process has the same fields everywhere
)
