package browser_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/amqd/amqd/browser"
	"github.com/amqd/amqd/openwire"
	"github.com/amqd/amqd/selector"
)

// A list is a Source that counts the messages that it is asked for.
type list struct {
	items []browser.Item
	last  uint64
	reads int
	err   error
}

func (l *list) add(t *testing.T, gap uint64, properties map[string]any) {
	m := new(openwire.Message)
	if err := m.SetProperties(properties); err != nil {
		t.Fatal(err)
	}
	l.last += gap
	l.items = append(l.items, browser.Item{Sequence: l.last, Message: m})
}

func (l *list) Read(after, upTo uint64) (batch []browser.Item, through uint64, err error) {
	start, _ := slices.BinarySearchFunc(l.items, after+1, func(it browser.Item, seq uint64) int { return int(int64(it.Sequence - seq)) })
	for _, it := range l.items[start:] {
		if it.Sequence > upTo {
			break
		}
		if len(batch) == 100 {
			return batch, it.Sequence - 1, l.err
		}
		batch = append(batch, it)
		l.reads++
	}
	return batch, upTo, l.err
}

func (l *list) browse(t *testing.T, text string, index *browser.Index) (found []uint64) {
	t.Helper()
	sel, err := selector.Parse(text)
	if err != nil {
		t.Fatal(err)
	}
	for c := (browser.Cursor{Source: l, UpTo: l.last, Selector: sel, Index: index}); !c.Done(); {
		items, err := c.Next()
		if err != nil {
			t.Fatal(err)
		}
		for _, it := range items {
			found = append(found, it.Sequence)
		}
	}
	return found
}

func TestAnIndexChangesNoResult(t *testing.T) {
	for seed := range uint64(5) {
		random := rand.New(rand.NewPCG(seed, 0))
		l, index := new(list), new(browser.Index)
		for range 40 {
			for range random.IntN(100) {
				n := random.IntN(20)
				values := []any{int32(n), int64(n), float64(n), fmt.Sprint(n)}
				l.add(t, 1<<random.IntN(34), map[string]any{fmt.Sprint("p", random.IntN(6)): values[random.IntN(len(values))]})
			}
			l.items = slices.DeleteFunc(l.items, func(browser.Item) bool { return random.IntN(10) == 0 })
			if len(l.items) > 0 {
				index.Trim(l.items[0].Sequence-1, len(l.items))
			}
			form := []string{"p%d = %d", "p%d = '%d'", "p%d = %d.0", "p%d = %d AND other IS NULL"}[random.IntN(4)]
			text := fmt.Sprintf(form, random.IntN(6), random.IntN(20))
			if got, want := l.browse(t, text, index), l.browse(t, text, nil); !slices.Equal(got, want) {
				t.Fatalf("seed %d: %s finds %v with the index, and %v without", seed, text, got, want)
			}
		}
	}
}

func TestAnIndexedLookupReadsOnlyItsMatch(t *testing.T) {
	const depth = 40_000 // beyond one segment
	l, index := new(list), new(browser.Index)
	for i := range depth {
		l.add(t, 1, map[string]any{"orderId": fmt.Sprint("order-", i)})
	}
	l.browse(t, "orderId = 'none'", index)
	for _, i := range []uint64{0, 12_345, depth - 1} {
		l.reads = 0
		if got := l.browse(t, fmt.Sprintf("orderId = 'order-%d'", i), index); !slices.Equal(got, []uint64{i + 1}) || l.reads != 1 {
			t.Errorf("order %d: found %v after reading %d messages", i, got, l.reads)
		}
	}
}

func TestACursorEndsWhereItWasTold(t *testing.T) {
	l := new(list)
	for range 250 {
		l.add(t, 1, nil)
	}
	seen := 0
	for c := (browser.Cursor{Source: l, UpTo: l.last}); !c.Done(); l.add(t, 1, nil) {
		items, _ := c.Next()
		seen += len(items)
	}
	if seen != 250 {
		t.Errorf("saw %d messages, want the 250 that were there at the start", seen)
	}
}

func TestAFailedReadSkipsNothing(t *testing.T) {
	l := &list{err: errors.New("bad disk")}
	l.add(t, 1, nil)
	c := browser.Cursor{Source: l, UpTo: l.last}
	if _, err := c.Next(); !errors.Is(err, l.err) || c.Done() {
		t.Errorf("the error is %v, and done is %t", err, c.Done())
	}
}
