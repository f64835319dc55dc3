package trouble

import (
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
	"unicode/utf8"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/openwire"
)

func happen(r *Record, kind Kind, queue, client string) {
	r.Add(Event{Kind: kind, Destination: openwire.Queue(queue), Client: Client{ID: client}}, func() string { return "text" })
}

func matching(r *Record, kind Kind, queue string) []Entry {
	return slices.DeleteFunc(r.Entries(), func(e Entry) bool { return e.Kind != kind || queue != "" && e.Destination != "queue://"+queue })
}

func total(entries []Entry) (n int64) {
	for _, e := range entries {
		n += e.Count
	}
	return n
}

func TestFloodIsCountedWholeAndPushesNothingOut(t *testing.T) {
	const flood = 100_000
	for name, c := range map[string]struct{ queues, clients, entries int }{
		"one client":           {1, 1, 1},
		"a client for each":    {1, flood, newPerDestination + 1},
		"ten thousand queues":  {10_000, 1, newPerKind + 1},
		"many queues, clients": {7, 1000, newPerKind + 1},
	} {
		synctest.Test(t, func(t *testing.T) {
			r := NewRecord()
			happen(r, SlowConsumer, "q0", "billing-7")
			happen(r, Expired, "rare", "shop")
			for n := range flood {
				happen(r, Expired, fmt.Sprint("q", n%c.queues), fmt.Sprint("c", n%c.clients))
			}
			expired := matching(r, Expired, "")
			if len(expired) > c.entries+1 || total(expired) != flood+1 {
				t.Errorf("%s: %d entries count %d", name, len(expired), total(expired))
			}
			if len(matching(r, SlowConsumer, "q0")) != 1 || len(matching(r, Expired, "rare")) != 1 {
				t.Errorf("%s: the earlier trouble is gone", name)
			}
			for _, e := range expired {
				// No entry may put on one client, or one queue, what happened to others.
				if !e.OtherClients && e.Count > int64(flood/max(c.queues, c.clients)) || !e.OtherDestinations && e.Count > int64(flood/c.queues+1) {
					t.Errorf("%s: %+v", name, e)
				}
			}
		})
	}
}

func TestQueueThatIsAlwaysInTroublePushesOutItsOwnPast(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := NewRecord()
		happen(r, Expired, "rare", "shop")
		happen(r, Full, "rare", "shop")
		flood := func(d time.Duration) {
			for n := range int(d / (10 * time.Second)) {
				happen(r, Expired, "noisy", fmt.Sprint(n))
				time.Sleep(10 * time.Second)
			}
		}
		flood(stale - time.Hour)
		if len(matching(r, Expired, "")) != EntriesPerKind || len(matching(r, Expired, "rare")) != 1 {
			t.Fatalf("it has %d entries, and of the rare queue %+v", len(matching(r, Expired, "")), matching(r, Expired, "rare"))
		}
		flood(2 * time.Hour)
		if len(matching(r, Expired, "rare")) != 0 || len(matching(r, Full, "rare")) != 1 {
			t.Errorf("a stale entry must give way to its own kind only, and got %+v", matching(r, Full, ""))
		}
	})
}

func TestEndAndRepeat(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, began := NewRecord(), time.Now()
		happen(r, SlowConsumer, "q", "a")
		happen(r, SlowConsumer, "q", "b")
		time.Sleep(time.Minute)
		r.End(Event{Kind: SlowConsumer, Destination: openwire.Queue("q"), Client: Client{ID: "a"}})
		if got := r.Entries(); !got[0].Ended.IsZero() || got[1].ClientID != "a" || !got[1].Ended.Equal(time.Now()) {
			t.Fatalf("got %+v", got)
		}
		happen(r, SlowConsumer, "q", "a")
		if got := r.Entries()[1]; got.Count != 2 || !got.Ended.IsZero() || !got.Since.Equal(began) || !got.Time.Equal(time.Now()) {
			t.Fatalf("got %+v", got)
		}
	})
}

func TestLongNamesAreCutBetweenCharacters(t *testing.T) {
	r, long := NewRecord(), "x"+strings.Repeat("€", 1<<16)
	happen(r, Full, long, long)
	if e := r.Entries()[0]; len(e.ClientID) > longestText || len(e.Destination) > longestText || !utf8.ValidString(e.ClientID) {
		t.Errorf("got %+v", e)
	}
}

type fakeStore struct {
	mu      sync.Mutex
	entries map[uint64][]byte
	writes  int
	full    bool
}

func (s *fakeStore) Trouble() (map[uint64][]byte, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return maps.Clone(s.entries), nil
}

func (s *fakeStore) MayPutTrouble() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return !s.full
}

