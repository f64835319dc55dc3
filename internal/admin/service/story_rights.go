package service

import (
	"slices"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/internal/history"
	"github.com/amqd/amqd/openwire"
)

// unreadable stands for the name of a destination in a story.
const unreadable = "a destination that you may not read"

// hideUnreadable takes out of the stays, which are all in destinations that the caller may read, what they say of any other.
func (m *foundMessage) hideUnreadable(mayRead func(openwire.Destination) bool) {
	for i := range m.stays {
		stay := &m.stays[i]
		stay.Destination = readablePart(stay.Destination, mayRead) // a job may be for a list
		if origin := stay.Message.OriginalDestination; !origin.IsZero() {
			stay.Message.OriginalDestination = readablePart(origin, mayRead)
			if stay.Message.OriginalDestination.IsZero() {
				hideSend(stay)
				delete(m.causes, stay.Sequence)
			}
		}
		for j, step := range stay.Steps {
			if step.NamesDestination() && step.Other != unreadable {
				stay.Steps[j].Other = readableName(step.Other, mayRead)
			}
		}
	}
}

// readablePart returns name if all its members may be read, or else the first that may, or else zero.
func readablePart(name openwire.Destination, mayRead func(openwire.Destination) bool) openwire.Destination {
	members := name.Members()
	if !slices.ContainsFunc(members, func(d openwire.Destination) bool { return !mayRead(d) }) {
		return name
	}
	if i := slices.IndexFunc(members, mayRead); i >= 0 {
		return members[i]
	}
	return openwire.Destination{}
}

func readableName(text string, mayRead func(openwire.Destination) bool) string {
	name, err := openwire.ParseDestination(text, openwire.KindQueue)
	if err == nil && !history.IsCut(text) { // the rights to a name need not be those to its beginning
		if part := readablePart(name, mayRead); !part.IsZero() {
			return part.String()
		}
	}
	return unreadable
}

// hideSend replaces the steps before a message was routed to a stay with one that says no more than that.
func hideSend(stay *broker.Stay) {
	before, _ := beginningOf(*stay)
	if len(before) == 0 || stay.Steps[0].Other != "" { // a bridge has sent it to the stay's own destination
		return
	}
	routed := history.Step{Kind: history.Arrived, At: stay.Steps[len(before)-1].At, Other: unreadable}
	stay.Steps = append([]history.Step{routed}, stay.Steps[len(before):]...)
}
