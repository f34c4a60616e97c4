//go:build !linux

package proctree

// Only Linux tells a command's processes apart.
type (
	identity struct{}
	handling struct{} //nolint:unused // only so that process has the same fields everywhere
)
