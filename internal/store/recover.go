package store

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/cockroachdb/pebble/v2"
)

// Recover returns the state after the commits done so far. It reads no message,
// so it is quick at any depth, and may be called at any time.
func (s *Store) Recover() (State, error) {
	if err := s.db.Acquire(); err != nil {
		return State{}, err
	}
	defer s.db.Release()
	s.writeMu.Lock()
	defer s.writeMu.Unlock()
	if err := s.db.Err(); err != nil || s.db.Pebble() == nil {
		return State{}, err
	}

	state := State{Queues: s.catalog.states(), LastSequence: s.applier.head.lastSequence}
	var err error
	state.Branches, err = s.applier.readBranches()
	if err == nil {
		state.Fingerprints, err = s.applier.readFingerprints()
	}
	if err != nil {
		return State{}, fmt.Errorf("recover the store in %s: %w", s.opts.Dir, s.withRemedy(s.db.Explain(err)))
	}
	return state, nil
}

// states must not run while a batch is being applied.
func (c *catalog) states() []QueueState {
	queues := slices.SortedFunc(maps.Values(c.queues), func(a, b *queue) int {
		return cmp.Compare(a.record.ID, b.record.ID)
	})
	states := slices.Grow([]QueueState(nil), len(queues))
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, q := range queues {
		states = append(states, q.stateLocked())
	}
	return states
}

// load reads the bookkeeping into memory.
func (s *Store) load() error {
	a := s.applier
	queues := make(map[QueueID]*queue)
	var garbage int64
	for _, table := range []struct {
		prefix byte
		read   func(key []byte, d *decoder)
	}{
		{prefixHead, func(_ []byte, d *decoder) { a.head, garbage = d.head() }},
		{prefixQueue, func(_ []byte, d *decoder) {
			q := &queue{keyPrefix: keyPrefix(d.uint()), record: d.queue()}
			queues[q.record.ID] = q
			if q.isHistory() {
				a.histories[q.record.Destination] = q
			}
		}},
		{prefixCounters, func(key []byte, d *decoder) {
			if q := queues[QueueID(keyNumber(key))]; q != nil {
				d.counters(q)
			} else if !s.readOnly { // an inspection may have left out the table with its record
				d.fail()
			}
		}},
		{prefixStaged, func(key []byte, d *decoder) { a.bodies.staged[BodyID(keyNumber(key))] = int32(d.uint()) }},
		{prefixDropped, func(key []byte, d *decoder) {
			a.dropped = append(a.dropped, droppedQueue{keyPrefix(keyNumber(key)), bytes.Clone(d.rest)})
		}},
	} {
		if err := a.each(table.prefix, table.read); err != nil {
			return err
		}
	}
	s.catalog.mu.Lock()
	s.catalog.queues = queues
	s.catalog.mu.Unlock()
	if s.readOnly {
		return nil
	}
	s.db.NoteDeleted(garbage)
	if a.head.bytes == uncounted {
		a.head.bytes = a.recount()
	}
	s.publishBytes()
	if err := s.raiseFormat(); err != nil { // a snapshot brings only the store's own folder
		return err
	}
	if s.role == roleReplica {
		return nil // the leader's transactions outlive this node's restart
	}
	return s.dropAbandonedBodies()
}

// dropAbandonedBodies frees what was staged by transactions that never prepared.
func (s *Store) dropAbandonedBodies() error {
	a := s.applier
	abandoned, err := a.abandonedBodies()
	if len(abandoned) == 0 {
		return err
	}
	for _, id := range abandoned {
		a.unstage(id)
	}
	a.freeUnreferencedBodies()
	return s.write(pebble.NoSync)
}

// abandonedBodies lists, in order, the staged bodies that no branch names.
func (a *applier) abandonedBodies() ([]BodyID, error) {
	if len(a.bodies.staged) == 0 {
		return nil, nil
	}
	branches, err := a.readBranches()
	if err != nil {
		return nil, err
	}
	abandoned := maps.Clone(a.bodies.staged)
	for _, branch := range branches {
		for _, send := range branch.Sends {
			delete(abandoned, send.Body)
		}
	}
	return slices.Sorted(maps.Keys(abandoned)), nil
}

func (a *applier) readBranches() (branches []Branch, err error) {
	err = a.each(prefixBranch, func(_ []byte, d *decoder) { branches = append(branches, d.branch()) })
	return branches, err
}

// each reads the records under a prefix, in order.
func (a *applier) each(prefix byte, read func(key []byte, d *decoder)) error {
	it, err := a.db.NewIter(&pebble.IterOptions{LowerBound: []byte{prefix}, UpperBound: []byte{prefix + 1}})
	if err != nil {
		return err
	}
	defer it.Close()
	var d decoder
	for ok := it.First(); ok; ok = it.Next() {
		d.rest, err = it.ValueAndErr()
		if err != nil {
			return err
		}
		read(it.Key(), &d)
		if d.err != nil {
			return fmt.Errorf("key %q: %w", it.Key(), d.err)
		}
	}
	return it.Error()
}
