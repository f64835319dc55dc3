package broker

import (
	"context"
	"errors"
	"fmt"

	"github.com/amqd/amqd/internal/history"
	"github.com/amqd/amqd/openwire"
)

// An Operator inspects and changes one broker, with the broker's own rights.
// A change is on disk when its method returns. Any goroutine may call it.
type Operator struct {
	b    *Broker
	user string // see As
}

// Operator returns the means to inspect and change b.
func (b *Broker) Operator() Operator { return Operator{b: b} }

// An Operator's errors wrap one of these where the caller can act on the kind.
var (
	ErrInvalid     = errors.New("invalid request")
	ErrNotFound    = errors.New("not found")
	ErrInUse       = errors.New("in use")
	ErrUnavailable = errors.New("the broker is not active")
)

// do runs f, and makes Broker.Close wait for it, since an operator has no connection
// whose end would stop it.
func (o Operator) do(f func(*Deferred) error) error {
	o.b.lifeMu.Lock()
	if o.b.stopped {
		o.b.lifeMu.Unlock()
		return ErrUnavailable
	}
	o.b.goroutines.Add(1)
	o.b.lifeMu.Unlock()
	defer o.b.goroutines.Done()
	work := o.b.NewDeferred()
	defer work.Flush()
	return f(work)
}

// doAndSync is do for a change that does not itself wait for the disk.
func (o Operator) doAndSync(f func(*Deferred) error) error {
	return o.do(func(work *Deferred) error {
		if err := f(work); err != nil {
			return err
		}
		return work.wait(func(done Reply) { o.b.sync(work, done) })
	})
}

// interrupted returns why long work should end, if it should.
func (o Operator) interrupted(ctx context.Context) error {
	if o.b.stopping() {
		return ErrUnavailable
	}
	return context.Cause(ctx)
}

// connection returns an unregistered Connection, for the commands that need one.
func (o Operator) connection(work *Deferred) *Connection {
	return &Connection{b: o.b, deferred: work, info: new(openwire.ConnectionInfo)}
}

func (o Operator) destination(name openwire.Destination) (*destination, error) {
	if d, ok := o.b.destinations.Load(name); ok {
		return d, nil
	}
	return nil, Refusef(ErrNotFound, "%s does not exist", name)
}

func (o Operator) queue(name openwire.Destination) (*queue, error) {
	if !name.IsQueue() {
		return nil, Refusef(ErrInvalid, "%s is no queue", name)
	}
	d, err := o.destination(name)
	if err != nil {
		return nil, err
	}
	return d.queue, nil
}

// Refusef returns an error that is of a kind for errors.Is, but does not have it in its text.
func Refusef(kind error, format string, args ...any) error {
	return refusal{kind, fmt.Errorf(format, args...)}
}

// checkName refuses a name that is not that of a single, permanent, user's destination.
func (o Operator) checkName(name openwire.Destination) error {
	if err := name.Validate(); err != nil {
		return refusal{ErrInvalid, err}
	}
	switch {
	case name.IsWildcard(), name.IsComposite():
		return Refusef(ErrInvalid, "%s is a pattern or a list; name one destination", name)
	case name.IsTemporary():
		return Refusef(ErrInvalid, "%s is temporary, and so its connection's own", name)
	case openwire.IsAdvisory(name), o.b.service(name) != nil:
		return Refusef(ErrInvalid, "%s is one of the broker's own names", name)
	}
	return nil
}

// Create adds a queue or topic, unless it exists.
func (o Operator) Create(name openwire.Destination) error {
	if err := o.checkName(name); err != nil {
		return err
	}
	return o.doAndSync(func(work *Deferred) error {
		d, err := o.b.getOrCreate(work, name, o.connection(work))
		if err == nil {
			o.b.storeTopic(d)
		}
		return err
	})
}

// Delete refuses a destination that has consumers, which would wait for ever.
func (o Operator) Delete(name openwire.Destination) error {
	return o.doAndSync(func(work *Deferred) error {
		cut := o.b.next()
		left, err := o.deleteUnused(work, name)
		if err != nil {
			return err
		}
		return o.b.purgeTopic(work, name, left, cut)
	})
}

