package browser

import "github.com/amqd/amqd/selector"

// A Selection chooses messages. The zero value chooses all.
type Selection struct {
	Selector *selector.Selector
	IDs      []string // if any, only the first message with each of these JMSMessageIDs
	At       Position // if not zero, only the message there, since several may share an id
}

// A Position is a place in a queue's delivery order. Zero is before the first message.
type Position uint64

// A Position has the sequence in its low bits, and the index of the list above them.
const sequenceBits = 60

// PositionOf returns the position of a sequence in a list.
func PositionOf(list int, sequence uint64) Position {
	return Position(uint64(list)<<sequenceBits | sequence)
}

func (p Position) split() (list int, sequence uint64) {
	return int(p >> sequenceBits), uint64(p) & (1<<sequenceBits - 1)
}

// A Search looks for the selected messages beyond a position.
type Search struct {
	Selection
	After Position
}

// Walk is Snapshot.Walk for what the search finds among the messages that q holds when it begins.
func (s Search) Walk(q Queue, visit func(Item), pause func() error) error {
	snapshot := s.snapshot(q)
	if len(s.IDs) == 0 {
		return snapshot.Walk(visit, pause)
	}
	missing := make(map[string]bool, len(s.IDs))
	for _, id := range s.IDs {
		missing[id] = true
	}
	visitMissing := func(it Item) {
		if id := it.Message.MessageID.String(); missing[id] {
			delete(missing, id)
			visit(it)
		}
	}
	return snapshot.Walk(visitMissing, func() error {
		if err := pause(); err != nil || len(missing) > 0 {
			return err
		}
		return ErrStop
	})
}

func (s Search) snapshot(q Queue) *Snapshot {
	upTo := q.Tail() // or a busy producer, or a consumer that rejects retries, could outrun it
	from, lists := s.After, q.Lists()
	if s.At != 0 {
		list, sequence := s.At.split()
		from = max(from, s.At-1)
		lists = min(lists, list+1)
		upTo = min(upTo, sequence)
	}
	snapshot := &Snapshot{Selector: s.Selector}
	for list, after := from.split(); list < lists; list, after = list+1, 0 {
		snapshot.Add(q, list, after, upTo)
	}
	return snapshot
}