func (s *fakeStore) PutTrouble(entries map[uint64][]byte) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.writes++
	maps.Copy(s.entries, entries)
	return nil
}

func (s *fakeStore) setFull(full bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.full = full
}

// holds reports whether a restart would find what r has.
func (s *fakeStore) holds(t *testing.T, r *Record) bool {
	synctest.Wait()
	loaded, err := Load(s)
	if err != nil {
		t.Fatal(err)
	}
	inUTC := func(entries []Entry) []Entry {
		for i, e := range entries {
			entries[i].Since, entries[i].Time, entries[i].Ended = e.Since.UTC(), e.Time.UTC(), e.Ended.UTC()
		}
		return entries
	}
	return reflect.DeepEqual(inUTC(loaded.Entries()), inUTC(r.Entries()))
}

func TestSaving(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, s := NewRecord(), &fakeStore{entries: map[uint64][]byte{}}
		ctx, stop := context.WithCancel(t.Context())
		go r.Save(ctx, s)
		time.Sleep(time.Hour)
		happen(r, Full, "q", "shop")
		if !s.holds(t, r) || s.writes != 1 {
			t.Fatalf("the first trouble took %d writes, and left %d entries", s.writes, len(s.entries))
		}
		for range 10_000 {
			happen(r, Expired, "q", "shop")
			time.Sleep(time.Millisecond)
		}
		time.Sleep(savePause)
		if !s.holds(t, r) || s.writes > 12 {
			t.Fatalf("ten seconds of flood took %d writes, and left %d entries", s.writes, len(s.entries))
		}

		s.setFull(true)
		happen(r, BridgeDown, "", "east")
		time.Sleep(time.Minute)
		if s.holds(t, r) {
			t.Fatal("it wrote to a store that may not be written")
		}
		s.setFull(false)
		time.Sleep(savePause)
		if !s.holds(t, r) {
			t.Fatal("it did not write once it could")
		}

		happen(r, Full, "q", "a")
		synctest.Wait()
		happen(r, Full, "q", "b")
		stop()
		if !s.holds(t, r) {
			t.Fatal("a stop lost the last change")
		}
	})
}

func TestStoreStaysBoundedAcrossRestarts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &fakeStore{entries: map[uint64][]byte{7: []byte(`{"number":9,"kind":"OfALaterRelease","later":1}`)}}
		ended, stop := context.WithCancel(t.Context())
		stop()
		for restart := range 10 {
			r, _ := Load(s)
			for n := range 100 {
				happen(r, Expired, fmt.Sprint(restart, n), "shop")
			}
			r.Save(ended, s)
			if all := r.Entries(); !s.holds(t, r) || all[0].Kind != "OfALaterRelease" || len(s.entries) > EntriesPerKind+1 {
				t.Fatalf("the store has %d entries, and the record %d from %+v", len(s.entries), len(all), all[0])
			}
		}
		s.entries[7] = []byte("{")
		if r, err := Load(s); err == nil || len(r.Entries()) != EntriesPerKind {
			t.Errorf("with one unreadable entry, got %d and %v", len(r.Entries()), err)
		}
	})
}

// BenchmarkFlood is what the record adds to one expiry.
func BenchmarkFlood(b *testing.B) {
	for _, names := range []int{1, 100_000} {
		events := make([]broker.Event, names)
		for n := range events {
			m := &openwire.Message{ProducerID: openwire.ProducerID{ConnectionID: openwire.ConnectionID(fmt.Sprint("ID:shop-", n))}}
			events[n] = broker.MessageEvent{Kind: broker.Expired, Message: m, Destination: openwire.Queue(fmt.Sprint("q", n))}
		}
		b.Run(fmt.Sprint(names, "-queues"), func(b *testing.B) {
			b.ReportAllocs()
			l := NewListener(NewRecord())
			for n := 0; b.Loop(); n++ {
				l.Observe(nil, events[n%names])
			}
		})
	}
}

func TestTemporaryDestinationsCrowdOutNoOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := NewRecord()
		const periods = 30
		for p := range periods {
			for n := range 100 {
				replies := openwire.Destination{Kind: openwire.KindTempQueue, Name: fmt.Sprintf("ID:shop:%d:%d", p, n)}
				r.Add(Event{Kind: Expired, Destination: replies, Client: Client{ID: "shop"}}, func() string { return "text" })
			}
			happen(r, Expired, "orders", "billing")
			time.Sleep(period)
		}
		if got := matching(r, Expired, "orders"); len(got) != periods {
			t.Errorf("orders has %d entries, want %d", len(got), periods)
		}
		for _, e := range r.Entries() {
			if e.Count > 1 && !e.OtherDestinations {
				t.Errorf("one destination is blamed for others: %+v", e)
			}
		}
	})
}
