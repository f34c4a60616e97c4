// Package soak has processes and goroutines fight over a lock while they are
// killed, stopped and starved and the lock file is removed. Its tests are short
// by default; make soak runs them at full size.
package soak
