//go:build !unix

package testkit

import "os/exec"

func ownGroup(*exec.Cmd) (kill func()) { return func() {} }
