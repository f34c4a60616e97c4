//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/joblock/joblock"
	"github.com/joblock/joblock/internal/testing/testkit"
	"github.com/joblock/joblock/job"
	"github.com/joblock/joblock/locktest"
)

func init() {
	groups = append(groups, skipExperiments)
	// hoarder holds locks beside a path until its input ends.
	roles["hoarder"] = func(args []string) {
		defer holding(testkit.Must(strconv.Atoi(args[1])), beside(args[0]))()
		fmt.Println("held")
		testkit.Hear()
	}
}

// skipBeside measures a skip that names the holder which hold starts, while
// another process has more locks in the same directory.
func skipBeside(others int, hold func(path string) (release func())) func() figures {
	return func() figures {
		path := newPath()
		defer hold(path)()
		hoarder := start(testkit.Self("hoarder", path, strconv.Itoa(others)))
		defer hoarder.stop()
		hoarder.line()
		return timed(func() {
			var busy *job.BusyError
			r := job.Run(live, job.File(path), func(context.Context) error { return nil }, logged)
			expect(errors.As(r.Err, &busy) && busy.Holder != "", r)
		})()
	}
}

func skipExperiments() []experiment {
	e := experiment{name: "a skip that names its holder", subjects: map[string]func() figures{}}
	for _, holder := range []struct {
		name string
		hold func(path string) (release func())
		goal target
	}{
		{ours, func(path string) func() { return locktest.Hold(noTest{}, path).Release }, atMost(5)},
		{"joblock Shared", func(path string) func() { return locktest.Hold(noTest{}, path, joblock.Shared()).Release }, target{}},
		{flockCmd, func(path string) func() { return foreignHolder(path).stop }, target{}},
	} {
		crowded, alone := holder.name+" holds, beside 3,000 locks", holder.name+" holds, beside one"
		e.subjects[crowded], e.subjects[alone] = skipBeside(3000, holder.hold), skipBeside(1, holder.hold)
		e.rows = append(e.rows, row{perCall, crowded, alone, holder.goal})
	}
	return []experiment{e}
}
