package cli

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"iter"
	"net/http"
	"net/url"

	"github.com/amqd/amqd/internal/admin/api"
	"github.com/amqd/amqd/internal/admin/service"
)

type backlogCommand struct {
	subscriptionArguments
	Limit uint `short:"n" placeholder:"N" help:"Stop after N messages."`
	messageFlags
	selectorFlag
	httpFlags
}

func (c *backlogCommand) Run(ctx context.Context, term *terminal) error {
	query := url.Values{"selector": {c.Selector}, "max_body": {c.maxBody()}}
	if c.Limit > 0 {
		query.Set("limit", fmt.Sprint(min(c.Limit, api.MaxLimit)))
	}
	shown := 0
	for encoded, err := range fetchInOrder[json.RawMessage](ctx, &c.httpFlags, c.path()+"/messages", query) {
		if err == nil {
			err = c.print(term.out, encoded)
		}
		if err != nil {
			return err
		}
		shown++
		if shown == int(c.Limit) {
			break
		}
	}
	fmt.Fprintln(term.err, count(shown, "message"))
	return nil
}

// messageFlags are the flags of the subcommands that show messages from the API.
type messageFlags struct {
	MaxBody uint32 `default:"65536" placeholder:"BYTES" help:"Show this much of each body (default 65536, at most 16 MiB)."`
	JSON    bool   `name:"json" help:"Print each message as a line of JSON."`
}

func (f messageFlags) maxBody() string { return fmt.Sprint(min(f.MaxBody, api.MaxBodyBytes)) }

// print takes the JSON of a service.Message.
func (f messageFlags) print(w io.Writer, encoded json.RawMessage) error {
	if f.JSON {
		return printJSONLine(w, encoded)
	}
	var m service.Message
	decoder := json.NewDecoder(bytes.NewReader(encoded))
	decoder.UseNumber() // a long property has more digits than a float
	err := decoder.Decode(&m)
	if text, ok := m.Body.(string); ok && m.Kind == "bytes" && err == nil {
		m.Body, err = base64.StdEncoding.DecodeString(text)
	}
	if err != nil {
		return fmt.Errorf("read the broker's answer: %w", err)
	}
	_, err = io.WriteString(w, formatMessage(m))
	return err
}

// fetchInOrder yields the items of a list that is read with a cursor, a page at a time. An error ends it.
func fetchInOrder[T any](ctx context.Context, f *httpFlags, path string, query url.Values) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		for {
			var page api.CursorPage[T]
			if err := f.call(ctx, http.MethodGet, path+"?"+query.Encode(), nil, &page); err != nil {
				yield(*new(T), err)
				return
			}
			for _, item := range page.Items {
				if more := yield(item, nil); !more {
					return
				}
			}
			if page.Next == "" {
				return
			}
			query.Set("after", page.Next)
		}
	}
}
