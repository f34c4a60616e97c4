//go:build !linux || joblock_portable

package sys

// Linux reports whether this build has record locks, the guard, the kernel
// wait and Inspect.
const Linux = false

// DescriptorPath reports that this system has no path for a descriptor.
func DescriptorPath(FD) (string, bool) { return "", false }
