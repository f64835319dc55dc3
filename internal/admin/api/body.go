package api

import (
	"cmp"
	"context"
	"fmt"
	"mime"
	"net/http"
	"regexp"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/internal/admin/service"
	"github.com/amqd/amqd/openwire"
)

// downloads bounds the messages that are kept in memory for callers who read slowly.
var downloads = make(chan struct{}, 4)

func (c *call) queueBody() (any, error) {
	name, err := c.destination()
	if err != nil {
		return nil, err
	}
	return c.downloadChosen(c.queueBrowser(name))
}

func (c *call) subscriptionBody() (any, error) { return c.downloadChosen(c.subscriptionBrowser()) }

func (c *call) jobBody() (any, error) {
	return c.download(func(ctx context.Context) (*openwire.Message, error) {
		_, m, err := c.Job(ctx, c.r.PathValue("id"))
		return m, err
	})
}

func (c *call) downloadChosen(browse browseFunc) (any, error) {
	which, err := c.query.selection()
	if err != nil {
		return nil, err
	}
	return c.download(func(ctx context.Context) (m *openwire.Message, err error) {
		err = browse(ctx, which, 0, func(found broker.Found) bool {
			isFirst := m == nil
			m = cmp.Or(m, found.Message)
			return isFirst // which the audit trail counts as shown
		})
		if err == nil && m == nil {
			err = broker.Refusef(broker.ErrNotFound, "there is no such message; it may have been consumed")
		}
		return m, err
	})
}

func (c *call) download(find func(context.Context) (*openwire.Message, error)) (any, error) {
	if err := c.query.done(); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(c.r.Context(), browseTimeout)
	defer cancel()
	select {
	case downloads <- struct{}{}:
		defer func() { <-downloads }()
	case <-ctx.Done():
		return nil, fmt.Errorf("other downloads have kept this one waiting: %w", ctx.Err())
	}
	m, err := find(ctx)
	if err != nil {
		return nil, err
	}
	out := &bodyFile{w: c.w, m: m}
	err = service.WriteBody(out, m)
	if err != nil && out.begun {
		panic(http.ErrAbortHandler) // the one way to tell the client that what it has is not all
	}
	if err == nil {
		out.begin() // for an empty body
	}
	return answered{}, err
}

// A bodyFile sets its headers at its first byte, so that an earlier failure can be told as usual.
type bodyFile struct {
	w     http.ResponseWriter
	m     *openwire.Message
	begun bool
}

func (f *bodyFile) Write(p []byte) (int, error) {
	f.begin()
	return f.w.Write(p)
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
