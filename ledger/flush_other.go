//go:build !linux

package ledger

import "os"

func flushData(f *os.File) error { return f.Sync() }
