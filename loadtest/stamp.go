package loadtest

import (
	"encoding/binary"
	"time"
)

// A stamp is the first bytes of each body: its producer, its number, and the time from which its latency counts.
type stamp struct {
	producer int
	number   int64 // counts from 0 for each producer
	from     time.Duration
}

const (
	stampSize  = 16
	numberBits = 48
)

func (s stamp) put(body []byte) {
	binary.BigEndian.PutUint64(body, uint64(s.producer)<<numberBits|uint64(s.number))
	binary.BigEndian.PutUint64(body[8:], uint64(s.from))
}

func readStamp(body []byte) stamp {
	id := binary.BigEndian.Uint64(body)
	return stamp{
		producer: int(id >> numberBits),
		number:   int64(id & (1<<numberBits - 1)),
		from:     time.Duration(binary.BigEndian.Uint64(body[8:])),
	}
}
