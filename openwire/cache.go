package openwire

import "math/bits"

// The marshal cache is a table of slots for each direction of a connection. The writer
// sends a value with the slot to keep it in, and later the slot alone. It may choose
// slots as it likes, and forget any of them at any time.

const (
	noSlot            = -1 // the reader is not to keep the value
	nullSlot          = 0  // is ours for null, the commonest value
	maxRememberedName = 256
	maxReceivedBytes  = 8 << 20 // of names in a peer's slots
)

// sentCache is the writer's side: a hash table of two-slot buckets, in which a new value
// displaces an old one. That needs neither a map nor a list of ages. The table starts
// small and grows while values are being displaced.
type sentCache struct {
	nullSent  bool
	atoms     []atom // slot i+1 holds atoms[i]; the length is 0 or a power of two
	displaced int
	latest    [16]uint8 // by type, where in atoms one was last found, which mostly spares the hash
}

const (
	minSentSlots = 16
	maxSentSlots = 256
)

// find returns the slot that holds a, or else the one to store it in.
func (s *sentCache) find(a *atom, slots int) (slot int, known bool) {
	switch {
	case a.kind == typeNull:
		return nullSlot, s.nullSent
	case slots <= minSentSlots || len(a.name)+len(a.qualifier) > maxRememberedName:
		return noSlot, false
	case s.atoms == nil:
		s.atoms = make([]atom, minSentSlots)
	}
	if slot := s.lookup(a); slot != noSlot {
		return slot, true
	}
	i := s.bucketOf(a)
	switch {
	case s.atoms[i].kind == typeNull:
		return i + 1, false
	case s.atoms[i+1].kind == typeNull:
		return i + 2, false
	}
	s.displaced++
	if size := 2 * len(s.atoms); s.displaced > size && size <= maxSentSlots && size < slots {
		s.atoms, s.displaced = make([]atom, size), 0
		return s.find(a, slots)
	}
	return i + 1 + s.displaced&1, false
}

// lookup returns the slot that holds a, which is not null, or else noSlot.
func (s *sentCache) lookup(a *atom) int {
	if s.atoms == nil {
		return noSlot
	}
	latest := &s.latest[int(a.kind)%len(s.latest)]
	if s.atoms[*latest].equal(a) {
		return int(*latest) + 1
	}
	first := s.bucketOf(a)
	for i := first; i < first+2; i++ {
		if s.atoms[i].equal(a) {
			*latest = uint8(i)
			return i + 1
		}
	}
	return noSlot
}

func (s *sentCache) bucketOf(a *atom) int {
	return bucket(hash(a.name, uint64(a.kind)<<56^uint64(a.session)<<32^uint64(a.number)), len(s.atoms))
}

func (s *sentCache) store(slot int, a *atom) {
	if slot == nullSlot {
		s.nullSent = true
	} else if slot != noSlot {
		s.atoms[slot-1] = *a
	}
}

// forget empties the cache, which is the way to stay sound when a frame is not sent.
func (s *sentCache) forget() {
	s.nullSent = false
	clear(s.atoms)
}

// receivedCache is the reader's side. It is paged, so that naming a high slot
// allocates no more than naming a low one.
type receivedCache struct {
	pages []*cachePage
	bytes int
}

const pageSlots = 16

type cachePage struct {
	atoms  [pageSlots]atom
	filled [pageSlots]bool
}

func (r *receivedCache) store(slot int, a *atom, c *codec) {
	if slot == noSlot || c.err != nil {
		return
	}
	if slot < 0 || slot >= c.slots() {
		c.failf("cache slot %d is outside the agreed %d", slot, c.slots())
		return
	}
	for len(r.pages) <= slot/pageSlots {
		r.pages = append(r.pages, nil)
	}
	page := r.pages[slot/pageSlots]
	if page == nil {
		page = new(cachePage)
		r.pages[slot/pageSlots] = page
	}
	old := &page.atoms[slot%pageSlots]
	r.bytes += len(a.name) + len(a.qualifier) - len(old.name) - len(old.qualifier)
	*old, page.filled[slot%pageSlots] = *a, true
	if r.bytes > maxReceivedBytes {
		c.failf("the marshal cache holds more than %d MiB", maxReceivedBytes>>20)
	}
}

// at returns nil for a slot that was never filled.
func (r *receivedCache) at(slot int) *atom {
	if n := uint(slot); n/pageSlots < uint(len(r.pages)) {
		if page := r.pages[n/pageSlots]; page != nil && page.filled[n%pageSlots] {
			return &page.atoms[n%pageSlots]
		}
	}
	return nil
}

func (r *receivedCache) load(slot int, a *atom, c *codec) {
	if found := r.at(slot); found != nil {
		*a = *found
	} else {
		c.failf("cache slot %d was never filled", slot)
	}
}

// recentNames saves allocating the ids and names that come again and again, above all
// from a peer without a marshal cache.
type recentNames struct {
	names *[64]string // in buckets of two, the newer first
}

func (r *recentNames) get(encoded []byte, c *cursor) string {
	if r.names == nil {
		r.names = new([64]string)
	}
	i := bucket(hash(encoded, 0), len(r.names))
	for _, name := range r.names[i : i+2] {
		if name == string(encoded) {
			return name
		}
	}
	name := c.text(encoded)
	r.names[i], r.names[i+1] = name, r.names[i]
	return name
}

// recentTransactions saves boxing a transaction's id for each of its messages and acks.
type recentTransactions struct {
	ids  [4]TransactionID
	next int
}

func (r *recentTransactions) get(a *atom, c *codec) TransactionID {
	for _, id := range &r.ids {
		if id != nil && c.atomOf(id) == *a {
			return id
		}
	}
	id := a.value().(TransactionID)
	r.ids[r.next], r.next = id, (r.next+1)%len(r.ids)
	return id
}

// hash is quick and fixed, so that equal conversations give equal bytes. A peer that
// makes names collide only loses the caches' help.
func hash[T string | []byte](s T, seed uint64) uint64 {
	const multiplier = 0x9e3779b97f4a7c15
	h := (seed + 1) * multiplier
	for ; len(s) >= 8; s = s[8:] {
		h = (bits.RotateLeft64(h, 29) ^ word(s)) * multiplier
	}
	var tail uint64
	for i := range len(s) {
		tail = tail<<8 | uint64(s[i])
	}
	return (bits.RotateLeft64(h, 29) ^ tail) * multiplier
}

// bucket returns an even index below size, from the hash's best-mixed bits.
func bucket(hash uint64, size int) int {
	return int((hash>>32)*uint64(size)>>32) &^ 1
}
