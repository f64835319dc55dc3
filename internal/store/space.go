package store

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/amqd/amqd/internal/store/engine"
)

// ErrDiskFull is wrapped by the errors of [Store.Full] and [Store.Reserve].
var ErrDiskFull = errors.New("the disk is full")

const (
	defaultReserveBytes = 256 << 20

	// Free space is measured before a write, once this much has passed or been
	// written. Only while the disk is full is it also measured on a timer.
	spaceCheckInterval = time.Second
	spaceCheckBytes    = 1 << 20

	// unknownRoom is the room of a disk that cannot say how much it has.
	unknownRoom = math.MaxInt64 / 4
	// nearlyFull is the room from which memtables are worth counting.
	nearlyFull = 4 << 30
)

// Reserve sets aside the disk space for a message of a size, or says why it
// cannot. The caller calls Settle once the message is written or given up.
func (s *Store) Reserve(size int64) error {
	w := &s.space
	cost := w.cost(size)
	w.claimed.Add(cost)
	err := s.Full()
	if err != nil {
		w.claimed.Add(-cost)
	}
	return err
}

// Claim is Reserve for a write that cannot be refused.
func (s *Store) Claim(size int64) { s.space.claimed.Add(s.space.cost(size)) }

// Settle ends a reservation. Its space counts as used until the disk is next measured.
func (s *Store) Settle(size int64) { s.space.settled.Add(s.space.cost(size)) }

// HasRoom reports whether Reserve would succeed. It never touches the disk.
func (s *Store) HasRoom(size int64) bool { return s.space.room() >= s.space.cost(size) }

// Room returns the bytes that new messages may still take on the fullest disk of
// the group, and whether the disk can say.
func (s *Store) Room() (bytes int64, known bool) {
	s.space.refresh()
	room := s.space.room()
	return max(room, 0), room < unknownRoom/2
}

// RoomHere is Room for this node's disk alone. It is negative within the reserve.
func (s *Store) RoomHere() int64 { return s.space.roomHere() }

// Full returns an error while there is no room for new messages.
func (s *Store) Full() error {
	w := &s.space
	if w.room() < 0 {
		w.refresh()
	}
	if w.room() >= 0 {
		return nil
	}
	return w.fullError()
}

// FullHere is Full for this node's disk alone.
func (s *Store) FullHere() error {
	if s.space.roomHere() >= 0 {
		return nil
	}
	return s.space.fullHereError()
}

// TooFullToMove reports whether even the room for moves is gone, on any disk of the
// group. Only what frees space should then be written.
func (s *Store) TooFullToMove() bool {
	w := &s.space
	if w.room() >= 0 {
		return false
	}
	w.refresh()
	return w.room()+headroom(w.reserve.Load())/2 < 0
}

// A Neighbour is the node of a group that has the least room.
type Neighbour struct {
	Node string
	Room int64 // its RoomHere

	settled int64 // spaceWatch.settled when Room was reported
}

// SetNeighbour has reservations fit another node's disk too. Nil means that there is none.
func (s *Store) SetNeighbour(n *Neighbour) {
	if n != nil {
		n.settled = s.space.settled.Load()
	}
	s.space.neighbour.Store(n)
}

// ShareDisk counts what a scratch store has yet to flush against this store's room.
func (s *Store) ShareDisk(scratch *Store) { s.space.scratch.Store(scratch) }

// ShareDiskWithLog is ShareDisk for the database that holds a replica's log.
func (s *Store) ShareDiskWithLog(log *engine.DB) { s.space.log.Store(log) }

// FreeSpace returns the bytes available on the store's disk, and the disk's size.
func (s *Store) FreeSpace() (free, total int64, err error) { return s.space.measure() }

// A spaceWatch keeps writes out of the disk's reserve.
//
// A measurement cannot show what is still on its way to the disk. So writers
// claim space before they write, and a claim counts until a measurement that
// began after it was settled.
type spaceWatch struct {
	store     *Store
	scratch   atomic.Pointer[Store]
	log       atomic.Pointer[engine.DB]
	neighbour atomic.Pointer[Neighbour]

	claimed, settled atomic.Int64 // totals since the start
	limit            atomic.Int64 // the total of claims that leaves no room
	free, reserve    atomic.Int64 // as last measured

	mu        sync.Mutex
	checked   time.Time
	accounted int64 // settled, as of checked
	written   int64 // since checked
	wasFull   bool
	ballast   ballast
	timer     *time.Timer
	stopped   bool
}

func (w *spaceWatch) init(s *Store) {
	w.store = s
	w.ballast.opts = s.opts
	w.limit.Store(unknownRoom)
}

func (o Options) reserve(diskSize int64) int64 {
	return cmp.Or(o.ReserveBytes, min(defaultReserveBytes, diskSize/8))
}

