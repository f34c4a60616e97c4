//go:build !(darwin || dragonfly || freebsd || illumos || linux || netbsd || openbsd)

package joblock

import (
	"errors"
	"fmt"
	"os/exec"
)

func (*Lock) inherit(*exec.Cmd) error {
	return fmt.Errorf("a lock cannot pass to a child on this system: %w", errors.ErrUnsupported)
}
