package dirstore

import (
	"bytes"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"slices"
	"strconv"

	"github.com/joblock/joblock/ledger/driver"
)

// recordFile is an open record of a job under Dir. It is a stored format, which
// docs/formats.md describes: a header, a line for each change, and filler.
//
// Lines are only ever added, over the filler. The last one has the job's whole
// record, so a start reads just the end of the file, however long the history is.
type recordFile struct {
	file *os.File
	info fs.FileInfo // to tell whether it is still the one at its path
	name string      // the job's
	size int64

	body int64 // where the first line begins
	end  int64 // where the last whole line ends

	tail []byte // the last lines, up to end, with their checksums checked
	torn bool   // part of a line follows end

	// What has been decoded, or nil.
	latest json.RawMessage // the job's record
	whole  *past
}

const (
	recordMagic   = "joblock-record "
	recordVersion = "1"

	// The header gives a length up to which the file is known to be on disk. A
	// crash can tear only what comes after it, so a shorter file is damaged.
	flushedAt     = len(recordMagic + recordVersion + " ")
	flushedDigits = 12

	// filler keeps room for the end of a live run, in case the disk fills up. No
	// line contains it, as JSON writes a tab as \t.
	filler    = "\t"
	blockSize = 4096

	longestHeader = blockSize // enough for a name of 512 control characters
	firstTail     = 3 * blockSize
)

type damagedError struct{ path, why string }

func (e *damagedError) Error() string {
	return fmt.Sprintf("the record %s is damaged: %s; restore it, or move it away to start the job afresh", e.path, e.why)
}

func (r *recordFile) damaged(why string) error { return &damagedError{r.file.Name(), why} }

func (r *recordFile) read(from, to int64) ([]byte, error) {
	text := make([]byte, to-from)
	_, err := r.file.ReadAt(text, from)
	return text, err
}

// readBack returns up to length bytes before end, from the start of a line on.
func (r *recordFile) readBack(end, length int64) ([]byte, error) {
	from := max(r.body, end-length)
	text, err := r.read(from, end)
	if from > r.body {
		_, text, _ = bytes.Cut(text, []byte("\n"))
	}
	return text, err
}

// scan reads the header and finds the last whole line.
func (r *recordFile) scan() error {
	flushed, err := r.readHeader()
	if err != nil {
		return err
	}
	for length := int64(firstTail); len(r.tail) == 0; length *= 4 {
		text, err := r.readBack(r.size, length)
		if err != nil {
			return err
		}
		r.tail = withoutTornLine(text)
		r.end, r.torn = r.size-int64(len(text)-len(r.tail)), bytes.Count(text[len(r.tail):], []byte(filler)) != len(text)-len(r.tail)
		if r.size-length <= r.body {
			break
		}
	}
	if r.end < flushed || len(r.tail) == 0 {
		return r.damaged("its end is missing")
	}
	return r.check(r.tail)
}

// isCurrent reports whether the file is still as we last read or wrote it: it is at its
// path, and our last line is followed by nothing but filler.
func (r *recordFile) isCurrent() bool {
	now, err := os.Stat(r.file.Name())
	if err != nil || !os.SameFile(now, r.info) || now.Size() != r.size || r.torn {
		return false
	}
	last := lastLine(r.tail)
	text, err := r.read(r.end-int64(len(last)), min(r.end+1, r.size))
	return err == nil && bytes.Equal(bytes.TrimSuffix(text, []byte(filler)), last)
}

func (r *recordFile) readHeader() (flushed int64, err error) {
	text, err := r.read(0, min(r.size, longestHeader))
	if err != nil {
		return 0, err
	}
	header, _, whole := bytes.Cut(text, []byte("\n"))
	rest, ours := bytes.CutPrefix(header, []byte(recordMagic))
	fields := bytes.SplitN(rest, []byte(" "), 3)
	if !whole || !ours {
		return 0, r.damaged("it has no header")
	}
	if version, err := strconv.Atoi(string(fields[0])); err == nil && version > 1 {
		return 0, fmt.Errorf("the record %s has version %d, from a newer release; this one reads version %s", r.file.Name(), version, recordVersion)
	}
	if len(fields) == 3 && string(fields[0]) == recordVersion && len(fields[1]) == flushedDigits && json.Unmarshal(fields[2], &r.name) == nil {
		if flushed, err = strconv.ParseInt(string(fields[1]), 10, 64); err == nil {
			r.body = int64(len(header) + 1)
			return flushed, nil
		}
	}
	return 0, r.damaged("its header cannot be read")
}

