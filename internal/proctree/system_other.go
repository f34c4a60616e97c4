//go:build !unix

package proctree

import "os"

// InForeground reports whether an interrupt probably comes from the keyboard.
// Here it can come from nowhere else.
func InForeground() bool { return true }

// ExitCode returns a process's status.
func ExitCode(state *os.ProcessState) int { return state.ExitCode() }

// Within reports false: only on Unix does a command know the locks around it.
func Within(func() string) bool { return false }

func fatalSignal(*os.ProcessState) os.Signal { return nil }
func stdinIsTerminal() bool                  { return false }
func buffered(*os.File) []byte               { return nil }
