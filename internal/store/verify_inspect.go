package store

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cockroachdb/pebble/v2"

	"github.com/amqd/amqd/internal/store/engine"
	"github.com/amqd/amqd/openwire"
)

// recoveredPrefix starts the name of a queue for messages whose own queue's record is lost.
const recoveredPrefix = "amqd.recovered."

// An inspection finds all that can still be read of a store, and changes nothing.
type inspection struct {
	Report
	opts    Options
	history history
	end     *engine.LogPosition // where the logs stop being usable; nil if they do not

	store *Store // nil if nothing can be read
	// older is the store without its damaged tables, or nil if there are none. A
	// damaged table hides what others hold between its keys, which this shows. It
	// may also show messages that the damaged table recorded as consumed.
	older       *Store
	lostRecords bool // store is older, since the records of the queues cannot be read
	damagedData bool // a table or a blob file is damaged, or messages are missing
}

func inspect(ctx context.Context, opts Options) (*inspection, error) {
	x := &inspection{opts: opts}
	if err := x.note(x.open(ctx)); err != nil {
		x.close()
		return nil, err
	}
	return x, nil
}

func (x *inspection) close() {
	for _, s := range []*Store{x.store, x.older} {
		if s != nil {
			_ = s.Close() // nothing was written
		}
	}
}

// open returns a [*engine.DamageError] if nothing can be read.
func (x *inspection) open(ctx context.Context) (err error) {
	h := &x.history
	*h, err = readHistory(x.opts)
	if err != nil && (!engine.IsDamage(err) || h.files == nil) {
		return err
	}
	if loss := h.loss(x.opts); err == nil && loss != nil {
		x.Damage = append(x.Damage, loss)
		x.end = &h.end
	}
	if !h.exists {
		return nil
	}
	tables, err := x.checkFiles(ctx)
	if err != nil {
		return err
	}
	current, err := x.openWithLogs()
	if err != nil {
		return err
	}
	if len(tables) > 0 {
		x.older, err = openReadOnly(x.opts, engine.View{LogsEnd: x.end, Assumed: h.files, Emptied: tables})
	}
	if err == nil {
		err = x.load(current)
	}
	if x.store != current {
		_ = current.Close() // nothing was written
	}
	return err
}

// checkFiles returns the names of the damaged tables.
func (x *inspection) checkFiles(ctx context.Context) (tables []string, err error) {
	disk := x.opts.FS
	for _, name := range x.history.files {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		damage := engine.CheckFile(disk, disk.PathJoin(x.opts.Dir, storeFolder, name))
		if err := x.note(damage); err != nil {
			return nil, err
		}
		x.damagedData = x.damagedData || damage != nil
		if damage != nil && engine.IsTable(name) {
			tables = append(tables, name)
		}
	}
	return tables, nil
}

// openWithLogs stops at damage in a log that the history has not shown, as in one of format 1.
func (x *inspection) openWithLogs() (*Store, error) {
	s, err := openReadOnly(x.opts, engine.View{LogsEnd: x.end, Assumed: x.history.files})
	damage, ok := errors.AsType[*engine.DamageError](err)
	if !ok || !engine.IsLog(damage.File) {
		return s, err
	}
	name := filepath.Base(damage.File)
	x.Damage = append(x.Damage, damage)
	x.end = &engine.LogPosition{Name: name, Offset: x.history.readable[name]}
	return openReadOnly(x.opts, engine.View{LogsEnd: x.end, Assumed: x.history.files})
}

// load reads the records of the queues.
func (x *inspection) load(current *Store) error {
	err := current.load()
	if err == nil {
		_, err = current.applier.readBranches()
	}
	switch {
	case err == nil && x.older != nil:
		x.older.catalog.queues = copyQueues(current.catalog.queues)
		fallthrough
	case err == nil:
		x.store = current
		return nil
	case x.older == nil:
		return current.db.Explain(err)
	}
	if err := x.older.load(); err != nil {
		return x.older.db.Explain(err)
	}
	x.store, x.older = x.older, nil
	x.lostRecords = true
	x.Losses = append(x.Losses, "the records of queues, subscriptions and prepared transactions are damaged: "+
		"some of those may be missing, and some that were deleted may be back")
	return x.store.rebuildCatalog()
}

