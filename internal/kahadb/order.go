package kahadb

import (
	"cmp"
	"slices"

	"github.com/amqd/amqd/openwire"
)

// A partName identifies a backlogPart.
type partName struct {
	journal      *journal
	destination  openwire.Destination
	subscription subscriptionName // zero for a queue
}

func (p branchPart) ackedFrom() partName {
	return partName{p.journal, p.Destination, subscriptionName{p.ClientID, p.Subscription}}
}

// sortAcks puts the branch's acks behind its sends, in the order of their backlogs, and returns a copy of them.
func (b *Branch) sortAcks() []branchPart {
	acks := slices.DeleteFunc(slices.Clone(b.parts), func(p branchPart) bool { return !p.IsAck })
	slices.SortFunc(acks, compareAcks)
	b.parts = append(slices.DeleteFunc(b.parts, func(p branchPart) bool { return p.IsAck }), acks...)
	return acks
}

func compareAcks(a, b branchPart) int {
	return cmp.Or(compareNames(a.Destination, b.Destination), cmp.Compare(a.ClientID, b.ClientID),
		cmp.Compare(a.Subscription, b.Subscription), cmp.Compare(a.sequence, b.sequence))
}

// orderBranches sorts the branches by what they have acknowledged, and gives each its Ahead.
// A branch cannot be split, so where others lie between its messages, these move forward. None moves back.
func (d *Directory) orderBranches() {
	acks := map[*Branch][]branchPart{}
	for _, b := range d.Branches {
		acks[b] = b.sortAcks()
	}
	slices.SortStableFunc(d.Branches, func(a, b *Branch) int { return slices.CompareFunc(acks[a], acks[b], compareAcks) })

	// Going backwards, find for each branch the first message that it or a later one has acknowledged.
	first := map[partName]int64{}
	for _, b := range slices.Backward(d.Branches) {
		acks[b] = slices.CompactFunc(acks[b], func(x, y branchPart) bool { return x.ackedFrom() == y.ackedFrom() })
		for i := range acks[b] {
			ack := &acks[b][i]
			if later, found := first[ack.ackedFrom()]; found {
				ack.sequence = min(ack.sequence, later)
			}
			first[ack.ackedFrom()] = ack.sequence
		}
	}

	type ownedPart struct {
		*backlogPart
		owner *Backlog
	}
	parts := map[partName]ownedPart{}
	for _, b := range d.Backlogs {
		for i := range b.parts {
			p := &b.parts[i]
			parts[partName{p.journal, p.destination, subscriptionName{b.ClientID, b.Subscription}}] = ownedPart{p, b}
		}
	}
	for _, b := range d.Branches {
		for _, ack := range acks[b] {
			if p, found := parts[ack.ackedFrom()]; found {
				b.Ahead = append(b.Ahead, p.owner.with(p.takeBefore(ack.sequence)))
			}
		}
	}
}

// takeBefore returns the messages before a sequence that no earlier call has returned.
func (p *backlogPart) takeBefore(sequence int64) backlogPart {
	piece, rest := *p, p.messages[p.ahead:]
	n, _ := slices.BinarySearchFunc(rest, sequence, func(m waitingMessage, n int64) int { return cmp.Compare(m.sequence, n) })
	piece.messages, piece.ahead = rest[:n], 0
	p.ahead += n
	return piece
}

// Rest returns the backlog without what is in any [Branch.Ahead].
func (b *Backlog) Rest() *Backlog {
	parts := slices.Clone(b.parts)
	for i, p := range parts {
		parts[i].messages, parts[i].ahead = p.messages[p.ahead:], 0
	}
	return b.with(parts...)
}

func (b *Backlog) with(parts ...backlogPart) *Backlog {
	piece := *b
	piece.parts = parts
	return &piece
}
