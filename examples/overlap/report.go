package main

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
)

// event is a line that a copy printed.
type event struct {
	who  int
	what string // START, END or SKIP
	when int64  // Unix nanoseconds
}

// report prints the events in order, a timeline, and the counts. An overlap is
// a start while another copy is running.
func report(policy string, events []event) {
	const width = 40
	slices.SortStableFunc(events, func(a, b event) int { return cmp.Compare(a.when, b.when) })
	first, span := events[0].when, max(events[len(events)-1].when-events[0].when, 1)
	rows := make([][]byte, *copies)
	var running, runs, skips, overlaps int

	fmt.Println("policy:", policy)
	for _, e := range events {
		fmt.Printf("  %5d ms  copy %d  %s\n", (e.when-first)/1e6, e.who, e.what)
		row := &rows[e.who-1]
		fill := func(c byte, upTo int64) {
			*row = append(*row, bytes.Repeat([]byte{c}, max(int(upTo)-len(*row), 0))...)
		}
		column := (e.when - first) * width / span
		switch e.what {
		case "START":
			fill('.', column)
			runs++
			if running++; running > 1 {
				overlaps++
			}
		case "END":
			fill('#', max(column, int64(len(*row)+1)))
			running--
		case "SKIP":
			*row = []byte("skipped")
			skips++
		}
	}
	for i, row := range rows {
		fmt.Printf("  copy %-3d |%-*s|\n", i+1, width, row)
	}
	fmt.Printf("  runs: %d, skips: %d, overlaps: %d\n\n", runs, skips, overlaps)
}
