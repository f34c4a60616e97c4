// Package stamp records when a lock was taken, as the offset of one of its
// descriptors, in milliseconds since 1970. There the time lives and dies with
// the lock, nothing is written to disk, and other processes can read it in /proc.
package stamp
