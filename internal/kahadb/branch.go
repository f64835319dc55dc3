package kahadb

import (
	"context"
	"iter"
	"maps"
	"math"
	"slices"

	"github.com/amqd/amqd/openwire"
)

// localFormatID marks the branches by which mKahaDB commits a local transaction in several stores.
const localFormatID = 61616

// A Branch is a prepared XA branch.
type Branch struct {
	XID openwire.XATransactionID
	// Ahead has the pieces of backlogs that come before the messages that it has acknowledged, and after those of earlier branches.
	Ahead []*Backlog

	dir   *Directory
	parts []branchPart
}

type branchPart struct {
	Operation
	journal  *journal
	at       location
	sequence int64 // of a message that was acknowledged
}

// An Operation is a message that a branch has sent or acknowledged.
type Operation struct {
	Message     *openwire.Message
	Destination openwire.Destination
	IsAck       bool
	// These name the durable subscription that acknowledged a topic's message.
	ClientID, Subscription string
}

// Operations yields what the branch has sent, in order, and then what it has acknowledged, in the order of its backlogs.
func (b *Branch) Operations() iter.Seq2[Operation, error] {
	return func(yield func(Operation, error) bool) {
		for _, part := range b.parts {
			op := part.Operation
			var err error
			op.Message, err = b.dir.message(part.journal, part.at)
			if !yield(op, err) || isFatal(err) {
				return
			}
		}
	}
}

// listBranches takes the messages that prepared branches have acknowledged out of their destinations.
func (d *Directory) listBranches(stores []*store) {
	branches := map[openwire.XATransactionID]*Branch{}
	for _, s := range stores {
		for _, id := range s.prepared() {
			b := branches[id.xid]
			if b == nil {
				b = &Branch{XID: id.xid, dir: d}
				branches[id.xid] = b
				d.Branches = append(d.Branches, b)
			}
			for _, op := range s.transactions[id].operations {
				if part, ok := s.takePart(op); ok {
					b.parts = append(b.parts, part)
				}
			}
		}
		s.transactions = nil
	}
}

// prepared lists the store's prepared branches, the oldest first.
func (s *store) prepared() []transactionID {
	ids := slices.DeleteFunc(slices.Collect(maps.Keys(s.transactions)), func(id transactionID) bool {
		return !id.isXA || !s.transactions[id].prepared
	})
	slices.SortFunc(ids, func(a, b transactionID) int {
		return s.transactions[a].operations[0].at.compare(s.transactions[b].operations[0].at)
	})
	return ids
}

// takePart reports false for an operation that has nothing left to act on.
func (s *store) takePart(op operation) (branchPart, bool) {
	part := branchPart{Operation: Operation{Destination: op.destination, IsAck: op.kind == kindRemove}, journal: s.journal, at: op.at}
	if !part.IsAck {
		return part, !op.destination.IsTemporary()
	}
	d := s.destinations[op.destination]
	if d == nil {
		return part, false
	}
	if sub := d.subscriptions[op.subscription]; sub != nil {
		info, err := unmarshal[openwire.SubscriptionInfo](s.dir.wire, sub.info)
		if err != nil {
			return part, false // listBacklogs reports it
		}
		part.ClientID, part.Subscription = info.ClientID, info.SubscriptionName
	}
	m, ok := d.remove(op.key, op.subscription)
	part.at, part.sequence = m.at, m.sequence
	return part, ok
}

// finishLocalBranches ends the local transactions that a crash caught between mKahaDB's stores.
// Each is prepared in its stores, then noted in txStore, and then committed. One without that note is rolled back.
func (d *Directory) finishLocalBranches(ctx context.Context, folder string, stores []*store) error {
	decided := map[transactionID]bool{}
	for _, s := range stores {
		for _, id := range s.prepared() {
			if id.xid.FormatID == localFormatID {
				decided[id] = false
			}
		}
	}
	if len(decided) == 0 {
		return nil
	}
	j, err := openJournal(folder, d.files)
	if err != nil {
		return err
	}
	err = j.scan(ctx, func(_ location, r *record) {
		if _, inDoubt := decided[r.transaction]; inDoubt && r.kind == kindPrepare {
			decided[r.transaction] = true
		}
	})
	damaged := slices.ContainsFunc(j.files, func(f *journalFile) bool {
		return slices.ContainsFunc(f.damage, func(d damage) bool { return !d.unfinished })
	})
	for _, s := range stores {
		for _, id := range s.prepared() {
			switch commit, isLocal := decided[id]; {
			case commit:
				s.commit(id, location{file: math.MaxInt32})
			case !isLocal || damaged:
				continue
			}
			delete(s.transactions, id)
		}
	}
	if damaged && slices.Contains(slices.Collect(maps.Values(decided)), false) {
		d.lossf("%s is damaged, so it is not known whether some local transactions were committed; they are kept as prepared branches of format %d, for you to commit or roll back",
			folder, localFormatID)
	}
	return err
}
