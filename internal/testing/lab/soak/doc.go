// Package soak has processes and goroutines fight over a lock while they are
// killed, stopped and starved and the lock file, its directories and a symlink
// above them are removed and replaced. Its tests are short
// by default; make soak runs them at full size.
package soak
