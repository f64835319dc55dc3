package kahadb

import (
	"errors"
	"fmt"
	"iter"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/amqd/amqd/openwire"
)

// A kind is the first byte of a record.
type kind uint8

const (
	kindTrace kind = iota
	kindAdd
	kindRemove
	kindPrepare
	kindCommit
	kindRollback
	kindRemoveDestination
	kindSubscription
	kindProducerAudit
	kindAckFileMap
	kindUpdate
	kindAddJob
	kindRescheduleJob
	kindRemoveJob
	kindRemoveJobs
	kindDestroyScheduler
	kindRewrittenFile
)

// A record is one entry of a journal. Which fields it has depends on its kind.
type record struct {
	kind        kind
	transaction transactionID // zero outside one
	destination openwire.Destination
	id          []byte // of a message or a job
	// subscription is the key of the durable subscription that acknowledges, begins or ends.
	subscription string
	// payload is a message, or a SubscriptionInfo, as OpenWire. A subscription that ends has none.
	payload     []byte
	retroactive bool
	brokerStart bool // of a trace

	scheduler          string
	cron               string
	delayMillis        int64
	repeat, reschedule int32 // how often a job is to repeat, and how often it has
	due, nextDue       int64 // of jobs that are removed, the first and last due time

	sourceFile int32
}

// A transactionID is a local transaction's id as it is encoded, or else a branch's.
type transactionID struct {
	local string
	xid   openwire.XATransactionID
	isXA  bool
}

var errMalformed = errors.New("it is malformed")

// A field is one of a protocol buffer: a number, or bytes.
type field struct {
	tag    protowire.Number
	number int64
	bytes  []byte
}

// A fieldReader reads protocol buffers, and remembers a failure.
type fieldReader struct{ err error }

func (p *fieldReader) fields(data []byte) iter.Seq[field] {
	return func(yield func(field) bool) {
		for len(data) > 0 {
			tag, wireType, n := protowire.ConsumeTag(data)
			f, size := field{tag: tag}, -1
			switch {
			case n < 0:
			case wireType == protowire.VarintType:
				var number uint64
				number, size = protowire.ConsumeVarint(data[n:])
				f.number = int64(number)
			case wireType == protowire.BytesType:
				f.bytes, size = protowire.ConsumeBytes(data[n:])
			}
			if size < 0 {
				p.err = errMalformed
				return
			}
			data = data[n+size:]
			if !yield(f) {
				return
			}
		}
	}
}

// decodeRecord returns a record that shares memory with data.
func decodeRecord(data []byte) (record, error) {
	if len(data) == 0 {
		return record{}, errMalformed
	}
	body, size := protowire.ConsumeBytes(data[1:])
	if size != len(data)-1 {
		return record{}, errMalformed
	}
	return decodeBody(kind(data[0]), body)
}

func decodeBody(k kind, body []byte) (record, error) {
	if k > kindRewrittenFile {
		return record{}, fmt.Errorf("its kind, %d, is unknown", k)
	}
	r, p := record{kind: k}, new(fieldReader)
	for f := range p.fields(body) {
		switch k {
		case kindTrace:
			r.brokerStart = strings.HasPrefix(string(f.bytes), "LOADED")
		case kindAdd, kindRemove, kindPrepare, kindCommit, kindRollback:
			r.setMessageField(p, f)
		case kindUpdate:
			for inner := range p.fields(f.bytes) {
				r.setMessageField(p, inner)
			}
		case kindRemoveDestination, kindSubscription:
			r.setDestinationField(p, f)
		case kindAddJob, kindRescheduleJob, kindRemoveJob, kindRemoveJobs, kindDestroyScheduler:
			r.setJobField(f)
		case kindAckFileMap:
			r.payload = f.bytes
		case kindRewrittenFile:
			if f.tag == 1 {
				r.sourceFile = int32(f.number)
			}
		}
	}
	needsDestination := k == kindAdd || k == kindRemove || k == kindUpdate || k == kindRemoveDestination || k == kindSubscription
	needsPayload := k == kindAdd || k == kindUpdate || k == kindAddJob
	if needsDestination && r.destination.IsZero() || needsPayload && r.payload == nil {
		return r, errMalformed
	}
	return r, p.err
}

func (r *record) setMessageField(p *fieldReader, f field) {
	switch f.tag {
	case 1:
		r.transaction = p.transactionID(f.bytes)
	case 2:
		r.destination = p.destination(f.bytes)
	case 3:
		r.id = f.bytes
	case 4:
		r.payload = f.bytes
	case 5: // an added message has its priority here
		r.subscription = string(f.bytes)
	}
}

func (r *record) setDestinationField(p *fieldReader, f field) {
	switch f.tag {
	case 1:
		r.destination = p.destination(f.bytes)
	case 2:
		r.subscription = string(f.bytes)
	case 3:
		r.retroactive = f.number != 0
	case 4:
		r.payload = f.bytes
	}
}

func (r *record) setJobField(f field) {
	switch {
	case f.tag == 1:
		r.scheduler = string(f.bytes)
	case r.kind == kindRemoveJobs && f.tag == 2:
		r.due = f.number
	case r.kind == kindRemoveJobs && f.tag == 3:
		r.nextDue = f.number
	case f.tag == 2:
		r.id = f.bytes
	case r.kind == kindAddJob:
		r.setNewJobField(f)
	case f.tag == 3:
		r.due = f.number
	case f.tag == 4:
		r.nextDue = f.number
	case f.tag == 5:
		r.reschedule = int32(f.number)
	}
}

func (r *record) setNewJobField(f field) {
	switch f.tag {
	case 4:
		r.cron = string(f.bytes)
	case 5:
		r.delayMillis = f.number
	case 7:
		r.repeat = int32(f.number)
	case 8:
		r.payload = f.bytes
	case 9:
		r.due = f.number
	}
}

var destinationKinds = []openwire.DestinationKind{openwire.KindQueue, openwire.KindTopic, openwire.KindTempQueue, openwire.KindTempTopic}

func (p *fieldReader) destination(data []byte) openwire.Destination {
	d := openwire.Destination{Kind: openwire.KindQueue}
	for f := range p.fields(data) {
		switch {
		case f.tag == 2:
			d.Name = string(f.bytes)
		case f.tag == 1 && uint64(f.number) < uint64(len(destinationKinds)):
			d.Kind = destinationKinds[f.number]
		default:
			p.err = errMalformed
		}
	}
	return d
}

func (p *fieldReader) transactionID(data []byte) (id transactionID) {
	for f := range p.fields(data) {
		switch f.tag {
		case 1:
			id.local = string(f.bytes)
		case 2:
			id.xid, id.isXA = p.xid(f.bytes), true
		}
	}
	return id
}

func (p *fieldReader) xid(data []byte) (xid openwire.XATransactionID) {
	for f := range p.fields(data) {
		switch f.tag {
		case 1:
			xid.FormatID = int32(f.number)
		case 2:
			xid.BranchQualifier = string(f.bytes)
		case 3:
			xid.GlobalID = string(f.bytes)
		}
	}
	return xid
}