// copyQueues returns queues for a second store to read, whose probes must not move the first one's marks.
func copyQueues(queues map[QueueID]*queue) map[QueueID]*queue {
	copies := make(map[QueueID]*queue, len(queues))
	for id, q := range queues {
		copies[id] = &queue{keyPrefix: q.keyPrefix, record: q.record}
		for _, kr := range q.keyRanges {
			copies[id].keyRanges = append(copies[id].keyRanges, &keyRange{id: kr.id, low: kr.low, count: kr.count})
		}
	}
	return copies
}

// rebuildCatalog gives every key prefix that has messages a queue with a key range for each
// priority, since the records that say where messages are cannot be trusted.
func (s *Store) rebuildCatalog() error {
	byPrefix := make(map[keyPrefix]*queue)
	for _, q := range s.catalog.queues {
		byPrefix[q.keyPrefix] = q
		q.keyRanges = nil
	}
	it, err := s.db.Pebble().NewIter(&pebble.IterOptions{LowerBound: []byte{prefixMessages}, UpperBound: []byte{prefixMessages + 1}})
	if err != nil {
		return err
	}
	defer it.Close()
	// The last sequence is out of date too, so the new ids lie far beyond it.
	base := s.applier.head.lastSequence + 1<<32
	for ok := it.First(); ok; {
		number := keyPrefix(keyNumber(it.Key()))
		q := byPrefix[number]
		if q == nil {
			name := openwire.Queue(fmt.Sprint(recoveredPrefix, number))
			q = &queue{keyPrefix: number, record: Queue{ID: QueueID(base) + QueueID(number), Destination: name}}
			s.catalog.queues[q.record.ID] = q
		}
		for priority := range uint8(priorities) {
			q.keyRanges = append(q.keyRanges, &keyRange{id: priority})
		}
		ok = it.SeekGE(numberKey(nil, prefixMessages, number+1))
	}
	return it.Error()
}

// readMessages counts what can be read and what cannot. It calls keep, unless that is nil, with each message.
func (x *inspection) readMessages(ctx context.Context, keep func(Item) error) error {
	if x.store == nil {
		return nil
	}
	for _, q := range x.store.catalog.states() {
		if q.Kind == KindIndex {
			continue // a broker builds it again
		}
		r := salvageReader{ctx: ctx, inspection: x, keep: keep, queue: q.ID}
		var counted int64
		for priority, count := range q.Counts {
			if q.Kind == KindHistory && priority != PastPriority {
				break // its index, likewise
			}
			counted += count
			if count == 0 && !x.lostRecords {
				continue
			}
			if err := r.readPriority(uint8(priority)); err != nil {
				return err
			}
		}
		if q.Kind != KindHistory && q.Kind != KindDeleted {
			x.Messages += r.certain + r.doubtful
		}
		x.noteLoss(q.Queue, counted, &r)
	}
	slices.Sort(x.Losses)
	return nil
}

func (x *inspection) noteLoss(q Queue, counted int64, r *salvageReader) {
	var loss string
	switch {
	case x.lostRecords && strings.HasPrefix(q.Destination.Name, recoveredPrefix):
		loss = fmt.Sprintf("%s takes %s whose queue or subscription is not known", q.describe(), countOf(r.doubtful, "message"))
	case x.lostRecords && r.skipped > 0:
		loss = fmt.Sprintf("%s: %s cannot be read", q.describe(), countOf(r.skipped, "message"))
	case x.lostRecords, r.certain >= counted:
		return
	case r.doubtful > 0:
		loss = fmt.Sprintf("%s: %d of %s cannot be read; older files supply %d, some of which may have been consumed",
			q.describe(), counted-r.certain, countOf(counted, "message"), r.doubtful)
	default:
		loss = fmt.Sprintf("%s: %d of %s cannot be read", q.describe(), counted-r.certain, countOf(counted, "message"))
	}
	x.Losses = append(x.Losses, loss)
	x.damagedData = true
}

// isSystemError reports whether an error of a read is the system's, and says nothing of the data.
func isSystemError(err error) bool {
	_, failed := errors.AsType[*fs.PathError](err)
	return failed && !engine.IsDamage(err) && !errors.Is(err, fs.ErrNotExist)
}
