package api

import (
	"cmp"
	"errors"
	"fmt"
	"mime"
	"net/http"
	"regexp"
	"sync/atomic"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/internal/admin/service"
	"github.com/amqd/amqd/openwire"
)

func (c *call) queueBody() (any, error) {
	name, err := c.destination()
	if err != nil {
		return nil, err
	}
	return c.downloadChosen(c.queueBrowser(name))
}

func (c *call) subscriptionBody() (any, error) { return c.downloadChosen(c.subscriptionBrowser()) }

func (c *call) jobBody() (any, error) {
	if err := c.query.done(); err != nil {
		return nil, err
	}
	_, m, err := c.Job(c.r.Context(), c.r.PathValue("id"))
	if err != nil {
		return nil, err
	}
	file := &bodyFile{call: c}
	return file.finish(file.write(m))
}

func (c *call) downloadChosen(browse browseFunc) (any, error) {
	which, err := c.query.selection()
	if err := cmp.Or(err, c.query.done()); err != nil {
		return nil, err
	}
	file := &bodyFile{call: c}
	failure := broker.Refusef(broker.ErrNotFound, "there is no such message; it may have been consumed")
	err = browse(c.r.Context(), which, 0, func(found broker.Found) bool {
		isFirst := file.m == nil
		if isFirst {
			failure = file.write(found.Message)
		}
		return isFirst // which the audit trail counts as shown
	})
	return file.finish(cmp.Or(err, failure))
}

// A bodyFile sets its headers at its first byte, so that an earlier failure can be told as usual.
type bodyFile struct {
	*call
	m       *openwire.Message
	begun   bool
	tooSlow atomic.Bool // others wait for the memory that it holds
}

func (f *bodyFile) write(m *openwire.Message) error {
	f.m = m
	if size := int64(m.Size()); size > smallBytes {
		release, err := f.ReserveCopy(f.r.Context(), size, func() { f.tooSlow.Store(true) })
		if err != nil {
			return err
		}
		defer release()
	}
	return service.WriteBody(f, m)
}

func (f *bodyFile) Write(p []byte) (int, error) {
	if f.tooSlow.Load() {
		return 0, errors.New("the client read too slowly, while others waited for its memory")
	}
	f.begin()
	return f.w.Write(p)
}

func (f *bodyFile) finish(err error) (any, error) {
	switch {
	case err == nil:
		f.begin() // for an empty body
	case f.begun:
		panic(http.ErrAbortHandler) // the one way to tell the client that what it has is not all
	}
	return answered{}, err
}

var (
	unfitForFileName = regexp.MustCompile(`[^\w.-]+`)
	bodyExtensions   = map[openwire.MessageKind]string{
		openwire.TextMessage: ".txt", openwire.BlobMessage: ".txt", openwire.MapMessage: ".json", openwire.StreamMessage: ".json", openwire.ObjectMessage: ".ser",
	}
)

// begin gives every body the one type that no browser shows or runs.
func (f *bodyFile) begin() {
	if f.begun {
		return
	}
	f.begun = true
	name := fmt.Sprintf("%.150s%s", unfitForFileName.ReplaceAllString(f.m.MessageID.String(), "-"), cmp.Or(bodyExtensions[f.m.Kind], ".bin"))
	f.w.Header().Set("Content-Type", "application/octet-stream")
	f.w.Header().Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": name}))
}
