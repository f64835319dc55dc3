package kahadb

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"

	"github.com/amqd/amqd/openwire"
)

// A store is one KahaDB: a broker's only one, or one of mKahaDB's.
type store struct {
	recovery
	destinations map[openwire.Destination]*destination
	transactions map[transactionID]*transaction // open or prepared
}

// A recovery is what a store of messages and the scheduler's have in common.
type recovery struct {
	dir     *Directory
	journal *journal
	checkpoint

	indexPath   string
	indexExists bool
	indexErr    error   // why the index is not used
	filesInUse  []int32 // at the checkpoint, besides those with messages
}

type transaction struct {
	operations []operation
	prepared   bool
}

// An operation adds or removes a message.
type operation struct {
	kind         kind
	destination  openwire.Destination
	key          messageKey
	subscription string
	at           location
}

func (d *Directory) readStore(ctx context.Context, folder, indexFolder string) (*store, error) {
	s := &store{transactions: map[transactionID]*transaction{}}
	if err := s.open(d, folder, filepath.Join(indexFolder, storeIndexName), s.loadIndex); err != nil {
		return nil, err
	}
	if err := s.scan(ctx, s.confirm, s.unconfirmed); err != nil {
		return nil, err
	}
	if s.indexErr != nil {
		s.destinations = map[openwire.Destination]*destination{}
		s.reportNoIndex("empty queues may be left out, and a queue or subscription that was deleted may be back")
	}
	return s, s.journal.replay(ctx, s.replayFrom(), s.apply)
}

// open fails only if a file cannot be read. An index that is missing or damaged is done without.
func (r *recovery) open(d *Directory, folder, indexPath string, loadIndex func() error) (err error) {
	r.dir, r.indexPath = d, indexPath
	if r.journal, err = openJournal(folder, d.files); err != nil {
		return err
	}
	r.indexErr = loadIndex()
	r.indexExists = !errors.Is(r.indexErr, fs.ErrNotExist)
	if _, unreadable := errors.AsType[*fs.PathError](r.indexErr); unreadable && r.indexExists || errors.Is(r.indexErr, errOldScheduler) {
		return r.indexErr
	}
	return nil
}

// scan checks the journal, and the index against it. confirm is shown each record, and
// unconfirmed then yields the locations in the index whose records it has not been shown.
func (r *recovery) scan(ctx context.Context, confirm visitor, unconfirmed func(yield func(location) bool)) error {
	marks := map[location]bool{r.last: true, r.firstOpen: true}
	err := r.journal.scan(ctx, func(at location, rec *record) {
		if at == r.last || at == r.firstOpen {
			delete(marks, at)
		}
		if at == r.fileMap {
			r.filesInUse = readFileMap(rec.payload)
		}
		confirm(at, rec)
	})
	check := func(at location) bool {
		if r.indexErr == nil && r.journal.isWhole(at) {
			r.indexErr = fmt.Errorf("it does not agree with %s at byte %d", r.journal.pathOf(at.file), at.offset)
		}
		return r.indexErr == nil
	}
	maps.Keys(marks)(check)
	unconfirmed(check)
	if r.indexErr != nil {
		r.checkpoint = checkpoint{}
	}
	return err
}

func (s *store) loadIndex() error {
	x, err := openIndex(s.indexPath)
	if err != nil {
		return err
	}
	defer x.close()
	s.checkpoint = x.checkpoint
	s.destinations, err = x.load()
	return err
}

func (s *store) confirm(at location, r *record) {
	d := s.destinations[r.destination]
	if d == nil || r.kind != kindAdd && r.kind != kindUpdate {
		return
	}
	key := keyOf(r.id)
	if m, known := d.messages[key]; known && m.at == at {
		m.inJournal = true
		d.messages[key] = m
	}
}

func (s *store) unconfirmed(yield func(location) bool) {
	for _, d := range s.destinations {
		for _, m := range d.messages {
			if !m.inJournal && !yield(m.at) {
				return
			}
		}
	}
}

// apply takes from the records before the checkpoint only their transactions. Classic
// applies them again, but files among them may be gone, and the index has the outcome.
func (s *store) apply(at location, r *record) {
	isNew := s.last.before(at)
	switch r.kind {
	case kindAdd, kindRemove:
		op := operation{r.kind, r.destination, keyOf(r.id), r.subscription, at}
		if isNew {
			op.destination = s.destination(r.destination).name // shares the string
		}
		if r.transaction != (transactionID{}) {
			tx := s.transaction(r.transaction)
			tx.operations = append(tx.operations, op)
		} else if isNew {
			s.perform(op, at)
		}
	case kindPrepare:
		if tx := s.transactions[r.transaction]; tx != nil {
			tx.prepared = true
		}
	case kindCommit:
		if isNew {
			s.commit(r.transaction, at)
		}
		delete(s.transactions, r.transaction)
	case kindRollback:
		delete(s.transactions, r.transaction)
	case kindTrace:
		if r.brokerStart { // it forgot the open ones, and a client may use their ids again
			maps.DeleteFunc(s.transactions, func(_ transactionID, tx *transaction) bool { return !tx.prepared })
		}
	default:
		if isNew {
			s.applyToDestination(at, r)
		}
	}
}

func (s *store) applyToDestination(at location, r *record) {
	switch {
	case r.kind == kindUpdate:
		d, key := s.destination(r.destination), keyOf(r.id)
		// Otherwise the update is a message's only record. But a topic's that the index lacks has been acknowledged by all.
		if updated := d.update(key, at); !updated && (s.indexErr != nil || d.name.IsQueue()) {
			d.add(key, at, at)
		}
	case r.kind == kindRemoveDestination:
		delete(s.destinations, r.destination)
	case r.kind == kindSubscription && r.payload != nil:
		s.destination(r.destination).subscribe(r, at)
	case r.kind == kindSubscription:
		d := s.destination(r.destination)
		d.unsubscribe(r.subscription)
		if len(d.subscriptions) == 0 { // Classic forgets a topic with its last subscription
			delete(s.destinations, d.name)
		}
	}
}

// destination creates one if need be. The journal has no record of that.
func (s *store) destination(name openwire.Destination) *destination {
	d := s.destinations[name]
	if d == nil {
		d = newDestination(name)
		s.destinations[name] = d
	}
	return d
}

func (s *store) transaction(id transactionID) *transaction {
	tx := s.transactions[id]
	if tx == nil {
		tx = new(transaction)
		s.transactions[id] = tx
	}
	return tx
}

func (s *store) commit(id transactionID, now location) {
	if tx := s.transactions[id]; tx != nil {
		for _, op := range tx.operations {
			s.perform(op, now)
		}
	}
}

func (s *store) perform(op operation, now location) {
	switch d := s.destinations[op.destination]; {
	case d == nil: // it was removed before the commit
	case op.kind == kindAdd:
		d.add(op.key, op.at, now)
	default:
		d.remove(op.key, op.subscription)
	}
}
