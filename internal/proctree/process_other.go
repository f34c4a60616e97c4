//go:build !linux

package proctree

// Only Linux tells a command's processes apart.
type (
	identity struct{}
	handling struct{}
)