// headroom is kept above the reserve for what messages cost after they were
// admitted. Moves may take half of it, and the rest is for the compactions that follow them.
func headroom(reserve int64) int64 { return max(reserve/4, min(reserve, 8<<20)) }

// floor is the free space that compactions leave to the log and the next flush.
func (w *spaceWatch) floor() int64 {
	return min(w.reserve.Load()/4, 2*cmp.Or(w.store.opts.MemTableBytes, engine.DefaultMemTableBytes))
}

// cost counts a message's copies: in a write-ahead log and in a table, and in a replica in Raft's log too.
func (w *spaceWatch) cost(size int64) int64 {
	if w.store.role == roleReplica {
		return 3 * size
	}
	return 2 * size
}

func (w *spaceWatch) roomHere() int64 { return w.limit.Load() - w.claimed.Load() }

func (w *spaceWatch) room() int64 {
	room := w.roomHere()
	if n := w.neighbour.Load(); n != nil {
		room = min(room, n.Room+n.settled-w.claimed.Load())
	}
	return room
}

func (w *spaceWatch) fullError() error {
	if n := w.neighbour.Load(); n != nil && w.roomHere() >= 0 {
		return fmt.Errorf("%w on node %q; consume messages, free disk space there, or stop that node", ErrDiskFull, n.Node)
	}
	return w.fullHereError()
}

func (w *spaceWatch) fullHereError() error {
	return fmt.Errorf("%w: %s has %s free, too little to write more and keep the reserve of %s; consume messages or free disk space",
		ErrDiskFull, w.store.opts.Dir, humanize.IBytes(uint64(w.free.Load())), humanize.IBytes(uint64(w.reserve.Load())))
}

func (w *spaceWatch) measure() (free, total int64, err error) {
	opts := &w.store.opts
	usage, err := opts.FS.GetDiskUsage(opts.Dir)
	return int64(usage.AvailBytes), int64(usage.TotalBytes), err
}

func (w *spaceWatch) beforeWrite(size int64) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.written += size
	if w.written >= spaceCheckBytes || time.Since(w.checked) >= spaceCheckInterval {
		w.checkLocked()
	}
}

// refresh measures again, unless the answer can hardly have changed.
func (w *spaceWatch) refresh() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.settled.Load() != w.accounted || time.Since(w.checked) >= spaceCheckInterval/10 {
		w.checkLocked()
	}
}

func (w *spaceWatch) check() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.checkLocked()
}

func (w *spaceWatch) checkLocked() {
	if w.stopped {
		return
	}
	// Bytes go from a claim to a memtable to the disk, so reading in that order misses none.
	w.checked = time.Now()
	w.written = 0
	w.accounted = w.settled.Load()
	var unflushed int64
	if w.free.Load() < nearlyFull {
		unflushed = w.store.unflushed() + w.scratch.Load().unflushed()
		if log := w.log.Load(); log != nil {
			unflushed += log.UnflushedBytes()
		}
	}
	free, total, err := w.measure()
	if err != nil || total == 0 { // some disks cannot say
		w.free.Store(unknownRoom)
		return
	}
	reserve := w.store.opts.reserve(total)
	if w.store.role != roleScratch {
		free -= w.ballast.adjust(free, reserve)
	}
	room := free - unflushed - reserve - headroom(reserve)
	w.free.Store(free)
	w.reserve.Store(reserve)
	w.limit.Store(w.accounted + room)
	w.announceLocked(room < 0)
}

// announceLocked logs a change, and keeps measuring a full disk, to which nobody may be writing.
func (w *spaceWatch) announceLocked(full bool) {
	switch log := w.store.opts.Logger; {
	case w.store.role == roleScratch:
		return // the durable store reports on the same disk
	case full && !w.wasFull:
		log.Warn(w.fullHereError())
	case !full && w.wasFull:
		log.Infof("the disk of %s has room again", w.store.opts.Dir)
	}
	w.wasFull = full
	switch {
	case w.roomHere() >= 0:
	case w.timer == nil:
		w.timer = time.AfterFunc(spaceCheckInterval, w.check)
	default:
		w.timer.Reset(spaceCheckInterval)
	}
}

// beforeOpen makes room for a recovery, and afterOpen sets aside as much as it can for the next.
func (w *spaceWatch) beforeOpen() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.checkLocked()
	if w.free.Load() < w.reserve.Load()/2 {
		w.ballast.releaseForRecovery()
	}
}

func (w *spaceWatch) afterOpen() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.ballast.opened = true
	w.checkLocked()
}

func (w *spaceWatch) stop() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.stopped = true
	if w.timer != nil {
		w.timer.Stop()
	}
}

// unflushed returns the size of the memtables of a store, which may be nil.
func (s *Store) unflushed() int64 {
	if s == nil {
		return 0
	}
	return s.db.UnflushedBytes()
}
