package broker

import (
	"time"

	"github.com/amqd/amqd/openwire"
)

// A Parcel is one message in a Courier's care.
type Parcel struct {
	entry    *entry
	leg      *leg
	consumer *Consumer // nil after a restart
	arrives  bool      // see hasArrived

	// Courier.mu guards these.
	lot     *lot
	state   parcelState
	doubted time.Time // when a link first broke under it
}

type parcelState uint8

const (
	parcelWaiting parcelState = iota // for a link
	parcelOffered
	parcelSent
	parcelReturning // to its queue, once the store no longer has it down as leaving
	parcelDone
)

func (p *Parcel) isOpen() bool { return p.state < parcelReturning }

func (p *Parcel) closeLocked(as parcelState) {
	p.state = as
	p.lot.open--
}

// Message returns a shallow copy of the message, for the bridge to address.
func (p *Parcel) Message() openwire.Message {
	m := *p.entry.msg
	m.ReceivedByDFBridge = p.arrives
	return m
}

// Delivered removes the message, which the peer has taken over.
func (p *Parcel) Delivered(t *Turn) {
	p.entry.q.consume(t, []*entry{p.entry}, false)
	p.finish(t)
}

// Undeliverable dead-letters the message, which no later attempt could deliver.
func (p *Parcel) Undeliverable(t *Turn, cause *openwire.Throwable) {
	p.finish(t)
	p.entry.q.moveSoon(p.entry.q.b.poison(p.entry, cause))
}

func (p *Parcel) finish(t *Turn) {
	c := p.leg.courier
	c.mu.Lock()
	if p.closeLocked(parcelDone); p.lot.open == 0 {
		p.lot.trimLocked(t)
	}
	c.mu.Unlock()
	p.leg.release(t, []*Parcel{p}, false)
}

// Refused returns the message to its queue, which then rests from sending to
// this peer. One in doubt is tried again instead, as the peer may have an
// earlier copy.
func (p *Parcel) Refused(t *Turn) {
	wait := p.leg.rest()
	c := p.leg.courier
	c.mu.Lock()
	defer c.mu.Unlock()
	if p.doubted.IsZero() || time.Since(p.doubted) >= maxDoubt {
		if p.closeLocked(parcelReturning); p.lot.open == 0 {
			p.lot.trimLocked(t)
		}
		return
	}
	p.state = parcelWaiting
	if l := p.lot; !l.retrying {
		l.retrying = true
		c.b.after(wait, func(*Turn) {
			c.mu.Lock()
			defer c.mu.Unlock()
			if l.retrying = false; c.link != nil {
				c.offerLocked(l.parcels)
			}
		})
	}
}
