//go:build !linux || joblock_portable

package sys

import "time"

// Linux reports whether this build has record locks, the guard, the kernel
// wait and Inspect.
const Linux = false

func descriptorPath(FD) (string, bool) { return "", false }

// Revalidate does nothing: only Linux recognizes NFS.
func Revalidate(string) {}

// Stamp does nothing: only Linux shows a descriptor to other processes.
func Stamp(FD, time.Time) {}

// Unstamp does nothing, as Stamp does.
func Unstamp(FD) {}
