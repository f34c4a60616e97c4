// Package proc reads what Linux's /proc says of locks, mounts and processes.
// It is empty on other systems.
package proc
