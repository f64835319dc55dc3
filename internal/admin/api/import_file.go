package api

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"strings"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/internal/admin/importer"
	"github.com/amqd/amqd/internal/admin/service"
	"github.com/amqd/amqd/internal/messagejson"
	"github.com/amqd/amqd/openwire"
)

// importFileRoute is the one change that takes parameters, since its body is a file.
const importFileRoute = "POST /imports/{key}"

// maxNameBytes bounds what an import's receipt says of it.
const maxNameBytes = 4 << 10

// LimitsOwnBody reports whether r's route takes a message of any size that the broker allows.
func LimitsOwnBody(r *http.Request) bool {
	path, inAPI := strings.CutPrefix(r.URL.Path, Prefix)
	replaces := strings.HasPrefix(path, "/queues/") && strings.HasSuffix(r.URL.EscapedPath(), "/replace")
	return inAPI && r.Method == http.MethodPost && (replaces || strings.HasPrefix(path, "/imports/"))
}

// A largeBody is the body of a request for which LimitsOwnBody is true.
type largeBody struct {
	*call
	release func()
}

// open limits the body, and waits for the memory to read it.
func (b *largeBody) open(reserve service.Reserve) (err error) {
	const copies = 4 // as read, as decoded, as a message and as stored
	limit, size := b.MaxLineBytes()+MaxRequestBytes, b.r.ContentLength
	if size > limit {
		return fmt.Errorf("the body may have %d MiB: %w", limit>>20, &http.MaxBytesError{Limit: limit})
	} else if size < 0 {
		size = limit
	}
	b.r.Body = http.MaxBytesReader(b.w, b.r.Body, limit)
	if size <= smallBytes {
		return nil
	}
	ctx, cancel := context.WithTimeout(b.r.Context(), reserveTimeout)
	defer cancel()
	b.release, err = reserve(ctx, copies*size)
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("%w: other large messages have kept this one waiting for memory; send it again", broker.ErrNoSpace)
	}
	return err
}

func (b *largeBody) close() {
	if b.release != nil {
		b.release()
	}
}

func (c *call) listFileImports() (any, error) {
	all, err := c.FileImports(c.r.Context())
	if err != nil {
		return nil, err
	}
	return page(c.query, func() []importer.FileImport { return all }, "time")
}

func (c *call) importFile() (any, error) {
	part := importer.Part{
		Key: c.r.PathValue("key"), File: c.query.text("file"), First: int64(c.query.number("first", 0, 0, math.MaxInt/2)), More: c.query.flag("more"),
	}
	part.File = cmp.Or(part.File, part.Key)
	firstLine := c.query.number("line", 1, 1, math.MaxInt/2)
	var to openwire.Destination
	if text := c.query.text("to"); text != "" {
		var err error
		to, err = parseDestination(text, openwire.KindQueue)
		c.query.fail(err)
	}
	if len(part.Key)+len(part.File) > maxNameBytes {
		c.query.fail(invalid("the key and the file's name may have %d bytes", maxNameBytes))
	}
	if err := c.query.done(); err != nil {
		return nil, err
	}
	body := &largeBody{call: c}
	defer body.close()
	return c.ImportPart(c.r.Context(), func(reserve service.Reserve) (_ importer.Part, err error) {
		if err = body.open(reserve); err == nil {
			part.Lines, err = c.readLines(firstLine, to)
		}
		return part, err
	})
}

func (c *call) readLines(firstLine int, to openwire.Destination) (lines []importer.Line, _ error) {
	file := messagejson.NewReader(c.r.Body, c.MaxLineBytes())
	file.SetNextLine(firstLine)
	file.Expect(c.r.ContentLength)
	for {
		record, err := file.Read()
		switch {
		case errors.Is(err, io.EOF):
			return lines, nil
		case err != nil:
			return nil, invalid("%w", err)
		case len(lines) == MaxLimit:
			return nil, invalid("a request may have %d messages; send the file in parts, as amqd import does", MaxLimit)
		}
		if err := importer.Place(&record, to); err != nil {
			return nil, invalid("%w", &messagejson.LineError{Line: file.Line(), Err: err})
		}
		lines = append(lines, importer.Line{Record: record, Number: file.Line()})
	}
}
