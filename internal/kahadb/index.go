package kahadb

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/amqd/amqd/openwire"
)

// The versions of the index that can be read. Classic 5.6 wrote the first.
const (
	oldestIndexVersion = 4
	newestIndexVersion = 7
)

// A checkpoint says how much of the journal an index has. It may have more, as its
// pages are also written between checkpoints. The zero checkpoint stands for no index.
type checkpoint struct {
	last location // the index has all up to this record
	// firstOpen is the first record of the transactions that were open or prepared, if any. The index has nothing of those.
	firstOpen location
	fileMap   location // of the record that says which files are in use
	closed    bool     // Classic stopped in good order
}

// replayFrom returns the first record that the index does not make needless.
func (c checkpoint) replayFrom() location {
	if c.firstOpen != (location{}) && c.firstOpen.before(c.last) {
		return c.firstOpen
	}
	return c.last
}

// An index is KahaDB's db.data.
type index struct {
	*pageFile
	checkpoint
	version      int32
	destinations []indexedDestination
}

// An indexedDestination has the first pages of a destination's trees and lists.
type indexedDestination struct {
	name                   openwire.Destination
	byPriority             [3]int64 // its messages by sequence: those of normal, low and high priority
	isTopic                bool
	subscriptions, pending int64
	subscribedAt           int64 // -1 if the index is too old to say
}

func openIndex(path string) (*index, error) {
	f, err := openPageFile(path)
	if err != nil {
		return nil, err
	}
	x := &index{pageFile: f}
	if err := x.readRoot(); err != nil {
		f.close()
		return nil, err
	}
	return x, nil
}

func (x *index) readRoot() error {
	in := x.value(0)
	in.int32() // whether it is open
	destinations := in.int64()
	x.checkpoint = checkpoint{last: in.optionalLocation(), firstOpen: in.optionalLocation(), closed: x.pageFile.closed}
	in.optionalLocation() // of the record of recent sends
	x.version = in.int32()
	if x.version >= 5 {
		x.fileMap = in.optionalLocation()
	}
	in.data = nil // the OpenWire version, from 5.11 on
	if err := in.end(0); err != nil {
		return err
	}
	if x.version < oldestIndexVersion || x.version > newestIndexVersion {
		return fmt.Errorf("its version is %d, and amqd reads %d to %d", x.version, oldestIndexVersion, newestIndexVersion)
	}
	return walkTree(x.pageFile, destinations, readDestinationKey, func(name openwire.Destination, in *input) {
		x.destinations = append(x.destinations, x.readDestination(name, in))
	})
}

// readDestinationKey reads a name such as "0:orders".
func readDestinationKey(in *input) openwire.Destination {
	number, name, _ := strings.Cut(in.string(), ":")
	kind, err := strconv.ParseUint(number, 10, 2)
	if err != nil {
		in.fail(errMalformed)
		return openwire.Destination{}
	}
	return openwire.Destination{Kind: destinationKinds[kind], Name: name}
}

func (x *index) readDestination(name openwire.Destination, in *input) indexedDestination {
	d := indexedDestination{name: name, subscribedAt: -1}
	d.byPriority[0] = in.int64()
	in.take(16) // its messages again, by location and by id
	if d.isTopic = in.bool(); d.isTopic {
		d.subscriptions = in.int64()
		in.int64() // each subscription's last ack
		d.pending = in.int64()
		if x.version >= 5 {
			d.subscribedAt = in.int64()
		}
	}
	d.byPriority[1], d.byPriority[2] = in.int64(), in.int64()
	if x.version >= 7 {
		in.int64() // statistics
	}
	if d.isTopic != name.IsTopic() {
		in.fail(errMalformed)
	}
	return d
}

func (x *index) eachMessage(d indexedDestination, visit func(sequence int64, id string, at location)) error {
	for _, root := range d.byPriority {
		err := walkTree(x.pageFile, root, (*input).int64, func(sequence int64, in *input) {
			id, at := in.string(), in.location()
			if x.version >= 6 {
				in.int32() // the record's size
			}
			visit(sequence, id, at)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// load returns the destinations as the index has them.
func (x *index) load() (map[openwire.Destination]*destination, error) {
	all := map[openwire.Destination]*destination{}
	for _, indexed := range x.destinations {
		d := newDestination(indexed.name)
		all[d.name] = d
		err := x.eachMessage(indexed, func(sequence int64, id string, at location) {
			d.messages[keyOf([]byte(id))] = message{sequence: sequence, at: at}
			d.nextSequence = max(d.nextSequence, sequence+1)
		})
		if err == nil && indexed.isTopic {
			err = x.loadSubscriptions(indexed, d)
		}
		if err != nil {
			return nil, err
		}
	}
	return all, nil
}

func (x *index) loadSubscriptions(indexed indexedDestination, d *destination) error {
	err := walkTree(x.pageFile, indexed.subscriptions, (*input).string, func(key string, in *input) {
		body, size := protowire.ConsumeBytes(in.data)
		r, err := decodeBody(kindSubscription, body)
		if size < 0 || err != nil || r.payload == nil {
			in.fail(errMalformed)
			return
		}
		in.take(size)
		d.subscriptions[key] = &subscription{info: bytes.Clone(r.payload), pending: sequenceSet{}}
	})
	if err != nil {
		return err
	}
	err = walkList(x.pageFile, indexed.subscribedAt, func(key string, in *input) {
		if s, at := d.subscriptions[key], in.location(); s != nil {
			s.since = at
		}
	})
	if err != nil {
		return err
	}
	pending := map[*subscription][]sequenceRange{}
	err = walkList(x.pageFile, indexed.pending, func(key string, in *input) {
		if s, ranges := d.subscriptions[key], readRanges(in); s != nil {
			pending[s] = ranges
		}
	})
	// The ranges also have the sequence of a message that is yet to come.
	for key, m := range d.messages {
		for s, ranges := range pending {
			i, _ := slices.BinarySearchFunc(ranges, m.sequence, func(r sequenceRange, n int64) int { return cmp.Compare(r.last, n) })
			if i < len(ranges) && ranges[i].first <= m.sequence {
				m.giveTo(s)
			}
		}
		d.put(key, m)
	}
	return err
}

type sequenceRange struct{ first, last int64 }

func readRanges(in *input) (ranges []sequenceRange) {
	for range in.times(int(in.int32())) {
		isRange, first := in.bool(), in.int64()
		last := first
		if isRange {
			last = in.int64()
		}
		ranges = append(ranges, sequenceRange{first, last})
	}
	return ranges
}
