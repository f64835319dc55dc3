package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"

	"github.com/amqd/amqd/internal/messagejson"
)

// maxNamedLines is how many bad lines one error names.
const maxNamedLines = 10

// A messageFile is JSON Lines that are read twice: to check all of them, and then to use them.
type messageFile struct {
	*os.File
	name      string
	temporary bool
}

// openMessageFile copies standard input, or a pipe, to a temporary file.
func openMessageFile(ctx context.Context, term *terminal, name string) (*messageFile, error) {
	source := term.in
	if name == "-" {
		name = "standard input"
	} else {
		f, err := os.Open(name)
		if err != nil {
			return nil, err
		}
		if info, err := f.Stat(); err == nil && info.Mode().IsRegular() {
			return &messageFile{File: f, name: name}, nil
		}
		defer f.Close()
		source = f
	}
	spooled, err := os.CreateTemp("", "amqd-*.jsonl")
	if err != nil {
		return nil, err
	}
	f := &messageFile{File: spooled, name: name, temporary: true}
	if _, err := io.Copy(spooled, newProgressReader(ctx, source, io.Discard)); err != nil {
		f.close()
		return nil, err
	}
	return f, nil
}

func (f *messageFile) close() {
	_ = f.Close() // it has only been read
	if f.temporary {
		_ = os.Remove(f.Name())
	}
}

// lines reads from the start. The broker has the real limit on a line's length.
func (f *messageFile) lines() *messagejson.Reader {
	return messagejson.NewReader(io.NewSectionReader(f, 0, math.MaxInt64), messagejson.MaxLineBytes(math.MaxInt32))
}

// check calls accept with each record. Its error names the lines that cannot be read, or that accept refuses.
func (f *messageFile) check(ctx context.Context, accept func(messagejson.Record) error) error {
	var problems []error
	lines := f.lines()
	for len(problems) < maxNamedLines {
		if err := context.Cause(ctx); err != nil {
			return err
		}
		record, err := lines.Read()
		if errors.Is(err, io.EOF) {
			break
		}
		if err == nil {
			if err = accept(record); err == nil {
				continue
			}
			err = &messagejson.LineError{Line: lines.Line(), Err: err}
		}
		problems = append(problems, errors.New(printable(fmt.Sprintf("%s: %v", f.name, err))))
		if _, canGoOn := errors.AsType[*messagejson.LineError](err); !canGoOn {
			break
		}
	}
	return errors.Join(problems...)
}
