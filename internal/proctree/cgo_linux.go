//go:build cgo

package proctree

const cgo = true
