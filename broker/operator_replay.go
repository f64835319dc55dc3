package broker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"slices"

	"github.com/amqd/amqd/internal/history"
	"github.com/amqd/amqd/internal/store"
	"github.com/amqd/amqd/openwire"
)

// These properties mark a message that a replay has sent: when, in epoch milliseconds, and from which queue's history.
const (
	ReplayedAtProperty   = "amqdReplayedAt"
	ReplayedFromProperty = "amqdReplayedFrom"
)

const (
	// replayPickBytes is the memory that it takes to remember one chosen message.
	replayPickBytes = 96
	replayBatch     = 512
)

// A ReplayOp sends the chosen messages of a queue's history again, each once, in the order in which they first arrived.
type ReplayOp struct {
	Queue openwire.Destination
	To    openwire.Destination // zero is Queue
	PastSelection
	Ends   []history.Kind // if any, only the messages that ended in one of these ways
	Limit  int64          // zero is none
	DryRun bool
}

// ReplayCount is what a ReplayOp has chosen.
type ReplayCount struct {
	Matched int64            `json:"matched"` // and can be sent
	NoBody  int64            `json:"no_body"` // left out, as history has not kept their bodies
	Ended   map[string]int64 `json:"ended"`   // Matched, by how they last ended
}

// A replayPick is one chosen message.
type replayPick struct {
	arrival uint64 // the sequence with which it first arrived
	number  uint64 // in the history
	size    int32
	end     history.Kind
	noBody  bool
}

type replayRun struct {
	ReplayOp
	Operator
	work     *Deferred
	history  store.QueueState
	progress *Progress
	held     int64 // of the memory budget
}

// Replay carries op out in atomic batches. Progress counts as Stranded the messages that nothing
// would receive, or that were trimmed from the history meanwhile.
func (o Operator) Replay(ctx context.Context, op ReplayOp, progress *Progress) (count ReplayCount, err error) {
	op.To = cmp.Or(op.To, op.Queue)
	if err := cmp.Or(o.checkName(op.Queue), o.checkName(op.To)); err != nil {
		return count, err
	}
	count.Ended = map[string]int64{}
	err = o.do(func(work *Deferred) error {
		x := &replayRun{ReplayOp: op, Operator: o, work: work, progress: progress}
		defer func() { o.b.budget.Memory.AddTables(-x.held) }()
		picks, err := x.choose(ctx, &count)
		for err == nil && !op.DryRun && len(picks) > 0 {
			picks, err = x.sendSome(ctx, picks)
		}
		return err
	})
	return count, err
}

// findHistory reports whether the queue has any history, and refuses one that never will.
func (x *replayRun) findHistory(ctx context.Context) (found bool, err error) {
	if x.b.storage.Store != nil {
		all, err := x.awaitDeleted(ctx)
		if err != nil {
			return false, err
		}
		if i := x.indexOf(store.KindHistory, all); i >= 0 {
			x.history = all[i]
			return true, nil
		}
	}
	if _, err := x.HistoryPatterns(); err != nil {
		return false, fmt.Errorf("history is off for %s, because %w", x.Queue, err)
	}
	if !x.KeepsHistory(x.Queue) {
		return false, Refusef(ErrInvalid, `history is off for %s; set "history: {keep: 24h}" for it under destinations`, x.Queue)
	}
	return false, nil
}

// awaitDeleted returns the store's histories once all that has left the queue is in them. If the queue was deleted, that takes a while.
func (x *replayRun) awaitDeleted(ctx context.Context) ([]store.QueueState, error) {
	for pause := firstMovePause; ; pause = x.b.pause(pause) {
		busy := x.b.keepingDeleted.Load() > 0
		if err := x.work.wait(func(done Reply) { x.b.sync(x.work, done) }); err != nil {
			return nil, err
		}
		all := x.b.storage.Store.Histories()
		if !busy && x.indexOf(store.KindDeleted, all) < 0 {
			return all, nil
		}
		if err := x.interrupted(ctx); err != nil {
			return nil, err
		}
	}
}

func (x *replayRun) indexOf(kind store.QueueKind, all []store.QueueState) int {
	return slices.IndexFunc(all, func(h store.QueueState) bool { return h.Kind == kind && h.Destination == x.Queue })
}

// choose returns the messages to send, in order.
func (x *replayRun) choose(ctx context.Context, count *ReplayCount) ([]replayPick, error) {
	if found, err := x.findHistory(ctx); !found {
		return nil, err
	}
	var picks []replayPick
	var failure error
	seen, identify := map[[2]uint64]int{}, newMessageHasher()
	err := x.b.eachPast(ctx, x.history, x.PastSelection, func(past pastMessage) bool {
		if !x.wants(past.end.Kind) {
			return true
		}
		pick := replayPick{past.end.Sequence, past.Ref.Sequence, past.Ref.Size, past.end.Kind, past.end.NoBody}
		id := identify(past.Message)
		if i, repeated := seen[id]; repeated {
			picks[i] = picks[i].merged(pick)
			return true
		}
		seen[id] = len(picks)
		picks = append(picks, pick)
		failure = x.holdMemory(len(picks))
		return failure == nil
	})
	if err := cmp.Or(failure, err); err != nil {
		return nil, err
	}
	all := len(picks)
	picks = slices.DeleteFunc(picks, func(p replayPick) bool { return p.noBody })
	count.NoBody = int64(all - len(picks))
	slices.SortFunc(picks, func(a, b replayPick) int { return cmp.Compare(a.arrival, b.arrival) })
	if x.Limit > 0 {
		picks = picks[:min(int64(len(picks)), x.Limit)]
	}
	count.Matched = int64(len(picks))
	for _, p := range picks {
		count.Ended[p.end.String()]++
	}
	return picks, nil
}

