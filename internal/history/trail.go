// Package history says what has happened to a message, and finds past messages by their properties.
//
// A Trail is the steps of one message in one queue or subscription. It is stored, and is
// bounded however often the message is delivered. An index Segment proposes the
// past messages that a selector may match. Package broker records and searches both.
package history

import (
	"encoding/binary"
	"strings"
)

// A Kind is a kind of Step. Its values are stored.
type Kind uint8

// The steps on a message's way.
const (
	Sent         Kind = iota + 1 // by a client, or over a bridge from the broker Other
	Arrived                      // from the destination Other, in the way that Detail names
	Due                          // the scheduler has released it
	Delivered                    // to a client, or over a bridge to the broker Other
	Returned                     // by its consumer, unacknowledged
	RolledBack                   // with the transaction that had acknowledged it
	Interrupted                  // the broker died, and a consumer may have had it
	Omitted                      // stands for Count steps, and names who had the last delivery up to there
	NotForwarded                 // the bridge that had it has not passed it on; Steps shows only the end that follows
)

// The steps that end a trail.
const (
	Acknowledged Kind = iota + 32
	Expired           // and became a dead letter in Other, if that is set
	DeadLettered      // to Other
	Discarded
	Moved // to Other
	Purged
	Forwarded   // to the broker Other
	Rescheduled // the redelivery policy will bring it back
	Deleted     // with its queue or subscription
)

// What the Detail of an Arrived step may be.
const (
	AsDeadLetter = "dead letter"
	ByMove       = "move"
	ByCopy       = "copy"
	ByRetry      = "retry"
	ByReplay     = "replay"
)

// Unseen is the Detail of a Returned step if the application never had the message.
const Unseen = "unseen"

var kindNames = map[Kind]string{
	Sent: "sent", Arrived: "arrived", Due: "due", Delivered: "delivered", Returned: "returned", RolledBack: "rolled_back",
	Interrupted: "interrupted", Omitted: "omitted", Acknowledged: "acknowledged", Expired: "expired", DeadLettered: "dead_lettered",
	Discarded: "discarded", Moved: "moved", Purged: "purged", Forwarded: "forwarded", Rescheduled: "rescheduled", Deleted: "deleted",
}

// String returns the name that the API uses.
func (k Kind) String() string { return kindNames[k] }

// Names returns the names of some kinds, between spaces.
func Names(kinds []Kind) string {
	names := make([]string, len(kinds))
	for i, k := range kinds {
		names[i] = k.String()
	}
	return strings.Join(names, " ")
}

// Ends lists the kinds that end a trail.
var Ends = []Kind{Acknowledged, Expired, DeadLettered, Discarded, Moved, Purged, Forwarded, Rescheduled, Deleted}

// A Step is one thing that has happened to a message.
type Step struct {
	Kind           Kind
	At             int64  // epoch milliseconds
	ClientID, User string // of the client, or the user of the operator
	Other          string // a destination or a broker; see Kind
	Detail         string
	Count          uint64 // for Omitted

	// These are for an end.
	Sequence     uint64 // that the message had in its queue, which says in what order messages arrived
	Subscription string // that held it, as CLIENT:NAME or, unless it is durable, as CLIENT
	NoBody       bool   // the body was not kept
}

// NamesDestination reports whether Other is a destination, and not a broker or empty.
func (s Step) NamesDestination() bool {
	return s.Other != "" && (s.Kind == Arrived || s.Kind == Expired || s.Kind == DeadLettered || s.Kind == Moved)
}

// A Trail is a list of steps, as it is stored. The zero value is empty.
//
// Each step is its kind, a byte with a bit for each field that follows, its time, and those fields in
// the order of the bits. Numbers are varints, and a string is its length and its bytes.
type Trail string

const (
	// maxText is how much of a name or a cause is kept.
	maxText = 256
	// A trail beyond maxTrailBytes keeps headBytes of its first steps and tailBytes of its last.
	maxTrailBytes = 4 << 10
	headBytes     = 1 << 10
	tailBytes     = 1536
)

// texts and numbers list the optional fields, in the order of their bits.
func (s *Step) texts() [5]*string {
	return [...]*string{&s.ClientID, &s.User, &s.Other, &s.Detail, &s.Subscription}
}
func (s *Step) numbers() [2]*uint64 { return [...]*uint64{&s.Count, &s.Sequence} }

const (
	firstNumberBit = 5
	noBodyBit      = 7
)

