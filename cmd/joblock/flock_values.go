package main

import (
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/joblock/joblock/job"
)

// seconds is a time that is written as flock(1) takes it, or with units.
type seconds time.Duration

func (s *seconds) Set(text string) error {
	text = strings.TrimSpace(text)
	d, err := time.ParseDuration(text)
	if n, notNumber := strconv.ParseFloat(text, 64); notNumber == nil && n >= 0 {
		if d, err = job.Forever, nil; n < job.Forever.Seconds() {
			d = time.Duration(n * float64(time.Second))
		}
	}
	if *s = seconds(d); err != nil || d < 0 {
		return errors.New("not a time")
	}
	return nil
}

func (s *seconds) String() string {
	if *s == 0 {
		return ""
	}
	return time.Duration(*s).String()
}

func (*seconds) Type() string { return "time, such as 2.5 or 1h30m" }

// countFunc is called with an option's number. The library checks its range.
type countFunc func(int)

func (f countFunc) Set(text string) error {
	n, err := strconv.Atoi(strings.TrimSpace(text))
	f(n)
	return err
}

func (countFunc) String() string { return "" }

func (countFunc) Type() string { return "number" }

// exitCode is a number from 0 to 255.
type exitCode uint8

func (c *exitCode) Set(text string) error {
	n, err := strconv.ParseUint(strings.TrimPrefix(strings.TrimSpace(text), "+"), 10, 8)
	*c = exitCode(n)
	return err
}

func (c *exitCode) String() string { return strconv.Itoa(int(*c)) }

func (*exitCode) Type() string { return "exit code, from 0 to 255" }
