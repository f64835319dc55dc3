package browser_test

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/amqd/amqd/browser"
	"github.com/amqd/amqd/selector/selectortest"
)

type budget struct{ used, limit int64 }

func (b *budget) TablesFit(bytes int64) bool { return b.used+bytes <= b.limit }
func (b *budget) AddTables(bytes int64)      { b.used += bytes }

func (l *list) newIndex() *browser.Index { return browser.NewIndex(l, &budget{limit: math.MaxInt64}) }

// deepList has several segments' worth of messages, and some more.
func deepList(t *testing.T, value func(i int) any) (l *list, depth int) {
	l, depth = new(list), 2*browser.SegmentSize+5000
	for i := range depth {
		l.add(t, 1, map[string]any{"p": value(i)})
	}
	return l, depth
}

func TestAnIndexChangesNoResult(t *testing.T) {
	for seed, limit := range []int64{math.MaxInt64, 3 << 20} {
		g := selectortest.New(uint64(seed))
		l, memory := &list{skimCount: 300 + g.IntN(browser.SkimCount)}, &budget{limit: limit}
		index := browser.NewIndex(l, memory)
		index.Keep([]string{"p"})
		for round := range 4 {
			for range browser.SegmentSize/2 + g.IntN(5000) {
				l.last += 1 + uint64(g.IntN(3)) + uint64(g.IntN(5000)/4999)<<g.IntN(34)
				l.items = append(l.items, browser.Item{Sequence: l.last, Message: g.Message()})
			}
			l.items = slices.DeleteFunc(l.items[g.IntN(len(l.items)/3):], func(browser.Item) bool { return g.IntN(10) == 0 })
			l.unreadable = l.last - uint64(g.IntN(50))
			index.Trim(l.items[0].Sequence-1, len(l.items))
			for range 20 {
				text, after := g.Selector(), uint64(g.IntN(2))*l.items[g.IntN(len(l.items))].Sequence
				if got, want := l.browseAfter(t, text, index, after), l.browseAfter(t, text, nil, after); !slices.Equal(got, want) {
					t.Fatalf("seed %d, round %d: %q finds %d messages with the index, and %d without", seed, round, text, len(got), len(want))
				}
			}
			if memory.used != index.Bytes() || memory.used > limit {
				t.Fatalf("seed %d: the index has %d bytes, and the budget counts %d of %d", seed, index.Bytes(), memory.used, limit)
			}
		}
		if index.Close(); l.browse(t, "p IS NULL OR p > 0", index) == nil || l.browse(t, "p > 0", index) == nil || memory.used != 0 {
			t.Errorf("seed %d: a closed index finds nothing, or has %d bytes", seed, memory.used)
		}
	}
}

func TestAnIndexedLookupReadsLittleButItsMatches(t *testing.T) {
	scattered := func(i int) int { return i * 7919 % 100_003 }
	for name, c := range map[string]struct {
		value   func(i int) any
		lookups []string
	}{
		"ids":         {func(i int) any { return fmt.Sprint("order-", i) }, []string{"p = 'order-0'", "p IN ('order-7', 'order-69999', 'x')", "p LIKE 'order-1234%'"}},
		"long ids":    {func(i int) any { return fmt.Sprint(strings.Repeat("x", 99), i) }, []string{"p = '" + strings.Repeat("x", 99) + "5'"}},
		"in groups":   {func(i int) any { return fmt.Sprintf("%03d-customer-%d", i%999, i) }, []string{"p = '001-customer-1000'", "p LIKE '998%'"}},
		"times":       {func(i int) any { return int64(1700000000000 + i) }, []string{"p = 1700000000123", "p BETWEEN 1700000000100 AND 1700000000110"}},
		"prices":      {func(i int) any { return float64(scattered(i)) / 100 }, []string{"p < 0.5", "p >= 999.9", "p > 500 AND p <= 500.2", "p = 79.19 OR p = 158.38"}},
		"mostly zero": {func(i int) any { return int32(i % 1000 / 999 * (i%3 - 1)) }, []string{"p > 0", "p < 0", "p NOT BETWEEN 0 AND 0"}},
		"from STOMP":  {func(i int) any { return fmt.Sprint(scattered(i)) }, []string{"convert_string_expressions:p < 20", "convert_string_expressions:p = '7919'"}},
	} {
		l, depth := deepList(t, c.value)
		index := l.newIndex()
		for _, text := range c.lookups {
			l.browse(t, text, index)
			l.reads, l.skims = 0, 0
			if found := len(l.browse(t, text, index)); found == 0 || l.reads > found+found/10+1 || l.skims > 0 {
				t.Errorf("%s: %.60q found %d messages, after reading %d and skimming %d", name, text, found, l.reads, l.skims)
			}
		}
		const recentBytes = 10_000 * 110
		if most := int64(9*depth + recentBytes); index.Bytes() > most {
			t.Errorf("%s: the index takes %d bytes, which is over %d", name, index.Bytes(), most)
		}
	}
}

