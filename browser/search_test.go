package browser_test

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/amqd/amqd/browser"
	"github.com/amqd/amqd/selector"
)

// A queue is lists that count their open scans, and from which a test consumes by sequence.
type queue struct {
	lists    []*list
	consumed map[uint64]bool
	open     int
}

// newQueue has the sequences from 1 to 500: the even in its first list, and the odd in its second.
// Messages that are 400 apart share an id.
func newQueue(t *testing.T) *queue {
	q := &queue{lists: []*list{{}, {}}, consumed: map[uint64]bool{}}
	for n := range uint64(500) {
		q.add(t, n+1)
	}
	return q
}

func (q *queue) add(t *testing.T, sequence uint64) {
	l := q.lists[sequence%2]
	l.add(t, sequence-l.last, map[string]any{"n": int64(sequence)})
	l.items[len(l.items)-1].Message.MessageID.TextView = fmt.Sprint("ID:", sequence%400)
}

func (q *queue) Lists() int       { return len(q.lists) }
func (q *queue) Tail() uint64     { return max(q.lists[0].last, q.lists[1].last) }
func (q *queue) IsQuick(int) bool { return true }
func (q *queue) Close()           { q.open-- }

func (q *queue) Open(list int, sel *selector.Selector, after, upTo uint64) (browser.Cursor, browser.Scan) {
	q.open++
	return browser.Cursor{Source: q.lists[list], After: after, UpTo: upTo, Selector: sel}, q
}

func (q *queue) Visit(items []browser.Item, visit func(browser.Item)) {
	for _, it := range items {
		if !q.consumed[it.Sequence] {
			visit(it)
		}
	}
}

func TestSearchFindsWhatWasThereAndStillIs(t *testing.T) {
	last, err := selector.Parse("n > 495")
	if err != nil {
		t.Fatal(err)
	}
	for name, c := range map[string]struct {
		search browser.Search
		want   []uint64
	}{
		"selector":         {browser.Search{Selection: browser.Selection{Selector: last}}, []uint64{496, 498, 500, 499}},
		"after":            {browser.Search{Selection: browser.Selection{Selector: last}, After: browser.PositionOf(0, 498)}, []uint64{500, 499}},
		"first of each id": {browser.Search{Selection: browser.Selection{IDs: []string{"ID:3", "ID:2", "ID:none"}}}, []uint64{2, 3}},
		"at":               {browser.Search{Selection: browser.Selection{At: browser.PositionOf(1, 7)}}, []uint64{7}},
		"in another list":  {browser.Search{Selection: browser.Selection{At: browser.PositionOf(0, 7)}}, nil},
		"in no list":       {browser.Search{Selection: browser.Selection{At: browser.PositionOf(9, 7)}}, nil},
	} {
		q := newQueue(t)
		var got []uint64
		err := c.search.Walk(q, func(it browser.Item) { got = append(got, it.Sequence) }, func() error {
			q.consumed[497] = true
			q.add(t, q.Tail()+1)
			return nil
		})
		if err != nil || !slices.Equal(got, c.want) || q.open != 0 {
			t.Errorf("%s: found %v, want %v; the error is %v, and %d scans are open", name, got, c.want, err, q.open)
		}
	}
}

func TestSearchEndsEarlyAndClosesItsScan(t *testing.T) {
	failure := errors.New("failure")
	for name, c := range map[string]struct {
		ids          []string
		paused, want error
	}{
		"every id is found": {ids: []string{"ID:2"}},
		"it is stopped":     {paused: browser.ErrStop},
		"a pause fails":     {paused: failure, want: failure},
	} {
		q := newQueue(t)
		err := browser.Search{Selection: browser.Selection{IDs: c.ids}}.Walk(q, func(browser.Item) {}, func() error { return c.paused })
		if reads := q.lists[0].reads + q.lists[1].reads; !errors.Is(err, c.want) || reads != 100 || q.open != 0 {
			t.Errorf("%s: got %v after %d messages, with %d scans open", name, err, reads, q.open)
		}
	}
}
