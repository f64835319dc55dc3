package api

import (
	"cmp"
	"maps"
	"math"
	"net/http"
	"net/url"
	"slices"
	"strconv"

	"github.com/amqd/amqd/browser"
	"github.com/amqd/amqd/selector"
)

// A query hands out a URL's parameters, and remembers the first that is bad.
type query struct {
	unread url.Values
	err    error
}

func newQuery(r *http.Request) *query {
	values, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		err = invalid("the URL's parameters: %w", err)
	}
	return &query{values, err}
}

// done returns what was wrong, a parameter that nobody asked for included.
func (q *query) done() error {
	if q.err == nil && len(q.unread) > 0 {
		return invalid("there is no parameter %.50q here", slices.Min(slices.Collect(maps.Keys(q.unread))))
	}
	return q.err
}

func (q *query) fail(err error) { q.err = cmp.Or(q.err, err) }

func (q *query) all(name string) []string {
	defer delete(q.unread, name)
	return q.unread[name]
}

func (q *query) text(name string) string {
	values := q.all(name)
	if len(values) > 1 {
		q.fail(invalid("%s is given more than once", name))
	}
	return cmp.Or(values...)
}

func (q *query) number(name string, fallback, least, most int) int {
	text := q.text(name)
	if text == "" {
		return fallback
	}
	n, err := strconv.Atoi(text)
	if err != nil || n < least || n > most {
		q.fail(invalid("%s is %.50q, but must be a whole number from %d to %d", name, text, least, most))
		return fallback
	}
	return n
}

func (q *query) limit() int { return q.number("limit", defaultLimit, 1, MaxLimit) }

func (q *query) offset() int { return q.number("offset", 0, 0, math.MaxInt32) }

func (q *query) flag(name string) bool {
	text := q.text(name)
	on, err := strconv.ParseBool(cmp.Or(text, "false"))
	if err != nil {
		q.fail(invalid("%s is %.50q, but must be true or false", name, text))
	}
	return on
}

func (q *query) position(name string) browser.Position {
	text := q.text(name)
	n, err := strconv.ParseUint(cmp.Or(text, "0"), 10, 64)
	if err != nil {
		q.fail(invalid("%s is %.50q, but must come from an earlier answer", name, text))
	}
	return browser.Position(n)
}

func selection(text string, ids []string) (browser.Selection, error) {
	sel, err := selector.Parse(text)
	if err != nil {
		return browser.Selection{}, invalid("%w", err)
	}
	return browser.Selection{Selector: sel, IDs: ids}, nil
}