func TestCursorsOnMoreFieldsThanAreIndexedAllFinish(t *testing.T) {
	l := new(list)
	for i := range 20_000 {
		l.add(t, 1, map[string]any{fmt.Sprint("p", i%8): int32(i)})
	}
	index := l.newIndex()
	var cursors sync.WaitGroup
	for i := range 16 {
		cursors.Go(func() {
			if found := l.browse(t, fmt.Sprintf("p%d >= 19200", i%8), index); len(found) != 100 {
				t.Errorf("cursor %d found %d messages, want 100", i, len(found))
			}
		})
	}
	cursors.Wait()
}

func TestFirstLookupsAtOneTimeShareTheirSkims(t *testing.T) {
	l, depth := deepList(t, func(i int) any { return int32(i) })
	index := l.newIndex()
	var cursors sync.WaitGroup
	for range 4 {
		cursors.Go(func() { l.browse(t, "p < 0", index) })
	}
	if cursors.Wait(); l.skims > depth+depth/10 {
		t.Errorf("%d messages were skimmed, of %d", l.skims, depth)
	}
}

func TestRestoredSegmentsSpareTheirMessagesASkim(t *testing.T) {
	l, depth := deepList(t, func(i int) any { return fmt.Sprint("order-", i) })
	before, after := l.newIndex(), l.newIndex()
	before.Keep([]string{"p"})
	after.Keep([]string{"p"})
	var segments, copies []*browser.Segment
	for done := false; !done; {
		var err error
		if segments, done, err = before.Extend("p", l.last); err != nil {
			t.Fatal(err)
		}
	}
	for _, s := range segments {
		data, _ := s.MarshalBinary()
		copies = append(copies, new(browser.Segment))
		if err := copies[len(copies)-1].UnmarshalBinary(data); err != nil {
			t.Fatal(err)
		}
	}
	after.Restore("p", copies)
	l.reads, l.skims = 0, 0
	found := l.browse(t, "other = 1 AND p LIKE 'order-4567%' OR p = 'order-9' AND other IS NULL", after)
	if !slices.Equal(found, []uint64{10}) || l.reads > 20 || l.skims > depth-browser.SegmentSize {
		t.Errorf("found %v, after reading %d messages and skimming %d of %d", found, l.reads, l.skims, depth)
	}
}

// storedSegment is on users' disks. It has "apple", 7 and "apricot" at the sequences 5, 6 and 7.
const storedSegment = "\x00\x00\x00\x00\x00\x00\x00\x05" + "\x00\x00\x00\x00\x00\x00\x00\x07" + "\x00\x00\x00\x00\x00\x00\x00\x01" +
	"\x00\x00\x00\x03\x09\x08" + "n\xc0\x1c\x00\x00\x00\x00\x00\x00" + "sapricot" +
	"n\xc0\x1cDZ\x00\x00\x01" + "sap\x98\xf6\x00\x00\x00" + "sap\xe7N\x00\x00\x02"

func TestAStoredSegmentKeepsItsMeaning(t *testing.T) {
	l, s := &list{last: 4}, new(browser.Segment)
	for _, value := range []any{"apple", int32(7), "apricot"} {
		l.add(t, 1, map[string]any{"p": value})
	}
	if err := s.UnmarshalBinary([]byte(storedSegment)); err != nil {
		t.Fatal(err)
	}
	index := l.newIndex()
	index.Keep([]string{"p"})
	index.Restore("p", []*browser.Segment{s})
	for text, want := range map[string][]uint64{"p = 'apricot'": {7}, "p = 7.0": {6}, "p LIKE 'ap%'": {5, 7}, "p > 0": {6}} {
		if got := l.browse(t, text, index); !slices.Equal(got, want) || l.skims > 0 {
			t.Errorf("%s finds %v after skimming %d messages, want %v", text, got, l.skims, want)
		}
	}
}

func FuzzStoredSegment(f *testing.F) {
	for size := range len(storedSegment) + 1 {
		f.Add([]byte(storedSegment[:size]))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		l, s := &list{last: 100}, new(browser.Segment)
		if s.UnmarshalBinary(data) == nil {
			index := l.newIndex()
			index.Restore("p", []*browser.Segment{s})
			l.browse(t, "p LIKE 'ap%' OR p > 3", index)
		}
	})
}