// withoutTornLine returns lines without the filler after them, and without a last
// line whose write did not finish. Such a line lacks its end or, since a disk
// writes sectors in any order, has a stretch of filler or zeros.
func withoutTornLine(text []byte) []byte {
	lines := text[:bytes.LastIndexByte(text, '\n')+1]
	if last := lastLine(lines); bytes.Contains(last, []byte(filler)) || bytes.IndexByte(last, 0) >= 0 {
		return lines[:len(lines)-len(last)]
	}
	return lines
}

func (r *recordFile) check(lines []byte) error {
	for text := range bytes.Lines(lines) {
		if !isIntact(text) {
			return r.damaged("a line does not match its checksum")
		}
	}
	return nil
}

// revision is the checksum and position of the last line, or empty for no record.
func (r *recordFile) revision() string {
	if r == nil {
		return ""
	}
	return revisionAt(lastLine(r.tail), r.end)
}

func revisionAt(line []byte, end int64) string {
	return string(line[:checksumDigits]) + strconv.FormatInt(end, 10)
}

// append adds a change to the file, and returns the new revision.
func (r *recordFile) append(c driver.Change) (string, error) {
	line := lineOf(c).encode()
	if r.torn { // it must not be mistaken for part of the next line after another crash
		if err := r.erase(); err != nil {
			return "", err
		}
	}
	end := r.end + int64(len(line))
	text := line
	if room := roomAfter(c, line); end+room > r.size {
		text = fill(line, r.end, room)
	}
	_, err := r.file.WriteAt(text, r.end)
	if err == nil {
		err = flushData(r.file)
	}
	if err != nil {
		r.torn = true
		_ = r.file.Truncate(r.size)
		_ = r.erase()
		return "", err
	}
	if c.Kind == driver.Start {
		// This may reach the disk late or never, since a smaller length is also true.
		_, _ = r.file.WriteAt(fmt.Appendf(nil, "%0*d", flushedDigits, end), int64(flushedAt))
	}
	r.size, r.end, r.tail, r.torn = max(r.size, r.end+int64(len(text))), end, line, false
	r.latest, r.whole = c.Record, nil
	return r.revision(), nil
}

// erase turns all that follows the last whole line into filler.
func (r *recordFile) erase() error {
	if _, err := r.file.WriteAt(bytes.Repeat([]byte(filler), int(r.size-r.end)), r.end); err != nil {
		return err
	}
	return flushData(r.file)
}

// roomAfter returns how much filler must follow a change's line: enough for the
// end of a run that may be live. That line is this one with a few more fields.
func roomAfter(c driver.Change, line []byte) int64 {
	if c.Kind == driver.End {
		return 0
	}
	return int64(len(line)) + 512
}

// fill adds at least room bytes of filler to text, which is to be written at an
// offset, so that the file ends with a whole block.
func fill(text []byte, offset, room int64) []byte {
	end := offset + int64(len(text))
	size := (end + room + blockSize - 1) / blockSize * blockSize
	return slices.Concat(text, bytes.Repeat([]byte(filler), int(size-end)))
}

const checksumDigits = 8

func isIntact(text []byte) bool {
	if len(text) < checksumDigits+2 || text[checksumDigits] != ' ' {
		return false
	}
	sum, err := strconv.ParseUint(string(text[:checksumDigits]), 16, 32)
	return err == nil && uint32(sum) == crc32.ChecksumIEEE(text[checksumDigits+1:len(text)-1])
}

// lastLine returns the last of some whole lines, with its newline.
func lastLine(lines []byte) []byte {
	if len(lines) == 0 {
		return nil
	}
	return lines[bytes.LastIndexByte(lines[:len(lines)-1], '\n')+1:]
}
