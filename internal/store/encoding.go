package store

import (
	"encoding/binary"
	"errors"

	"github.com/amqd/amqd/openwire"
)

// Batches and stored values share these encodings. Integers are varints, and a
// string is its length and its bytes.

var errMalformed = errors.New("malformed record")

func appendString(dst []byte, s string) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(s))), s...)
}

func appendUints(dst []byte, values ...uint64) []byte {
	for _, v := range values {
		dst = binary.AppendUvarint(dst, v)
	}
	return dst
}

// A decoder remembers its first failure and returns zeros from then on, so a
// caller checks err once, after reading a whole record.
type decoder struct {
	rest []byte
	err  error
}

func (d *decoder) fail() { d.rest, d.err = nil, errMalformed }

func (d *decoder) uint() uint64 {
	v, n := binary.Uvarint(d.rest)
	if n <= 0 {
		d.fail()
		return 0
	}
	d.rest = d.rest[n:]
	return v
}

func (d *decoder) int() int64 {
	v, n := binary.Varint(d.rest)
	if n <= 0 {
		d.fail()
		return 0
	}
	d.rest = d.rest[n:]
	return v
}

// take returns the next n bytes without copying them.
func (d *decoder) take(n uint64) []byte {
	if n > uint64(len(d.rest)) {
		d.fail()
		return nil
	}
	taken := d.rest[:n]
	d.rest = d.rest[n:]
	return taken
}

func (d *decoder) string() string { return string(d.take(d.uint())) }

func (d *decoder) fingerprint() (f Fingerprint) {
	copy(f[:], d.take(uint64(len(f))))
	return f
}

// message reads an encoded message. Its length has a fixed width because it is
// filled in after the message is written.
func (d *decoder) message() []byte {
	size := d.take(4)
	if d.err != nil {
		return nil
	}
	return d.take(uint64(binary.BigEndian.Uint32(size)))
}

func appendList[T any](dst []byte, list []T, appendOne func([]byte, T) []byte) []byte {
	dst = appendUints(dst, uint64(len(list)))
	for _, v := range list {
		dst = appendOne(dst, v)
	}
	return dst
}

func decodeList[T any](d *decoder, list []T, decodeOne func(*decoder) T) []T {
	for n := d.uint(); n > 0 && d.err == nil; n-- {
		list = append(list, decodeOne(d))
	}
	return list
}

func appendRef(dst []byte, r Ref) []byte {
	dst = appendUints(dst, uint64(r.Queue), uint64(min(r.Priority, priorities-1)), r.Sequence)
	return appendRefDetails(dst, r)
}

func (d *decoder) ref() Ref {
	r := Ref{Queue: QueueID(d.uint()), Priority: uint8(min(d.uint(), priorities-1)), Sequence: d.uint()}
	d.refDetails(&r)
	return r
}

// appendRefDetails appends the fields of a ref that its key does not hold.
func appendRefDetails(dst []byte, r Ref) []byte {
	dst = binary.AppendVarint(dst, r.Deadline)
	dst = binary.AppendVarint(dst, int64(r.Size))
	dst = binary.AppendUvarint(dst, uint64(r.Body))
	if r.Trail == "" {
		return appendString(binary.AppendVarint(dst, int64(r.Redeliveries)), r.Topic)
	}
	dst = binary.AppendVarint(dst, trailFollows+int64(uint32(r.Redeliveries)))
	return appendString(appendString(dst, r.Topic), r.Trail)
}

// trailFollows is added to the redelivery count of a ref that has a trail. No count is that high.
const trailFollows = 1 << 32

func (d *decoder) refDetails(r *Ref) {
	r.Deadline = d.int()
	r.Size = int32(d.int())
	r.Body = BodyID(d.uint())
	redeliveries := d.int()
	r.Redeliveries = int32(redeliveries)
	r.Topic = d.string()
	if redeliveries >= trailFollows {
		r.Trail = d.string()
	}
}

// The flags of a queue record.
const (
	flagNoLocalOrPaused = 1 // the first release keeps it for every kind, and heeds it only for a subscription
	flagOffline         = 2 // a time follows
)

func appendQueue(dst []byte, q Queue) []byte {
	dst = appendUints(dst, uint64(q.ID), uint64(q.Kind), uint64(q.Destination.Kind))
	for _, s := range [...]string{q.Destination.Name, q.ClientID, q.SubscriptionName, q.Selector} {
		dst = appendString(dst, s)
	}
	var flags uint64
	if q.NoLocal || q.Paused {
		flags = flagNoLocalOrPaused
	}
	if q.OfflineSince == 0 {
		dst = appendUints(dst, flags)
	} else {
		dst = binary.AppendVarint(appendUints(dst, flags|flagOffline), q.OfflineSince)
	}
	if q.Kind == KindTransaction {
		dst = appendXID(appendUints(dst, uint64(q.Phase)), q.XID)
	}
	return dst
}

func (d *decoder) queue() Queue {
	q := Queue{
		ID:               QueueID(d.uint()),
		Kind:             QueueKind(d.uint()),
		Destination:      openwire.Destination{Kind: openwire.DestinationKind(d.uint()), Name: d.string()},
		ClientID:         d.string(),
		SubscriptionName: d.string(),
		Selector:         d.string(),
	}
	flags := d.uint()
	q.NoLocal = flags&flagNoLocalOrPaused != 0
	if flags&flagOffline != 0 {
		q.OfflineSince = d.int()
	}
	if q.Kind == KindQueue {
		q.Paused, q.NoLocal = q.NoLocal, false
	}
	if q.Kind == KindTransaction {
		q.Phase, q.XID = Phase(d.uint()), d.xid()
	}
	return q
}

func appendXID(dst []byte, xid openwire.XATransactionID) []byte {
	dst = binary.AppendVarint(dst, int64(xid.FormatID))
	return appendString(appendString(dst, xid.GlobalID), xid.BranchQualifier)
}

func (d *decoder) xid() openwire.XATransactionID {
	return openwire.XATransactionID{FormatID: int32(d.int()), GlobalID: d.string(), BranchQualifier: d.string()}
}

func appendStagedSend(dst []byte, s StagedSend) []byte {
	dst = append(appendUints(dst, uint64(s.Body)), s.Fingerprint[:]...)
	return appendList(dst, s.Refs, appendRef)
}

func (d *decoder) stagedSend() StagedSend {
	return StagedSend{Body: BodyID(d.uint()), Fingerprint: d.fingerprint(), Refs: decodeList(d, nil, (*decoder).ref)}
}

func appendBranch(dst []byte, b Branch) []byte {
	dst = appendList(appendString(appendXID(dst, b.XID), b.Owner), b.Sends, appendStagedSend)
	return appendList(dst, b.Acks, appendRef)
}

func (d *decoder) branch() Branch {
	return Branch{
		XID:   d.xid(),
		Owner: d.string(),
		Sends: decodeList(d, nil, (*decoder).stagedSend),
		Acks:  decodeList(d, nil, (*decoder).ref),
	}
}
