//go:build !amd64 && !arm64

package testkit

var interceptable map[uint32]string
