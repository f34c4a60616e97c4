// Pglock runs commands under a lock in PostgreSQL, and shows and moves the jobs
// that use such locks. Run pglock --help for its usage.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"
	_ "time/tzdata" // for CRON_TZ in an image without zone files

	"github.com/spf13/pflag"

	"github.com/joblock/joblock/pglock"
)

const usage = `usage: pglock COMMAND [OPTION...] [ARGUMENT...]

  list                     every job, with its executor, state and last result
  status JOB               a job's gate, live run, last runs and hosts
  history JOB              its runs, and who froze, assigned or resolved it
  freeze JOB               let no host start it
  drain JOB                wait until it is not running
  assign JOB HOST          let only HOST start it; with --any, every host
  handover JOB HOST        freeze, drain and assign; also the way to roll back
  resolve JOB done|retry   decide on a run whose outcome is unknown
  run JOB [--] COMMAND...  run a command as that job

The connection comes from --dsn and the usual PG* variables. A command's --help
lists its options. The exit code is 0, 1 after a failure, or 64 for bad usage;
that of run is the job's.
`

// usageError is a mistake on the command line. It never quotes an argument,
// which may be a connection string in the wrong place.
type usageError string

func (e usageError) Error() string { return string(e) }

// invocation is a command line.
type invocation struct {
	*pflag.FlagSet
	dsn, host string
	json      bool
	timeout   time.Duration
	limit     int
	anyHost   bool
}

func main() {
	err := dispatch(os.Args[1:])
	var mistake usageError
	switch {
	case err == nil, errors.Is(err, pflag.ErrHelp):
	case errors.As(err, &mistake):
		fmt.Fprintf(os.Stderr, "pglock: %v; see pglock --help\n", err)
		os.Exit(64)
	default:
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func dispatch(args []string) error {
	in := &invocation{FlagSet: pflag.NewFlagSet("pglock", pflag.ContinueOnError)}
	in.SortFlags = false
	in.Usage = func() { fmt.Printf("%s\nOptions:\n%s", usage, in.FlagUsages()) }
	in.StringVarP(&in.dsn, "dsn", "d", "", "connection `string`; keep the password in PGPASSFILE, since ps shows this")
	in.StringVar(&in.host, "as", "", "this `host`'s name (default: its host name)")
	in.BoolVar(&in.json, "json", false, "print JSON")
	args, err := in.upToArgument(args)
	if err != nil {
		return err
	} else if len(args) == 0 {
		return usageError("no command")
	}

	name, args := args[0], args[1:]
	switch name {
	case "help":
		in.Usage()
		return nil
	case "run":
		return in.run(args)
	case "history":
		in.IntVarP(&in.limit, "limit", "n", 20, "how many runs and steps to show")
	case "assign":
		in.BoolVar(&in.anyHost, "any", false, "let every host start the job")
	case "drain", "handover":
		in.DurationVar(&in.timeout, "timeout", 0, "give up after this long (default: never)")
	}
	op, ok := operations[name]
	if !ok {
		return usageError("unknown command")
	}
	in.SetInterspersed(true)
	if err := in.parse(args); err != nil {
		return err
	}
	if in.anyHost {
		op.arguments = 1
	}
	if in.NArg() != op.arguments {
		return usageError(fmt.Sprintf("%s takes %d arguments, not %d", name, op.arguments, in.NArg()))
	}
	return in.operate(op)
}

// upToArgument reads options, and returns the first argument and all after it.
func (in *invocation) upToArgument(args []string) ([]string, error) {
	in.SetInterspersed(false)
	if len(args) == 0 {
		return nil, nil
	}
	err := in.parse(args)
	return in.Args(), err
}

func (in *invocation) parse(args []string) error {
	err := in.Parse(args)
	var (
		unknown *pflag.NotExistError
		invalid *pflag.InvalidValueError
		missing *pflag.ValueRequiredError
	)
	switch {
	case err == nil, errors.Is(err, pflag.ErrHelp):
		return err
	case errors.As(err, &unknown):
		return usageError(fmt.Sprintf("unknown option %.20q", unknown.GetSpecifiedName()))
	case errors.As(err, &invalid):
		return usageError(fmt.Sprintf("--%s needs a valid %s", invalid.GetFlag().Name, invalid.GetFlag().Value.Type()))
	case errors.As(err, &missing):
		return usageError(fmt.Sprintf("--%s needs a value", missing.GetFlag().Name))
	}
	return usageError("malformed option")
}

func (in *invocation) open(ctx context.Context, opts ...pglock.Option) (*pglock.Store, error) {
	if in.Changed("as") {
		opts = append(opts, pglock.Host(in.host))
	}
	return pglock.Open(ctx, in.dsn, opts...)
}

func (in *invocation) operate(op operation) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if in.timeout != 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, in.timeout)
		defer cancel()
	}
	store, err := in.open(ctx)
	if err != nil {
		return err
	}
	defer store.Close()

	result, err := op.do(ctx, store, in)
	if err != nil {
		return err
	}
	if in.json {
		return json.NewEncoder(os.Stdout).Encode(result)
	}
	return show(os.Stdout, result)
}
