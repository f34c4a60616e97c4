//go:build linux

package main

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"

	"github.com/joblock/joblock/internal/testing/testkit"
	"github.com/joblock/joblock/job"
	"github.com/joblock/joblock/ledger"
)

const peakMB = "peak MB"

func init() {
	// peak says how much memory a command took. Linux counts a parent's memory for
	// its child, so the benchmark itself cannot be the parent.
	roles["peak"] = func(args []string) {
		cmd := exec.Command(args[0], args[1:]...)
		testkit.Check(cmd.Run())
		fmt.Println(cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss)
	}
	groups = append(groups, listExperiments)
}

func listExperiments() []experiment {
	program, few, many := build("cmd/joblock"), filepath.Dir(newPath()), filepath.Dir(newPath())
	list := func(dir string) func() figures {
		return func() figures {
			f := timed(command(program(), "list", "--dir", dir))()
			meter := start(testkit.Self("peak", program(), "list", "--dir", dir))
			defer meter.stop()
			var kibibytes float64
			meter.scan(&kibibytes)
			f[peakMB] = kibibytes * 1024 / 1e6
			return f
		}
	}
	return []experiment{{
		name: "joblock list with full histories",
		prepare: func() func() {
			fillLedger(few, 100)
			fillLedger(many, 1000)
			return func() { testkit.Check(os.RemoveAll(many)) }
		},
		subjects: map[string]func() figures{"100 jobs": list(few), "1,000 jobs": list(many)},
		rows:     []row{{perCall, "1,000 jobs", "100 jobs", atMost(15)}, {peakMB, "1,000 jobs", "", atMost(50)}},
	}}
}

// fillLedger makes jobs of 1,000 runs each. To run them all would take two million
// fsyncs, so it runs one and copies its files under other names of the same length.
func fillLedger(dir string, jobs int) {
	name := func(i int) string { return fmt.Sprintf("job%04d", i) }
	store := testkit.Must(ledger.Dir(dir))
	defer store.Close()
	for range 1000 {
		runs(store.Job(name(0)), job.Succeeded)()
	}
	for _, path := range testkit.Must(filepath.Glob(filepath.Join(dir, name(0)+".*"))) {
		content := testkit.Must(os.ReadFile(path))
		for i := 1; i < jobs; i++ {
			renamed := bytes.Replace(content, []byte(name(0)), []byte(name(i)), 1)
			testkit.Check(os.WriteFile(filepath.Join(dir, name(i)+filepath.Ext(path)), renamed, 0o600))
		}
	}
	expect(len(testkit.Must(store.History(live, name(jobs-1), 1000)).Runs) == 1000)
}
