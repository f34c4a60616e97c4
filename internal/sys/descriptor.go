package sys

// DescriptorPath returns a path that leads to fd's file whatever has become of its
// name, on a system that has one.
func DescriptorPath(fd FD) (string, bool) { return descriptorPath(fd) }
