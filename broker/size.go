package broker

import (
	"fmt"
	"strings"

	"github.com/amqd/amqd/openwire"
)

const (
	// dispatchOverhead covers the fixed fields of a delivery, and its consumer's id.
	dispatchOverhead = 512
	// growthAllowance covers what the broker may add on the way: a dead letter's
	// properties, a virtual topic's queue name, the brokers that it crosses.
	growthAllowance = 1024
)

// dispatchSize estimates the OpenWire frame that delivers m. It names the
// destination twice, and a character may take half as much again as in UTF-8.
func dispatchSize(m *openwire.Message) int64 {
	text := headerBytes(m) + 2*len(m.Destination.Name) // a dead letter also names where it was
	return int64(dispatchOverhead + text + text/2 + bodyBytes(m))
}

// checkSize refuses a message that could be taken but never delivered, whichever
// way it came in. A listener's own limit, if not zero, applies as well.
func (b *Broker) checkSize(m *openwire.Message, listenerLimit int64) error {
	size := dispatchSize(m) + growthAllowance
	for _, limit := range [...]int64{b.opts.Limits.FrameSize, listenerLimit} {
		if limit > 0 && size > limit {
			return fmt.Errorf("%w: its delivery would take about %d bytes, and a frame may have %d; raise max_frame_size", ErrInvalidMessage, size, limit)
		}
	}
	return nil
}

// fitCause shortens the cause of a dead letter that would otherwise outgrow a frame.
func (b *Broker) fitCause(m *openwire.Message, cause string) string {
	const brief = growthAllowance / 4
	if limit := b.opts.Limits.FrameSize; limit > 0 && len(cause) > brief && dispatchSize(m)+growthAllowance+2*int64(len(cause)) > limit {
		return strings.ToValidUTF8(cause[:brief], "")
	}
	return cause
}
