package ledgercmd

import (
	"encoding/json"
	"os"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/text/width"

	"github.com/joblock/joblock/internal/cli"
)

// show prints a command's result: as JSON, or as the page that describe writes.
func show[T any](in invocation, result T, describe func(*page, T)) error {
	if in.JSON {
		return json.NewEncoder(os.Stdout).Encode(result)
	}
	var p page
	describe(&p, result)
	_, err := os.Stdout.WriteString(p.String())
	return err
}

const pageWidth = 80

// page is text for a terminal of 80 columns. It cuts nothing off, and whatever it is
// given stays text.
type page struct{ strings.Builder }

// paragraph begins one, with an empty line unless it is the first.
func (p *page) paragraph() {
	if p.Len() > 0 {
		p.WriteByte('\n')
	}
}

// wrap writes text after a prefix, and what does not fit under it.
func (p *page) wrap(prefix, text string) {
	indent := strings.Repeat(" ", widthOf(prefix))
	for text = plain(text); ; prefix = indent {
		line := fitting(text, pageWidth-len(indent))
		p.WriteString(strings.TrimRight(prefix+line, " ") + "\n")
		if text = strings.TrimPrefix(text[len(line):], " "); text == "" {
			return
		}
	}
}

// fitting returns the start of text that fits in so many columns, at best whole words.
func fitting(text string, columns int) string {
	for i, r := range text {
		if columns -= widthOf(string(r)); columns < 0 {
			if space := strings.LastIndexByte(text[:i+1], ' '); space > i/2 {
				return text[:space]
			}
			return text[:i]
		}
	}
	return text
}

// fact writes a label and its value, unless that is empty.
func (p *page) fact(label, value string) {
	const labelWidth = len("last success:  ")
	if value != "" {
		p.wrap(label+":"+strings.Repeat(" ", labelWidth-len(label)-1), value)
	}
}

// A row is a line of a table, and the notes that stand under it.
type row struct{ cells, notes []string }

// table writes rows in columns, and leaves out those that are empty in every row. After
// a cell that is too wide for its column, the row goes on in the next line.
func (p *page) table(headings []string, rows []row) {
	if len(rows) == 0 {
		return
	}
	p.paragraph()
	widths := columnWidths(headings, rows)
	for _, r := range slices.Concat([]row{{cells: headings}}, rows) {
		line, column := "", 0
		for i, cell := range r.cells {
			if widths[i] == 0 {
				continue
			}
			if cell = cli.Text(cell); line != "" && (widthOf(line)+1 > column || column+widthOf(cell) > pageWidth) {
				p.wrap("", line)
				line = ""
			}
			line += strings.Repeat(" ", max(0, min(column, pageWidth-widthOf(cell))-widthOf(line))) + cell
			column += widths[i] + 2
		}
		p.wrap("", line)
		for _, note := range r.notes {
			p.wrap("    ", note)
		}
	}
}

func columnWidths(headings []string, rows []row) []int {
	widths, total := make([]int, len(headings)), -2
	for i, heading := range headings {
		for _, r := range rows {
			if r.cells[i] != "" {
				widths[i] = max(widths[i], len(heading), widthOf(cli.Text(r.cells[i])))
			}
		}
		if widths[i] > 0 {
			total += widths[i] + 2
		}
	}
	for ; total > pageWidth; total-- {
		widths[slices.Index(widths, slices.Max(widths))]--
	}
	return widths
}

// plain is cli.Text, except that the empty text stays empty.
func plain(text string) string {
	if text == "" {
		return ""
	}
	return cli.Text(text)
}

// widthOf returns the columns that text takes in a terminal.
func widthOf(text string) (columns int) {
	for _, r := range text {
		if r < unicode.MaxASCII {
			columns++
		} else if kind := width.LookupRune(r).Kind(); kind == width.EastAsianWide || kind == width.EastAsianFullwidth {
			columns += 2
		} else if !unicode.Is(unicode.Mn, r) {
			columns++
		}
	}
	return columns
}
