package kahadb

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/amqd/amqd/openwire"
)

// layoutVersions are the OpenWire versions that differ in how they lay out a message or a SubscriptionInfo.
var layoutVersions = []int{12, 10, 9, 2, 1}

// An unmarshaller decodes stored OpenWire, which is loosely encoded, with a size prefix and no cache.
//
// Only KahaDB's index says which version that is. The scheduler does not, and may have jobs of several.
// A frame has to end with its last field, so a wrong version fails, and the others are tried.
type unmarshaller struct {
	decoders []*openwire.Decoder // the one that last succeeded is first
}

func newUnmarshaller() *unmarshaller {
	u := new(unmarshaller)
	for _, version := range layoutVersions {
		u.decoders = append(u.decoders, openwire.NewDecoder(openwire.Format{Version: version}))
	}
	return u
}

func unmarshal[T any](u *unmarshaller, data []byte) (*T, error) {
	if len(data) < 4 || int(binary.BigEndian.Uint32(data)) != len(data)-4 {
		return nil, fmt.Errorf("%w: its size is wrong", openwire.ErrMalformed)
	}
	var firstErr error
	for i, decoder := range u.decoders {
		decoded, err := decoder.Decode(data[4:])
		if value, ok := any(decoded).(*T); ok {
			u.decoders[0], u.decoders[i] = decoder, u.decoders[0]
			return value, nil
		}
		if err == nil {
			err = fmt.Errorf("%w: it is a %T", openwire.ErrMalformed, decoded)
		}
		if i == 0 {
			firstErr = err
		}
	}
	return nil, firstErr
}

// An UnreadableError is about one message or job. Those after it can still be read.
type UnreadableError struct {
	ID  string
	Err error
}

func (e *UnreadableError) Error() string { return fmt.Sprintf("%s cannot be decoded: %v", e.ID, e.Err) }
func (e *UnreadableError) Unwrap() error { return e.Err }

// message reads the message of a record that adds or updates one, or adds a job.
func (d *Directory) message(j *journal, at location) (*openwire.Message, error) {
	r, err := j.read(at)
	if err != nil {
		return nil, err
	}
	m, err := unmarshal[openwire.Message](d.wire, r.payload)
	if err == nil {
		m.TransactionID, m.DataStructure = nil, nil
		m.ReceivedByDFBridge = false // KahaDB uses the flag for its own ends
		err = m.Validate()
	}
	if err != nil {
		return nil, &UnreadableError{string(r.id), err}
	}
	if r.destination.IsTopic() && m.Destination != r.destination { // it was sent to several
		m.OriginalDestination, m.Destination = m.Destination, r.destination
	}
	return m, nil
}

// firstFew shortens a list to what fits a report.
func firstFew(all []string) []string {
	const named = 10
	if len(all) <= named {
		return all
	}
	return append(slices.Clip(all[:named]), fmt.Sprintf("and %d more", len(all)-named))
}

// isFatal reports whether an error is one after which nothing more can be read.
func isFatal(err error) bool {
	_, unreadable := errors.AsType[*UnreadableError](err)
	return err != nil && !unreadable
}