// With returns t and one more step. Steps in the middle of a long trail give way to one that counts them.
func (t Trail) With(s Step) Trail {
	var space [512]byte
	longer := s.appendTo(append(space[:0], t...))
	if len(longer) > maxTrailBytes {
		return Trail(longer).shortened()
	}
	return Trail(longer)
}

func (s *Step) appendTo(dst []byte) []byte {
	present := len(dst) + 1
	dst = binary.AppendVarint(append(dst, byte(s.Kind), 0), s.At)
	for i, text := range s.texts() {
		if kept := cut(*text); kept != "" {
			dst[present] |= 1 << i
			dst = append(binary.AppendUvarint(dst, uint64(len(kept))), kept...)
		}
	}
	for i, n := range s.numbers() {
		if *n != 0 {
			dst[present] |= 1 << (firstNumberBit + i)
			dst = binary.AppendUvarint(dst, *n)
		}
	}
	if s.NoBody {
		dst[present] |= 1 << noBodyBit
	}
	return dst
}

// IsCut reports whether a text of a Step may be only the beginning of what it was.
func IsCut(text string) bool { return strings.HasSuffix(text, cutMark) }

const cutMark = "…"

func cut(text string) string {
	if len(text) <= maxText {
		return text
	}
	return strings.ToValidUTF8(text[:maxText-len(cutMark)], "") + cutMark
}

func (t Trail) shortened() Trail {
	var head []byte
	omitted := Step{Kind: Omitted}
	rest := t
	for len(rest) > tailBytes {
		s, after := rest.next()
		size := len(rest) - len(after)
		switch {
		case s.Kind == Omitted:
			omitted.Count += s.Count
		case omitted.Count == 0 && (len(head) == 0 || len(head)+size <= headBytes):
			head = append(head, rest[:size]...)
		default:
			omitted.Count++
		}
		if s.Kind == Delivered || s.Kind == Omitted {
			omitted.ClientID, omitted.User, omitted.Other = s.ClientID, s.User, s.Other
		}
		omitted.At, rest = s.At, after
	}
	return Trail(omitted.appendTo(head)) + rest
}

// next returns the first step and those after it. A malformed step ends the trail.
func (t Trail) next() (s Step, rest Trail) {
	if len(t) < 2 {
		return Step{}, ""
	}
	present := t[1]
	s.Kind, s.NoBody, rest = Kind(t[0]), present>>noBodyBit != 0, t[2:]
	at := rest.takeNumber()
	s.At = int64(at>>1) ^ -int64(at&1)
	for i, text := range s.texts() {
		if present>>i&1 != 0 {
			size := rest.takeNumber()
			size = min(size, uint64(len(rest)))
			*text, rest = string(rest[:size]), rest[size:]
		}
	}
	for i, n := range s.numbers() {
		if present>>(firstNumberBit+i)&1 != 0 {
			*n = rest.takeNumber()
		}
	}
	return s, rest
}

func (t *Trail) takeNumber() uint64 {
	n, size := binary.Uvarint([]byte((*t)[:min(len(*t), binary.MaxVarintLen64)]))
	if size <= 0 {
		size = len(*t)
	}
	*t = (*t)[size:]
	return n
}

// Last returns the last step as Steps does, or the zero Step.
func (t Trail) Last() (last Step) {
	var delivery Step
	for t != "" {
		last, t = t.next()
		last = last.after(&delivery)
	}
	return last
}

// Steps returns the steps, oldest first.
func (t Trail) Steps() (steps []Step) {
	var s, delivery Step
	for t != "" {
		s, t = t.next()
		if s = s.after(&delivery); s.Kind != NotForwarded {
			steps = append(steps, s)
		}
	}
	return steps
}

// after completes a step from the latest delivery, which it updates. What a consumer does is stored
// without its name, and to be acknowledged by another broker is to be forwarded.
func (s Step) after(delivery *Step) Step {
	switch s.Kind {
	case Delivered, Omitted:
		*delivery = s
	case NotForwarded:
		delivery.Kind = NotForwarded
	case Interrupted:
		*delivery = Step{}
	case Acknowledged, Returned, RolledBack:
		s.ClientID, s.User, s.Other = delivery.ClientID, delivery.User, delivery.Other
		switch {
		case s.Kind != Acknowledged || s.Other == "":
		case delivery.Kind == NotForwarded:
			s.Kind, s.Detail = Discarded, "the bridge did not pass it on"
		default:
			s.Kind = Forwarded
		}
	}
	return s
}
