package broker

import (
	"context"
	"errors"
	"fmt"

	"github.com/amqd/amqd/openwire"
)

// An Operator inspects and changes one broker, with the broker's own rights.
// A change is on disk when its method returns. Any goroutine may call it.
type Operator struct{ b *Broker }

// Operator returns the means to inspect and change b.
func (b *Broker) Operator() Operator { return Operator{b} }

// do runs f as work that Close waits for, since an operator has no connection
// whose end would stop it.
func (o Operator) do(f func(*Turn) error) error {
	o.b.lifeMu.Lock()
	if o.b.stopped {
		o.b.lifeMu.Unlock()
		return ErrUnavailable
	}
	o.b.work.Add(1)
	o.b.lifeMu.Unlock()
	defer o.b.work.Done()
	t := o.b.NewTurn()
	defer t.Flush()
	return f(t)
}

// durably is do for a change that does not itself wait for the disk.
func (o Operator) durably(f func(*Turn) error) error {
	return o.do(func(t *Turn) error {
		if err := f(t); err != nil {
			return err
		}
		return t.wait(func(done Reply) { o.b.sync(t, done) })
	})
}

// interrupted returns why long work should end, if it should.
func (o Operator) interrupted(ctx context.Context) error {
	if o.b.stopping() {
		return ErrUnavailable
	}
	return context.Cause(ctx)
}

// connection returns one that the broker does not know of, for the commands that need one.
func (o Operator) connection(t *Turn) *Connection {
	return &Connection{b: o.b, turn: t, info: new(openwire.ConnectionInfo)}
}

func (o Operator) destination(name openwire.Destination) (*destination, error) {
	if d, ok := o.b.destinations.Load(name); ok {
		return d, nil
	}
	return nil, refuse(ErrNotFound, "%s does not exist", name)
}

func (o Operator) queue(name openwire.Destination) (*queue, error) {
	if !name.IsQueue() {
		return nil, refuse(ErrInvalid, "%s is no queue", name)
	}
	d, err := o.destination(name)
	if err != nil {
		return nil, err
	}
	return d.queue, nil
}

func refuse(kind error, format string, args ...any) error {
	return refusal{kind, fmt.Errorf(format, args...)}
}

// checkPlain refuses a name that is not that of one lasting destination.
func (o Operator) checkPlain(name openwire.Destination) error {
	if err := name.Validate(); err != nil {
		return refusal{ErrInvalid, err}
	}
	switch {
	case name.IsWildcard(), name.IsComposite():
		return refuse(ErrInvalid, "%s is a pattern or a list; name one destination", name)
	case name.IsTemporary():
		return refuse(ErrInvalid, "%s is temporary, and so its connection's own", name)
	case isAdvisory(name), o.b.service(name) != nil:
		return refuse(ErrInvalid, "%s is one of the broker's own names", name)
	}
	return nil
}

// Create adds a queue or topic, unless it exists.
func (o Operator) Create(name openwire.Destination) error {
	if err := o.checkPlain(name); err != nil {
		return err
	}
	return o.durably(func(t *Turn) error {
		d, err := o.b.obtain(t, name, o.connection(t))
		if err == nil {
			o.b.keepTopic(d)
		}
		return err
	})
}

// Delete refuses a destination that has consumers, which would wait for ever.
func (o Operator) Delete(name openwire.Destination) error {
	return o.durably(func(t *Turn) error {
		cut := o.b.next()
		left, err := o.deleteUnused(t, name)
		if err != nil {
			return err
		}
		return o.b.purgeTopic(t, name, left, cut)
	})
}

func (o Operator) deleteUnused(t *Turn, name openwire.Destination) (left []*queue, err error) {
	o.b.mu.Lock()
	defer o.b.mu.Unlock()
	d, err := o.destination(name)
	if err != nil {
		return nil, err
	}
	if err := o.connection(t).mayDelete(d, o.b.hasConsumersLocked(d)); err != nil {
		return nil, refusal{ErrInUse, err}
	}
	left = o.b.unsubscribeOfflineLocked(t, d, nil)
	o.b.deleteLocked(t, d, nil, nil)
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
	if err := o.checkPlain(m.Destination); err != nil {
		return id, err
	}
	err = o.do(func(t *Turn) error {
		by := o.connection(t)
		o.b.stamp(t, m)
		if err := by.accept(t, m); err != nil {
			return err
		}
		p, err := o.b.plan(t, m, by)
		if err != nil {
			return err
		}
		if obstacle := o.b.obstacle(p, nil); obstacle != nil {
			return obstacle
		}
		settle, obstacle := o.b.reserveFor(p)
		if obstacle != nil {
			return obstacle
		}
		defer settle()
		id = m.MessageID
		ch := change{b: o.b}
		ch.add(t, p)
		return t.wait(func(done Reply) { ch.commit(t, done) })
	})
	return id, err
}

// Unsubscribe deletes a durable subscription that is not in use.
func (o Operator) Unsubscribe(clientID, name string) error {
	return o.durably(func(t *Turn) error {
		o.b.mu.Lock()
		defer o.b.mu.Unlock()
		q := o.b.durables[durableKey{clientID, name}]
		switch {
		case q == nil:
			return refuse(ErrNotFound, "client %q has no durable subscription named %q", clientID, name)
		case q.sub.durable.active:
			return refuse(ErrInUse, "durable subscription %q is in use: close its consumer first", name)
		}
		o.b.unsubscribeLocked(t, q)
		return nil
	})
}

// DeleteJob removes a scheduled message.
func (o Operator) DeleteJob(id string) error {
	sel, err := selectJob(id)
	if err != nil {
		return err
	}
	return o.do(func(t *Turn) error {
		found := false
		err := o.b.removeJobs(t, sel, func(*entry) bool {
			found = true
			return true
		})
		if err == nil && !found {
			return refuse(ErrNotFound, "no job has the id %q", id)
		}
		return err
	})
}

// Disconnect closes a client's connection.
func (o Operator) Disconnect(id openwire.ConnectionID) error {
	o.b.mu.Lock()
	c := o.b.connections[id]
	o.b.mu.Unlock()
	if c == nil {
		return refuse(ErrNotFound, "no connection has the id %q", id)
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
		o.b.spawn(func(t *Turn) {
			_ = c.doIn(t, func(*Turn) error { c.reauthorize(); return nil }) // a closed one consumes nothing
		})
	}
}

// Resolve commits or rolls back a prepared XA branch, by its Branch.ID.
func (o Operator) Resolve(id string, commit bool) error {
	for _, xid := range o.b.Prepared() {
		if branchID(xid) != id {
			continue
		}
		return o.do(func(t *Turn) error {
			return t.wait(func(done Reply) {
				if c := o.connection(t); commit {
					c.Commit(xid, false, done)
				} else {
					c.Rollback(xid, done)
				}
			})
		})
	}
	return refuse(ErrNotFound, "no prepared XA branch has the id %q", id)
}

func branchID(xid openwire.XATransactionID) string {
	return fmt.Sprintf("%d:%x:%x", xid.FormatID, xid.GlobalID, xid.BranchQualifier)
}
