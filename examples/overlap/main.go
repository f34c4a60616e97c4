// Overlap starts copies of a job at the same moment, with no lock, with skip and
// with wait, and shows what they did.
//
//	go run ./examples/overlap
//	go run ./examples/overlap -copies 8 -policy skip
package main

import (
	"bufio"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"
)

var (
	copies = flag.Int("copies", 2, "how many copies to start, from 1 to 100")
	policy = flag.String("policy", "", "show only this policy: none, skip or wait")
	work   = flag.Duration("work", 300*time.Millisecond, "how long a run takes")
	asCopy = flag.String("as-copy", "", "be one copy, with this lock file")
)

func main() {
	log.SetFlags(0)
	flag.Parse()
	policies := []string{"none", "skip", "wait"}
	if slices.Contains(policies, *policy) {
		policies = []string{*policy}
	} else if *policy != "" {
		log.Fatalf("-policy is %q; it must be none, skip or wait", *policy)
	}
	if *copies < 1 || *copies > 100 || *work <= 0 {
		log.Fatal("-copies must be from 1 to 100, and -work more than zero")
	}

	if *asCopy != "" {
		if err := runCopy(*policy, *asCopy); err != nil {
			log.Fatal(err)
		}
		return
	}
	for _, policy := range policies {
		events, err := race(policy)
		if err != nil {
			log.Fatal(err)
		}
		report(policy, events)
	}
}

// race starts the copies, lets them go together, and returns what they report.
func race(policy string) ([]event, error) {
	dir, err := os.MkdirTemp("", "overlap")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	signal, goAhead, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer signal.Close()
	defer goAhead.Close()

	cmds := make([]*exec.Cmd, *copies)
	outputs := make([]*bufio.Reader, *copies)
	for i := range cmds {
		cmds[i] = exec.Command(self, "-as-copy", filepath.Join(dir, "job.lock"), "-policy", policy, "-work", work.String())
		cmds[i].Stdin, cmds[i].Stderr = signal, os.Stderr
		var out io.Reader
		if out, err = cmds[i].StdoutPipe(); err != nil {
			return nil, err
		}
		if err := cmds[i].Start(); err != nil {
			return nil, err
		}
		outputs[i] = bufio.NewReader(out)
		if _, err := outputs[i].ReadString('\n'); err != nil {
			return nil, fmt.Errorf("copy %d did not get ready: %w", i+1, err)
		}
	}
	_ = goAhead.Close()

	var events []event
	for i, cmd := range cmds {
		for e := (event{who: i + 1}); ; events = append(events, e) {
			if _, err := fmt.Fscanln(outputs[i], &e.what, &e.when); err != nil {
				break
			}
		}
		if err := cmd.Wait(); err != nil {
			return nil, fmt.Errorf("copy %d: %w", i+1, err)
		}
	}
	return events, nil
}
