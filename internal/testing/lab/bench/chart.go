//go:build linux

package main

import (
	"fmt"
	"html"
	"math"
	"slices"
	"strings"
)

// chart draws, on a log scale, each ratio.
func chart(results []result) []byte {
	results = slices.DeleteFunc(slices.Clone(results), func(r result) bool { return r.peer == "" })
	const (
		width, left, top, step = 860, 440, 50, 20
		lowest, decade         = -3, 85 // the axis starts at 10^lowest
	)
	x := func(ratio float64) float64 { return left + (max(math.Log10(ratio), lowest)-lowest)*decade }
	bottom := top + step*len(results)

	var svg strings.Builder
	draw := func(format string, args ...any) { fmt.Fprintf(&svg, format+"\n", args...) }
	draw(`<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %d %d" font-family="sans-serif" font-size="12">`, width, bottom+30)
	draw(`<rect width="100%%" height="100%%" fill="white"/>`)
	draw(`<text x="10" y="22" font-size="14">joblock's time over the other's, so less is better. A dot is the median and a line the range.</text>`)
	for power := lowest; power <= 1; power++ {
		ratio := math.Pow10(power)
		draw(`<path d="M%.0f %dV%d" stroke="%s"/>`, x(ratio), top-14, bottom-6, map[bool]string{true: "#444", false: "#ddd"}[power == 0])
		draw(`<text x="%.0f" y="%d" text-anchor="middle">%g</text>`, x(ratio), bottom+10, ratio)
	}
	for i, r := range results {
		y, colour := top+step*i, map[bool]string{true: "#1769aa", false: "#b45309"}[r.ratio <= 1]
		draw(`<text x="%d" y="%d" text-anchor="end">%s</text>`, left-12, y+4, html.EscapeString(r.subject+" / "+r.peer))
		draw(`<path d="M%.1f %dH%.1f" stroke="%s" stroke-width="2"/><circle cx="%.1f" cy="%[2]d" r="4" fill="%[4]s"/>`, x(r.low), y, x(r.high), colour, x(r.ratio))
		draw(`<text x="%.0f" y="%d">%s</text>`, x(r.high)+8, y+4, digits(r.ratio))
	}
	draw(`</svg>`)
	return []byte(svg.String())
}
