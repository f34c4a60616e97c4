//go:build linux

// Bench times every interface beside its peers, and prints one table of ratios.
// docs/performance.md describes the method.
package main

import (
	"flag"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"regexp"
	"runtime/pprof"

	"github.com/joblock/joblock/internal/testing/testkit"
)

var (
	rounds  = flag.Int("rounds", 7, "how many times to measure each subject")
	only    = flag.String("only", "", "run only the experiments whose name matches this `regexp`")
	picture = flag.String("chart", "", "print the headline rows again, and draw them in this SVG `file`")
	profile = flag.String("cpuprofile", "", "write a CPU profile of this process to `file`")
)

// groups make the experiments. Each file adds its own when it is initialized.
var groups []func() []experiment

// roles are the second processes.
var roles = testkit.Roles{}

// scratch is the directory for all files of this run.
var scratch string

func main() {
	testkit.Play(roles)
	flag.Parse()
	filter, err := regexp.Compile(*only)
	if err != nil || *rounds < 1 {
		log.Fatal("-only must be a regular expression, and -rounds at least 1")
	}
	if *profile != "" {
		testkit.Check(pprof.StartCPUProfile(testkit.Must(os.Create(*profile))))
		defer pprof.StopCPUProfile()
	}
	scratch = testkit.Must(os.MkdirTemp("", "bench"))
	defer os.RemoveAll(scratch)

	fmt.Println(tableHead)
	var results []result
	var experiments []experiment
	for _, group := range groups {
		experiments = append(experiments, group()...)
	}
	for _, e := range experiments {
		if filter.MatchString(e.name) {
			for _, r := range e.run() {
				fmt.Println(r)
				results = append(results, r)
			}
		}
	}
	if *picture != "" {
		chosen := headlineResults(results)
		fmt.Print("\n", headlineTable(chosen))
		testkit.Check(os.WriteFile(*picture, chart(chosen), 0o644))
	}
}

// newPath returns the path of a lock file in a directory of its own.
func newPath() string {
	return filepath.Join(testkit.Must(os.MkdirTemp(scratch, "")), "job.lock")
}