// wants leaves out, unless they are asked for, the messages that the redelivery policy brings back by itself.
func (x *replayRun) wants(end history.Kind) bool {
	return slices.Contains(x.Ends, end) || len(x.Ends) == 0 && end != history.Rescheduled
}

// merged returns one pick for two stays of a message: the first that has a body, and the later one's end.
func (p replayPick) merged(later replayPick) replayPick {
	later.arrival = min(p.arrival, later.arrival)
	if !p.noBody {
		later.number, later.size, later.noBody = p.number, p.size, false
	}
	return later
}

// newMessageHasher tells messages apart. An id is not enough: the clients of some
// protocols choose their own, and the dead letters of one message from several queues share one.
func newMessageHasher() func(*openwire.Message) [2]uint64 {
	seeds := [...]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()}
	return func(m *openwire.Message) [2]uint64 {
		identity := struct {
			id              string
			failedIn        openwire.Destination
			timestamp, body uint64
		}{id: m.MessageID.String(), timestamp: uint64(m.Timestamp), body: maphash.Bytes(seeds[0], m.Content)}
		if IsDeadLetter(m) {
			identity.failedIn = m.OriginalDestination
		}
		return [...]uint64{maphash.Comparable(seeds[0], identity), maphash.Comparable(seeds[1], identity)}
	}
}

// holdMemory has the budget count so many picks.
func (x *replayRun) holdMemory(picks int) error {
	const step = 64 << 10
	if int64(picks)*replayPickBytes <= x.held+step {
		return nil
	}
	memory := &x.b.budget.Memory
	if !memory.TablesFit(step) {
		return fmt.Errorf("%w: there is no memory to put more than %d messages in order; replay a shorter time, or raise the memory limit",
			ErrLimit, picks)
	}
	memory.AddTables(step)
	x.held += step
	return nil
}

// sendSome makes one change of the first picks, and returns the others.
func (x *replayRun) sendSome(ctx context.Context, picks []replayPick) (rest []replayPick, err error) {
	n, bytes := 0, int64(0)
	for ; n < min(len(picks), replayBatch) && bytes < bulkCommitBytes; n++ {
		bytes += int64(picks[n].size)
	}
	x.b.budget.Memory.Borrow(bytes)
	defer x.b.budget.Memory.Return(bytes)
	messages, err := x.read(ctx, picks[:n])
	if err != nil {
		return nil, err
	}
	settle, err := x.b.reserveLarge(bytes)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrNoSpace, err)
	}
	defer settle()
	ch := &change{b: x.b, atomic: true}
	var done int64
	var refused error
	for rest = picks; len(picks)-len(rest) < n && refused == nil && !ch.isFull(); rest = rest[1:] {
		var sent bool
		sent, refused = x.send(ch, messages[rest[0].number])
		if sent {
			done++
		} else if refused == nil {
			x.progress.Stranded.Add(1)
		}
	}
	err = x.work.wait(func(done Reply) { ch.commit(x.work, done) })
	if err == nil {
		x.progress.Done.Add(done)
	}
	x.b.waitForDisk(x.work)
	return rest, errors.Join(err, refused)
}

// read returns, by number, those of the picks that the history still has.
func (x *replayRun) read(ctx context.Context, picks []replayPick) (map[uint64]*openwire.Message, error) {
	numbers := make([]uint64, len(picks))
	for i, p := range picks {
		numbers[i] = p.number
	}
	slices.Sort(numbers)
	span := store.Range{
		Queue: x.history.ID, Priorities: 1 << store.PastPriority, After: numbers[0] - 1, UpTo: numbers[len(numbers)-1], Only: numbers,
	}
	messages := make(map[uint64]*openwire.Message, len(picks))
	return messages, x.b.eachStored(ctx, x.b.storage.Store, span, func(it store.Item) bool {
		messages[it.Ref.Sequence] = x.b.loadPast(x.Queue, it).Message
		return true
	})
}

// send adds to ch the arrival of a past message, which may be nil. It reports false if that goes nowhere.
func (x *replayRun) send(ch *change, past *openwire.Message) (bool, error) {
	if past == nil {
		return false, nil
	}
	b, work := x.b, x.work
	m, err := withProperties(past, map[string]any{ReplayedAtProperty: work.now(), ReplayedFromProperty: x.Queue.String()})
	if err != nil {
		return false, err
	}
	b.renew(work, m)
	m.Destination, m.Expiration = x.To, 0 // its time to live may have run out long ago
	p := plan{msg: m}
	if x.To == x.Queue { // whose composites and mirrors had their copies the first time
		var d *destination
		d, err = b.getOrCreate(work, x.To, nil)
		p.destinations = []*destination{d}
	} else {
		p, err = b.route(work, m, nil)
	}
	if err != nil || b.countPlaces(work, p) == 0 {
		return false, err
	}
	if limitErr := b.checkLimits(p, nil); limitErr != nil {
		return false, limitErr
	}
	ch.add(work, b.arriving(work, p, history.Step{Kind: history.Arrived, User: x.user, Other: x.Queue.String(), Detail: history.ByReplay}))
	return true, nil
}
