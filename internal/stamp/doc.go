// Package stamp records when a lock was taken, as the offset of one of its
// descriptors. There the time lives and dies with the lock, nothing is written to
// disk, and other processes can read it in /proc.
//
// The offset is in milliseconds since 1970. Where offsets have only 32 bits, as
// on vfat and for a 32-bit program's directories on ext4, it is in seconds since
// 2020. Other releases read both, so they are a stored format.
package stamp
