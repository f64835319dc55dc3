package api

import (
	"bufio"
	"cmp"
	"errors"
	"math"
	"net/http"
	"strings"
	"sync/atomic"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/browser"
	"github.com/amqd/amqd/internal/messagejson"
)

// ExportRoute may be called by the right to read its queue, as BrowseRoute may.
const ExportRoute = "GET " + Prefix + "/queues/{name}/export"

// smallBytes is what a request or an answer may take without asking the memory budget.
const smallBytes = 128 << 10

// backlog reads the queue, the subscription or the scheduler that the path names.
func (c *call) backlog() (b broker.BacklogName, err error) {
	switch {
	case c.aboutQueues():
		b.Queue, err = c.destination()
	case strings.HasPrefix(c.r.URL.Path, "/subscriptions"):
		b.ClientID, b.Subscription = c.r.PathValue("client"), c.r.PathValue("name")
	}
	return b, err
}

func (c *call) export() (any, error) {
	from, nameErr := c.backlog()
	which, selectorErr := c.query.selection()
	search := browser.Search{Selection: which, After: c.query.position("after")}
	limit := c.query.number("limit", math.MaxInt, 1, math.MaxInt)
	maxBytes := c.query.number("max_bytes", math.MaxInt, 1, math.MaxInt)
	if err := cmp.Or(nameErr, selectorErr, c.query.done()); err != nil {
		return nil, err
	}
	out := c.newLines()
	err := c.Export(c.r.Context(), from, search, func(r messagejson.Record) bool {
		if limit == 0 || maxBytes <= 0 {
			return false
		}
		limit--
		maxBytes -= r.Message.Size()
		return out.write(r)
	})
	return out.finish(err)
}

// lines is an answer in JSON Lines.
type lines struct {
	*call
	buffer  *bufio.Writer
	begun   bool
	err     error
	tooSlow atomic.Bool // others wait for the memory that it holds
}

func (c *call) newLines() *lines {
	l := &lines{call: c}
	l.buffer = bufio.NewWriterSize(l, 32<<10)
	return l
}

// Write is what the buffer writes to. The server limits how long each call may take.
func (l *lines) Write(p []byte) (int, error) {
	if l.tooSlow.Load() {
		return 0, errors.New("the client read too slowly, while others waited for its memory")
	}
	return l.w.Write(p)
}

// write reports whether it has written r.
func (l *lines) write(r messagejson.Record) bool {
	if size := messagejson.WriteBytes(r.Message); size > smallBytes {
		release, err := l.ReserveCopy(l.r.Context(), size, func() { l.tooSlow.Store(true) })
		if err != nil {
			l.err = err
			return false
		}
		defer release()
	}
	if !l.begun {
		l.begun = true
		l.w.Header().Set("Content-Type", messagejson.ContentType)
	}
	l.err = messagejson.Write(l.buffer, r)
	return l.err == nil
}

func (l *lines) finish(err error) (any, error) {
	if err = cmp.Or(err, l.err); err != nil && l.begun {
		panic(http.ErrAbortHandler) // the one way to tell the client that what it has is not all
	} else if err != nil {
		return nil, err
	}
	if !l.begun {
		l.w.Header().Set("Content-Type", messagejson.ContentType)
	}
	_ = l.buffer.Flush() // the client has gone
	return answered{}, nil
}

// Places names messages exactly, each by the position and the id that an export gave it.
type Places struct {
	Messages broker.Places `json:"messages"`
}

func (c *call) readPlaces() (broker.Places, error) {
	var given Places
	if err := ReadJSON(c.r, &given); err != nil {
		return nil, err
	}
	if len(given.Messages) > MaxLimit {
		return nil, invalid("it names %d messages, and may name %d", len(given.Messages), MaxLimit)
	}
	return given.Messages, nil
}

func (c *call) remove() (any, error) {
	from, nameErr := c.backlog()
	places, err := c.readPlaces()
	if err := cmp.Or(nameErr, err); err != nil {
		return nil, err
	}
	var progress broker.Progress
	err = c.Remove(c.r.Context(), from, places, &progress)
	return outcome(&progress, true), err
}

func (c *call) holdJobs() (any, error) {
	places, err := c.readPlaces()
	if err != nil {
		return nil, err
	}
	jobs, err := c.SetJobsHeld(c.r.Context(), places, c.verb() == "hold")
	if err != nil {
		return nil, err
	}
	out := c.newLines()
	for _, job := range jobs {
		if written := out.write(job); !written {
			break
		}
	}
	return out.finish(nil)
}
