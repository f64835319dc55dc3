package trouble

import (
	"cmp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/amqd/amqd/openwire"
)

const (
	// EntriesPerKind bounds the record.
	EntriesPerKind = 200
	// period is how long an entry may go on counting repeats.
	period = 10 * time.Minute
	// In one period, a kind gets at most so many entries for one destination, and in all.
	// Beyond those, one further entry counts the rest.
	newPerDestination = 10
	newPerKind        = 50
	// stale is the age from which an entry gives way to any other.
	stale = 24 * time.Hour
	// temporaryPrefix begins an entry's name of a temporary queue or topic.
	temporaryPrefix = "temp-"
)

// A Record is the trouble that one broker remembers. Any goroutine may use it.
type Record struct {
	changed chan struct{} // holds a token once there may be something to save

	mu       sync.Mutex
	kinds    map[Kind]*kindEntries
	number   uint64 // the last that was given out
	nextSlot uint64
	unsaved  bool // some slot is
}

// A slot is an entry and its place in the store.
type slot struct {
	Entry
	id      uint64
	unsaved bool
}

// kindEntries are those of one kind.
type kindEntries struct {
	slots []*slot

	// These are of the current period.
	began          time.Time
	counting       map[likeness]*slot
	perDestination map[openwire.Destination]int // by shareOf
}

// A likeness is what the events that one entry counts have in common.
type likeness struct {
	destination               openwire.Destination
	reason, clientID          string
	anyClient, anyDestination bool
}

// NewRecord returns an empty record.
func NewRecord() *Record {
	return &Record{changed: make(chan struct{}, 1), kinds: map[Kind]*kindEntries{}}
}

// Add records an event. It calls describe, under the record's lock, only if the event begins an entry.
func (r *Record) Add(e Event, describe func() string) {
	now := time.Now()
	r.mu.Lock()
	defer r.mu.Unlock()
	k := r.kindLocked(e.Kind)
	if now.Sub(k.began) >= period {
		k.began, k.counting, k.perDestination = now, map[likeness]*slot{}, map[openwire.Destination]int{}
	}
	like, s := k.find(e)
	if s == nil {
		s = r.takeSlotLocked(k, now)
		s.Entry = newEntry(e, describe(), now)
		k.counting[like] = s
		k.perDestination[shareOf(like.destination)]++
	} else if like.anyClient {
		s.OtherClients, s.OtherDestinations = true, like.anyDestination || like.destination.IsTemporary()
	}
	s.Count++
	s.Time, s.Ended = now, time.Time{}
	r.markChangedLocked(s)
}

// find returns the entry that counts e, or nil and the likeness of the entry to begin.
func (k *kindEntries) find(e Event) (likeness, *slot) {
	like := likeness{destination: e.Destination, reason: e.Reason, clientID: e.Client.ID}
	if s := k.counting[like]; s != nil {
		return like, s
	}
	if share := shareOf(e.Destination); k.perDestination[share] >= newPerDestination {
		like = likeness{destination: share, anyClient: true}
		if s := k.counting[like]; s != nil {
			return like, s
		}
	}
	if len(k.counting) >= newPerKind {
		like = likeness{anyClient: true, anyDestination: true}
	}
	return like, k.counting[like]
}

// shareOf returns the destination whose share of the record d uses. The temporary ones have one
// between them, since a client may make one for each request, and they would crowd out all others.
func shareOf(d openwire.Destination) openwire.Destination {
	if d.IsTemporary() {
		return openwire.Destination{Kind: openwire.KindTempQueue, Name: ">"}
	}
	return d
}

// share is shareOf for an entry.
func (s *slot) share() string {
	if strings.HasPrefix(s.Destination, temporaryPrefix) {
		return temporaryPrefix
	}
	return s.Destination
}

// End notes that a client's latest trouble of a kind is over, whatever its reason was.
func (r *Record) End(e Event) {
	destination, clientID := Shorten(e.Destination.String()), Shorten(e.Client.ID)
	r.mu.Lock()
	defer r.mu.Unlock()
	var latest *slot
	for _, s := range r.kindLocked(e.Kind).slots {
		alike := s.ClientID == clientID && s.Destination == destination && !s.OtherClients
		if alike && (latest == nil || s.Number > latest.Number) {
			latest = s
		}
	}
	if latest != nil && latest.Ended.IsZero() {
		latest.Ended = time.Now()
		r.markChangedLocked(latest)
	}
}

// Entries returns a copy of them all, by number.
func (r *Record) Entries() []Entry {
	all := []Entry{}
	r.mu.Lock()
	for _, k := range r.kinds {
		for _, s := range k.slots {
			all = append(all, s.Entry)
		}
	}
	r.mu.Unlock()
	slices.SortFunc(all, func(a, b Entry) int { return cmp.Compare(a.Number, b.Number) })
	return all
}

// NextNumber numbers an event that is listed among the entries, but is not kept here.
func (r *Record) NextNumber() uint64 {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.number++
	return r.number
}

func (r *Record) kindLocked(kind Kind) *kindEntries {
	k := r.kinds[kind]
	if k == nil {
		k = new(kindEntries)
		r.kinds[kind] = k
	}
	return k
}

func (r *Record) markChangedLocked(s *slot) {
	r.number++
	s.Number, s.unsaved = r.number, true
	if r.unsaved {
		return
	}
	r.unsaved = true
	select {
	case r.changed <- struct{}{}:
	default:
	}
}

func (r *Record) takeSlotLocked(k *kindEntries, now time.Time) *slot {
	if len(k.slots) >= EntriesPerKind {
		return k.leastNeeded(now)
	}
	s := &slot{id: r.nextSlot}
	r.nextSlot++
	k.slots = append(k.slots, s)
	return s
}

// leastNeeded returns the oldest entry if that is stale. Otherwise it is the oldest of the destination
// that has the most, so that a queue which is always in trouble pushes out only its own past.
func (k *kindEntries) leastNeeded(now time.Time) *slot {
	counting := map[*slot]bool{}
	for _, s := range k.counting {
		counting[s] = true
	}
	closed := slices.DeleteFunc(slices.Clone(k.slots), func(s *slot) bool { return counting[s] })
	slices.SortFunc(closed, func(a, b *slot) int { return cmp.Compare(a.Number, b.Number) })
	if now.Sub(closed[0].Time) >= stale {
		return closed[0]
	}
	counts := map[string]int{}
	for _, s := range closed {
		counts[s.share()]++
	}
	return slices.MaxFunc(closed, func(a, b *slot) int { return cmp.Compare(counts[a.share()], counts[b.share()]) })
}
