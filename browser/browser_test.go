package browser_test

import (
	"cmp"
	"errors"
	"slices"
	"sort"
	"sync"
	"testing"

	"github.com/amqd/amqd/browser"
	"github.com/amqd/amqd/openwire"
	"github.com/amqd/amqd/selector"
)

// A list is a Source and a Skimmer that counts the messages that it is asked for.
type list struct {
	items      []browser.Item
	last       uint64
	skimCount  int    // zero is SkimCount
	unreadable uint64 // the sequence of a message that a skim cannot read
	err        error

	mu           sync.Mutex
	reads, skims int
}

func (l *list) add(t *testing.T, gap uint64, properties map[string]any) {
	m := new(openwire.Message)
	if err := m.SetProperties(properties); err != nil {
		t.Fatal(err)
	}
	l.last += gap
	l.items = append(l.items, browser.Item{Sequence: l.last, Message: m})
}

func (l *list) after(sequence uint64) []browser.Item {
	return l.items[sort.Search(len(l.items), func(i int) bool { return l.items[i].Sequence > sequence }):]
}

func (l *list) Read(after, upTo uint64, only []uint64) (batch []browser.Item, through uint64, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, it := range l.after(after) {
		if it.Sequence > upTo {
			break
		}
		if len(batch) == 100 {
			return batch, it.Sequence - 1, l.err
		}
		if _, wanted := slices.BinarySearch(only, it.Sequence); wanted || only == nil {
			batch = append(batch, it)
			l.reads++
		}
	}
	return batch, upTo, l.err
}

// Skim goes backwards, and visits a message too many.
func (l *list) Skim(after, upTo uint64, visit func(uint64, *openwire.Message)) (through uint64, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	items := l.after(after)
	items = items[:min(len(items), len(items)-len(l.after(upTo))+1)]
	if count := cmp.Or(l.skimCount, browser.SkimCount); len(items) > count {
		items, upTo = items[:count+1], items[count-1].Sequence
	}
	for _, it := range slices.Backward(items) {
		l.skims++
		if it.Sequence == l.unreadable {
			it.Message = nil
		}
		visit(it.Sequence, it.Message)
	}
	return upTo, l.err
}

func (l *list) browse(t *testing.T, text string, index *browser.Index) []uint64 {
	t.Helper()
	return l.browseAfter(t, text, index, 0)
}

func (l *list) browseAfter(t *testing.T, text string, index *browser.Index, after uint64) (found []uint64) {
	t.Helper()
	sel, err := selector.Parse(text)
	for c := (browser.Cursor{Source: l, After: after, UpTo: l.last, Selector: sel, Index: index}); !c.Done() && err == nil; {
		var items []browser.Item
		items, err = c.Next()
		for _, it := range items {
			found = append(found, it.Sequence)
		}
	}
	if err != nil {
		t.Error(err)
	}
	return found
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
	sel, _ := selector.Parse("p = 1")
	for _, index := range []*browser.Index{nil, l.newIndex()} {
		c := browser.Cursor{Source: l, UpTo: l.last, Selector: sel, Index: index}
		if _, err := c.Next(); !errors.Is(err, l.err) || c.Done() {
			t.Errorf("the error is %v, and done is %t", err, c.Done())
		}
	}
}
