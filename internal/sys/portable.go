//go:build !linux || joblock_portable

package sys

// Linux reports whether this build has record locks, the guard, the kernel
// wait and Inspect.
const Linux = false

func descriptorPath(FD) (string, bool) { return "", false }
