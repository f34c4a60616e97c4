// Wrap runs any command under a lock. It takes flock(1)'s usual options, and
// adds a time limit.
//
//	wrap -xn --limit 1h /run/lock/backup.lock rsync -a /srv /backup
//	wrap -w 30 /run/lock/backup.lock -c 'pg_dump shop | gzip >shop.gz'
package main

import (
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"os/exec"

	"github.com/joblock/joblock"
	"github.com/joblock/joblock/job"
)

const usage = `usage: wrap [OPTION...] LOCKFILE COMMAND [ARGUMENT...]
       wrap [OPTION...] LOCKFILE -c SCRIPT

  -s, --shared                  take a shared lock
  -x, --exclusive               take an exclusive lock (the default)
  -n, --nonblock                give up if the lock is busy (the default is to wait)
  -w, --timeout TIME            give up after waiting this long
  -E, --conflict-exit-code N    the exit code after giving up (default 1)
  -c, --command SCRIPT          run SCRIPT with $SHELL, or /bin/sh
  -l, --limit TIME              stop the command after this long, and exit with 124
  -q, --quiet                   log only failures

TIME is in seconds, as in 2.5, or has units, as in 1h30m.
`

func main() {
	a, err := parse(os.Args[1:])
	if errors.Is(err, flag.ErrHelp) {
		fmt.Print(usage)
		return
	} else if err != nil {
		fmt.Fprintf(os.Stderr, "wrap: %v\n%s", err, usage)
		os.Exit(64)
	}

	var mode joblock.Option
	if a.shared {
		mode = joblock.Shared()
	}
	if a.quiet {
		slog.SetLogLoggerLevel(slog.LevelError)
	}
	cmd := exec.Command(a.command[0], a.command[1:]...)
	cmd.Stdin = os.Stdin
	job.Main(job.File(a.path, mode), job.Command(cmd), job.Wait(a.wait), job.Limit(a.limit), job.SkipCode(a.skipCode))
}
