package cli

import (
	"cmp"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"
	"unicode/utf8"
)

// Table lines up rows of cells in columns. Nothing is certain to be written, and
// no failure is reported, before Flush.
type Table struct{ *tabwriter.Writer }

// NewTable returns a table that is written to out.
func NewTable(out io.Writer) Table { return Table{tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)} }

// Row adds a row, with each cell as [Text] gives it. A row without cells is an
// empty line, after which the columns start afresh.
func (t Table) Row(cells ...any) {
	words := make([]string, len(cells))
	for i, cell := range cells {
		words[i] = Text(fmt.Sprint(cell))
	}
	_, _ = fmt.Fprintln(t, strings.Join(words, "\t"))
}

// Text keeps a user's text from breaking a table or steering the terminal, by
// quoting it if need be. It gives "-" for no text.
func Text(s string) string {
	steers := func(r rune) bool { return unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp) }
	if !utf8.ValidString(s) || strings.ContainsFunc(s, steers) {
		return strconv.Quote(s)
	}
	return cmp.Or(s, "-")
}

// Time gives t in the local zone, or "-" for the zero time.
func Time(t time.Time) string {
	if t.IsZero() {
		return "-"
	}
	return t.Local().Format(time.RFC3339)
}