func (o Operator) deleteUnused(work *Deferred, name openwire.Destination) (left []*queue, err error) {
	o.b.mu.Lock()
	defer o.b.mu.Unlock()
	d, err := o.destination(name)
	if err != nil {
		return nil, err
	}
	if err := o.connection(work).mayDelete(d, o.b.hasConsumersLocked(d)); err != nil {
		return nil, refusal{ErrInUse, err}
	}
	left = o.b.unsubscribeOfflineLocked(work, d, nil)
	o.b.deleteLocked(work, d, nil, nil)
	return left, nil
}

// ResetCounters resets one destination's counters, or all if name is zero.
func (o Operator) ResetCounters(name openwire.Destination) error {
	if name.IsZero() {
		o.b.resetTotals()
		return nil
	}
	d, err := o.destination(name)
	if err == nil {
		o.b.resetCounters(d)
	}
	return err
}

// Send takes m, and fills in its id. It never waits for space.
func (o Operator) Send(m *openwire.Message) (id openwire.MessageID, err error) {
	if err := o.checkName(m.Destination); err != nil {
		return id, err
	}
	err = o.do(func(work *Deferred) error {
		by := o.connection(work)
		o.b.stamp(work, m)
		if err := by.accept(work, m); err != nil {
			return err
		}
		p, err := o.b.plan(work, m, by)
		if err != nil {
			return err
		}
		if limitErr := o.b.checkLimits(p, nil); limitErr != nil {
			return limitErr
		}
		settle, limitErr := o.b.reserveFor(p)
		if limitErr != nil {
			return limitErr
		}
		defer settle()
		id = m.MessageID
		ch := change{b: o.b}
		ch.add(work, o.b.arriving(work, p, history.Step{Kind: history.Sent, User: o.user}))
		return work.wait(func(done Reply) { ch.commit(work, done) })
	})
	return id, err
}

// Unsubscribe deletes a durable subscription that is not in use.
func (o Operator) Unsubscribe(clientID, name string) error {
	return o.doAndSync(func(work *Deferred) error {
		o.b.mu.Lock()
		defer o.b.mu.Unlock()
		q := o.b.durables[durableKey{clientID, name}]
		switch {
		case q == nil:
			return Refusef(ErrNotFound, "client %q has no durable subscription named %q", clientID, name)
		case q.sub.durable.active:
			return Refusef(ErrInUse, "durable subscription %q is in use: close its consumer first", name)
		}
		o.b.unsubscribeLocked(work, q)
		return nil
	})
}

// Disconnect closes a client's connection.
func (o Operator) Disconnect(id openwire.ConnectionID) error {
	c, err := o.client(id)
	if err != nil {
		return err
	}
	c.outbox.Abort(errors.New("an operator closed the connection"))
	return nil
}

// Reauthorize closes each connection that is no longer admitted, or consumes what its user may no longer read.
func (o Operator) Reauthorize() {
	for _, c := range o.b.Connections() {
		if c.mu.TryLock() {
			c.reauthorize()
			c.mu.Unlock()
			continue
		}
		// The command under way may be opening a consumer by the old rights, and may take long.
		c.reauthorize()
		o.b.spawn(func(work *Deferred) {
			_ = c.doIn(work, func(*Deferred) error { // a closed connection consumes nothing
				c.reauthorize()
				return nil
			})
		})
	}
}

// Resolve commits or rolls back a prepared XA branch, by its BranchView.ID.
func (o Operator) Resolve(id string, commit bool) error {
	for _, xid := range o.b.Prepared() {
		if branchID(xid) != id {
			continue
		}
		return o.do(func(work *Deferred) error {
			return work.wait(func(done Reply) {
				c := o.connection(work)
				if commit {
					c.Commit(xid, false, done)
				} else {
					c.Rollback(xid, done)
				}
			})
		})
	}
	return Refusef(ErrNotFound, "no prepared XA branch has the id %q", id)
}

func branchID(xid openwire.XATransactionID) string {
	return fmt.Sprintf("%d:%x:%x", xid.FormatID, xid.GlobalID, xid.BranchQualifier)
}

// Damage is what one queue or subscription cannot read from disk.
type Damage struct {
	Kind, Name string // as in a SpaceUse
	Messages   int64  // unreadable, and skipped so that the others are delivered
	Stalled    bool   // reading cannot get past the damage
}

// CauseProperty marks a dead letter, and says why it is one.
const CauseProperty = "dlqDeliveryFailureCause"

// IsDeadLetter reports whether m can be retried.
func IsDeadLetter(m *openwire.Message) bool {
	_, failed := m.Lookup(CauseProperty)
	return failed && !m.OriginalDestination.IsZero()
}
