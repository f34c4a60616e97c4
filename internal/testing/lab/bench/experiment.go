//go:build linux

package main

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/joblock/joblock/internal/testing/testkit"
)

// An experiment measures several subjects in turn, round after round, so that a
// drift of the machine touches all alike.
type experiment struct {
	name     string
	prepare  func() (undo func()) // optional
	subjects map[string]func() figures
	rows     []row
}

// figures are the results of one subject in one round, by metric.
type figures map[string]float64

// A row compares one metric of two subjects. Without a peer it gives the
// subject's figure alone.
type row struct {
	metric        string
	subject, peer string
	target        target
}

// A target bounds the ratio of subject to peer, or a figure without a peer.
type target struct {
	text string
	met  func(float64) bool
}

func atMost(limit float64) target {
	return target{fmt.Sprint("≤ ", limit), func(v float64) bool { return v <= limit }}
}

func timesBetter(n float64) target {
	return target{fmt.Sprint("≤ 1/", n), func(v float64) bool { return v <= 1/n }}
}

// A result is a row, measured.
type result struct {
	row
	experiment       string
	ours, theirs     float64 // medians over the rounds
	ratio, low, high float64 // the median, least and greatest of the rounds' ratios
}

func (e experiment) run() (results []result) {
	if e.prepare != nil {
		defer e.prepare()()
	}
	var names []string
	for _, r := range e.rows {
		for _, name := range []string{r.subject, r.peer} {
			if name != "" && !slices.Contains(names, name) {
				names = append(names, name)
			}
		}
	}
	measured := map[string][]figures{}
	for round := range *rounds {
		for i := range names {
			name := names[(i+round)%len(names)]
			measured[name] = append(measured[name], e.subjects[name]())
		}
	}

	for _, r := range e.rows {
		var ours, theirs, ratios []float64
		for round, f := range measured[r.subject] {
			peer := 1.0
			if r.peer != "" {
				peer = measured[r.peer][round][r.metric]
			}
			ours, theirs, ratios = append(ours, f[r.metric]), append(theirs, peer), append(ratios, f[r.metric]/peer)
		}
		results = append(results, result{r, e.name, median(ours), median(theirs), median(ratios), slices.Min(ratios), slices.Max(ratios)})
	}
	return results
}

const tableHead = "| measure | subject | figure | beside | its figure | ratio (least–greatest) | target |\n|---|---|--:|---|--:|--:|---|"

func (r result) String() string {
	theirs, ratio := "", fmt.Sprintf("(%s–%s)", digits(r.low), digits(r.high))
	if r.peer != "" {
		theirs, ratio = digits(r.theirs), digits(r.ratio)+" "+ratio
	}
	verdict := ""
	if r.target.met != nil {
		verdict = r.target.text + map[bool]string{true: ": met", false: ": **missed**"}[r.target.met(r.ratio)]
	}
	return fmt.Sprintf("| %s, %s | %s | %s | %s | %s | %s | %s |", r.experiment, r.metric, r.subject, digits(r.ours), r.peer, theirs, ratio, verdict)
}

// digits rounds to three significant digits, without an exponent.
func digits(v float64) string {
	if v == 0 {
		return "0"
	}
	return strconv.FormatFloat(v, 'f', max(0, 2-int(math.Floor(math.Log10(math.Abs(v))))), 64)
}

func quantile(values []float64, q float64) float64 {
	return slices.Sorted(slices.Values(values))[int(q*float64(len(values)-1)+0.5)]
}

func median(values []float64) float64 { return quantile(values, 0.5) }

func micros(d time.Duration) float64 { return float64(d) / float64(time.Microsecond) }

// The metrics that many experiments share.
const (
	perCall  = "µs a call"
	medianUS = "median µs"
	p99US    = "p99 µs"
)

// timed returns a subject that calls fn in a loop for a tenth of a second.
func timed(fn func()) func() figures {
	return func() figures {
		fn()
		start, calls := time.Now(), 0
		for batch := 1; time.Since(start) < 100*time.Millisecond || calls < 10; batch += batch/4 + 1 {
			for range batch {
				fn()
			}
			calls += batch
		}
		return figures{perCall: micros(time.Since(start)) / float64(calls)}
	}
}

// sampled returns the median and the 99th percentile of n samples.
func sampled(n int, sample func() time.Duration) figures {
	sample()
	values := make([]float64, n)
	for i := range values {
		values[i] = micros(sample())
	}
	return figures{medianUS: median(values), p99US: quantile(values, 0.99)}
}

// onceForEach returns a function that calls open once for each key, such as a database's URL.
func onceForEach[Key comparable, T any](open func(Key) (T, error)) func(Key) T {
	opened := map[Key]T{}
	return func(key Key) T {
		if _, ok := opened[key]; !ok {
			opened[key] = testkit.Must(open(key))
		}
		return opened[key]
	}
}
