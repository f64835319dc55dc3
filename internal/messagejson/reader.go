package messagejson

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"

	"github.com/amqd/amqd/internal/textfile"
)

// MaxLineBytes returns a length that no exported line exceeds, of a broker whose frames have at most frameBytes.
func MaxLineBytes(frameBytes int64) int64 { return min(max(256<<20, 2*frameBytes), 4<<30) }

// A LineError is what is wrong with one line.
type LineError struct {
	Line int // from 1
	Err  error
}

func (e *LineError) Error() string { return fmt.Sprintf("line %d: %v", e.Line, e.Err) }

func (e *LineError) Unwrap() error { return e.Err }

// A Reader reads JSON Lines, with any byte order mark, line ends and blank lines.
type Reader struct {
	lines    *bufio.Scanner
	line     int
	searched int // so much of the current line is known to have no end
	maxLine  int64
}

// NewReader returns a Reader that refuses a line of more than maxLine bytes.
func NewReader(in io.Reader, maxLine int64) *Reader {
	r := &Reader{lines: bufio.NewScanner(textfile.NewReader(in)), maxLine: maxLine}
	r.lines.Buffer(make([]byte, 64<<10), int(maxLine))
	r.lines.Split(r.split)
	return r
}

// split ends a line at LF, CRLF or CR. Unlike bufio.ScanLines, it searches a long line only once.
func (r *Reader) split(data []byte, atEOF bool) (advance int, line []byte, _ error) {
	end := len(data)
	if i := bytes.IndexAny(data[r.searched:], "\r\n"); i >= 0 {
		end = r.searched + i
	}
	rest := data[end:]
	if len(data) == 0 || !atEOF && (len(rest) == 0 || string(rest) == "\r") {
		r.searched = end
		return 0, nil, nil
	}
	r.searched = 0
	if bytes.HasPrefix(rest, []byte("\r\n")) {
		return end + 2, data[:end], nil
	}
	return min(end+1, len(data)), data[:end], nil
}

// Expect makes room for a line of so many bytes at once, which takes less memory than to grow to it. It must precede the first Read.
func (r *Reader) Expect(bytes int64) {
	r.lines.Buffer(make([]byte, min(bytes+1, r.maxLine)), int(r.maxLine))
}

// Line returns the number of the line that was read last.
func (r *Reader) Line() int { return r.line }

// SetNextLine numbers the lines of what is only a part of a file.
func (r *Reader) SetNextLine(n int) { r.line = n - 1 }

// Read returns the next record, or io.EOF. It may be called again after a *LineError.
func (r *Reader) Read() (Record, error) {
	line, err := r.ReadLine()
	if err != nil {
		return Record{}, err
	}
	if string(line) == "{" || line[0] == '[' {
		return Record{}, fmt.Errorf("line %d: each message must be one object on a line of its own, as jq -c writes it", r.line)
	}
	record, err := Parse(line)
	if err != nil {
		return Record{}, &LineError{r.line, err}
	}
	return record, nil
}

// ReadLine returns the next line that is not blank, which is valid until the next call, or io.EOF.
func (r *Reader) ReadLine() ([]byte, error) {
	for r.lines.Scan() && r.lines.Err() == nil { // a failed read leaves a part of a line
		r.line++
		// Files that were joined have a byte order mark in the middle.
		if line := bytes.TrimSpace(bytes.TrimPrefix(r.lines.Bytes(), []byte("\ufeff"))); len(line) > 0 {
			return line, nil
		}
	}
	if errors.Is(r.lines.Err(), bufio.ErrTooLong) {
		return nil, fmt.Errorf("line %d is longer than %d MiB", r.line+1, r.maxLine>>20)
	}
	return nil, cmp.Or(r.lines.Err(), io.EOF)
}
