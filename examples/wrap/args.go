package main

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/joblock/joblock/job"
)

type arguments struct {
	shared, nonblock, quiet bool
	wait, limit             time.Duration
	skipCode                int
	path                    string
	command                 []string
}

// letters maps long options to short ones.
var letters = map[string]string{
	"shared": "s", "exclusive": "x", "nonblock": "n", "nonblocking": "n", "nb": "n", "timeout": "w", "wait": "w",
	"conflict-exit-code": "E", "command": "c", "limit": "l", "quiet": "q", "help": "h",
}

// parse reads a command line as flock(1) does. The flag package cannot: it
// knows no groups such as -xn or -w5.
func parse(args []string) (a arguments, err error) {
	a = arguments{wait: job.Forever, skipCode: 1}
	if args, err = a.options(args); err != nil {
		return a, err
	}
	if len(args) == 0 {
		return a, errors.New("no lock file")
	}
	a.path = args[0]
	if args, err = a.options(args[1:]); err != nil {
		return a, err
	}
	switch {
	case a.command != nil && len(args) > 0:
		return a, errors.New("-c takes one argument; put the script in quotes")
	case a.command == nil && len(args) == 0:
		return a, errors.New("no command")
	case a.command == nil:
		a.command = args
	}
	if a.nonblock {
		a.wait = 0
	}
	return a, nil
}

// options reads the options at the start of args, and returns the rest.
func (a *arguments) options(args []string) ([]string, error) {
	for len(args) > 0 && len(args[0]) > 1 && args[0][0] == '-' {
		group := args[0][1:]
		if args = args[1:]; group == "-" {
			break
		}
		if group[0] == '-' {
			name, value, _ := strings.Cut(group[1:], "=")
			if letters[name] == "" {
				return nil, fmt.Errorf("unknown option --%s", name)
			}
			group = letters[name] + value
		}
		for group != "" {
			letter, value := group[0], ""
			if group = group[1:]; strings.IndexByte("wEcl", letter) >= 0 {
				if value, group = group, ""; value == "" && len(args) == 0 {
					return nil, fmt.Errorf("-%c needs a value", letter)
				} else if value == "" {
					value, args = args[0], args[1:]
				}
			}
			if err := a.set(letter, value); err != nil {
				return nil, fmt.Errorf("-%c: %w", letter, err)
			}
		}
	}
	return args, nil
}

func (a *arguments) set(letter byte, value string) (err error) {
	switch letter {
	case 's', 'x', 'e':
		a.shared = letter == 's'
	case 'n':
		a.nonblock = true
	case 'q':
		a.quiet = true
	case 'w':
		a.wait, err = parseTime(value)
	case 'l':
		a.limit, err = parseTime(value)
	case 'E':
		code, err := strconv.ParseUint(strings.TrimSpace(value), 10, 8)
		if a.skipCode = int(code); err != nil {
			return fmt.Errorf("%q is not an exit code from 0 to 255", value)
		}
	case 'c':
		a.command = []string{cmp.Or(os.Getenv("SHELL"), "/bin/sh"), "-c", value}
	case 'h':
		return flag.ErrHelp
	default:
		return errors.New("unknown option")
	}
	return err
}

func parseTime(text string) (time.Duration, error) {
	spelled := strings.TrimSpace(text)
	if _, err := strconv.ParseFloat(spelled, 64); err == nil {
		spelled += "s"
	}
	d, err := time.ParseDuration(spelled)
	if err != nil || d < 0 {
		return 0, fmt.Errorf("%q is not a time such as 2.5 or 1h30m", text)
	}
	return d, nil
}
