package openwire

import (
	"fmt"
	"time"

	"github.com/amqd/amqd/internal/frontend"
	"github.com/amqd/amqd/openwire"
)

// ProviderName is how amqd names itself in a handshake.
const ProviderName = "amqd"

// A Wire is an OpenWire connection after its handshake. A bridge goes on with it where this package leaves off.
type Wire struct {
	Conn     *frontend.Conn
	Format   openwire.Format
	Provider openwire.Provider    // of the other side
	Peer     *openwire.BrokerInfo // nil unless that is a broker

	Reader  *openwire.Reader
	Encoder *openwire.Encoder // for the writer
}

// ReadHandshake reads the other side's offer, and agrees on a format.
func ReadHandshake(c *frontend.Conn, ours openwire.Format) (*Wire, error) {
	reader := openwire.NewReader(c)
	info, err := reader.Handshake()
	if err != nil {
		return nil, err
	}
	theirs, err := info.Format()
	if err != nil {
		return nil, err
	}
	format, err := openwire.Negotiate(ours, theirs)
	if err != nil {
		return nil, err
	}
	reader.SetFormat(format)
	return &Wire{Conn: c, Format: format, Provider: info.Provider(), Reader: reader, Encoder: openwire.NewEncoder(format)}, nil
}

// KeepAlive returns what the handshake has agreed. silent is wrapped in the cause with which the other side is dropped.
func (w *Wire) KeepAlive(silent error) frontend.KeepAliveOptions {
	limit := w.Format.MaxInactivity
	if limit == 0 {
		return frontend.KeepAliveOptions{}
	}
	return frontend.KeepAliveOptions{
		Interval: max(limit/3, time.Millisecond),
		// A client that checks only twice in a period may send its keep-alive at the last moment.
		Timeout: limit + limit/6,
		Grace:   w.Format.InitialDelay + limit,
		Cause:   fmt.Errorf("%w for longer than the agreed %v", silent, limit),
	}
}

// Exception returns err as the other side is to hear of it.
func (w *Wire) Exception(err error) *openwire.Throwable {
	return exception(err, usesJakarta(w.Provider))
}
