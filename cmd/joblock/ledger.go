package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/spf13/pflag"

	"github.com/joblock/joblock/internal/account"
	"github.com/joblock/joblock/internal/ledgercmd"
	"github.com/joblock/joblock/ledger"
)

func newOrExistingLedger(flags *pflag.FlagSet) ledgercmd.Opener { return opener(flags, ledger.Dir) }

// existingLedger creates nothing: a monitor that ran first, as another user, would
// leave a directory that the job cannot write to.
func existingLedger(flags *pflag.FlagSet) ledgercmd.Opener {
	return opener(flags, func(path string, opts ...ledger.Option) (*ledger.Store, error) {
		if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
			return nil, fmt.Errorf("there is no ledger in %q: no job has run there", path)
		}
		return ledger.Dir(path, opts...)
	})
}

// opener defines --dir, and returns a function that calls open with the directory.
func opener(flags *pflag.FlagSet, open func(string, ...ledger.Option) (*ledger.Store, error)) ledgercmd.Opener {
	dir := flags.String("dir", "", "the ledger's `directory` (default: $JOBLOCK_DIR, or the user's own)")
	return func(_ context.Context, opts ...ledger.Option) (*ledger.Store, error) {
		if flags.Changed("dir") {
			return open(*dir, opts...)
		}
		path, err := defaultDir()
		if err != nil {
			return nil, fmt.Errorf("%w; give --dir or set JOBLOCK_DIR", err)
		}
		return open(path, opts...)
	}
}

// defaultDir does not look at $HOME or $XDG_STATE_HOME. If cron and a login shell
// differed in them, each would have a ledger of its own, and both would run the job.
func defaultDir() (string, error) {
	if dir := os.Getenv("JOBLOCK_DIR"); dir != "" {
		return dir, nil
	}
	if os.Geteuid() == 0 {
		return "/var/lib/joblock", nil
	}
	user, err := account.Current()
	if err != nil {
		return "", err
	}
	// A home that does not exist, such as /nonexistent, is not ours to create.
	if _, err := os.Stat(user.Home); err != nil {
		return "", fmt.Errorf("the home of %s: %w", user.Name, err)
	}
	return filepath.Join(user.Home, ".local", "state", "joblock"), nil
}
