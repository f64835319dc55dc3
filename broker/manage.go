package broker

import (
	"context"
	"errors"
	"fmt"

	"github.com/amqd/amqd/internal/manage"
	"github.com/amqd/amqd/openwire"
)

// An operator is the broker as a manage.Operator.
type operator struct{ *Broker }

// do runs f as work that Close waits for, since an operator has no connection
// whose end would stop it.
func (o operator) do(f func(*Turn) error) error {
	o.lifeMu.Lock()
	if o.stopped {
		o.lifeMu.Unlock()
		return manage.ErrUnavailable
	}
	o.work.Add(1)
	o.lifeMu.Unlock()
	defer o.work.Done()
	t := o.NewTurn()
	defer t.Flush()
	return f(t)
}

// durably is do for a change that does not itself wait for the disk.
func (o operator) durably(f func(*Turn) error) error {
	return o.do(func(t *Turn) error {
		if err := f(t); err != nil {
			return err
		}
		return t.wait(func(done Reply) { o.sync(t, done) })
	})
}

// interrupted returns why long work should end, if it should.
func (o operator) interrupted(ctx context.Context) error {
	if o.stopping() {
		return manage.ErrUnavailable
	}
	return context.Cause(ctx)
}

// connection returns one that the broker does not know of, for the commands that need one.
func (o operator) connection(t *Turn) *Connection {
	return &Connection{b: o.Broker, turn: t, info: new(openwire.ConnectionInfo)}
}

func (o operator) destination(name openwire.Destination) (*destination, error) {
	if d, ok := o.destinations.Load(name); ok {
		return d, nil
	}
	return nil, refuse(manage.ErrNotFound, "%s does not exist", name)
}

func (o operator) queue(name openwire.Destination) (*queue, error) {
	if !name.IsQueue() {
		return nil, refuse(manage.ErrInvalid, "%s is no queue", name)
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
func (o operator) checkPlain(name openwire.Destination) error {
	if err := name.Validate(); err != nil {
		return refusal{manage.ErrInvalid, err}
	}
	switch {
	case name.IsWildcard(), name.IsComposite():
		return refuse(manage.ErrInvalid, "%s is a pattern or a list; name one destination", name)
	case name.IsTemporary():
		return refuse(manage.ErrInvalid, "%s is temporary, and so its connection's own", name)
	case isAdvisory(name), o.service(name) != nil:
		return refuse(manage.ErrInvalid, "%s is one of the broker's own names", name)
	}
	return nil
}

func (o operator) Create(name openwire.Destination) error {
	if err := o.checkPlain(name); err != nil {
		return err
	}
	return o.durably(func(t *Turn) error {
		d, err := o.obtain(t, name, o.connection(t))
		if err == nil {
			o.keepTopic(d)
		}
		return err
	})
}

// Delete refuses a destination that has consumers, which would wait for ever.
func (o operator) Delete(name openwire.Destination) error {
	return o.durably(func(t *Turn) error {
		cut := o.next()
		left, err := o.deleteUnused(t, name)
		if err != nil {
			return err
		}
		return o.purgeTopic(t, name, left, cut)
	})
}

func (o operator) deleteUnused(t *Turn, name openwire.Destination) (left []*queue, err error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	d, err := o.destination(name)
	if err != nil {
		return nil, err
	}
	if err := o.connection(t).mayDelete(d, o.hasConsumersLocked(d)); err != nil {
		return nil, refusal{manage.ErrInUse, err}
	}
	left = o.unsubscribeOfflineLocked(t, d, nil)
	o.deleteLocked(t, d, nil, nil)
	return left, nil
}

func (o operator) ResetCounters(name openwire.Destination) error {
	if name.IsZero() {
		o.resetTotals()
		return nil
	}
	d, err := o.destination(name)
	if err == nil {
		o.resetCounters(d)
	}
	return err
}

func (o operator) Send(m *openwire.Message) (id openwire.MessageID, err error) {
	if err := o.checkPlain(m.Destination); err != nil {
		return id, err
	}
	err = o.do(func(t *Turn) error {
		by := o.connection(t)
		o.stamp(t, m)
		if err := by.accept(t, m); err != nil {
			return err
		}
		p, err := o.plan(t, m, by)
		if err != nil {
			return err
		}
		if obstacle := o.obstacle(p, nil); obstacle != nil {
			return obstacle
		}
		settle, obstacle := o.reserveFor(p)
		if obstacle != nil {
			return obstacle
		}
		defer settle()
		id = m.MessageID
		ch := change{b: o.Broker}
		ch.add(t, p)
		return t.wait(func(done Reply) { ch.commit(t, done) })
	})
	return id, err
}

func (o operator) Unsubscribe(clientID, name string) error {
	return o.durably(func(t *Turn) error {
		o.mu.Lock()
		defer o.mu.Unlock()
		q := o.durables[durableKey{clientID, name}]
		switch {
		case q == nil:
			return refuse(manage.ErrNotFound, "client %q has no durable subscription named %q", clientID, name)
		case q.sub.durable.active:
			return refuse(manage.ErrInUse, "durable subscription %q is in use: close its consumer first", name)
		}
		o.unsubscribeLocked(t, q)
		return nil
	})
}

func (o operator) DeleteJob(id string) error {
	sel, err := selectJob(id)
	if err != nil {
		return err
	}
	return o.do(func(t *Turn) error {
		found := false
		err := o.removeJobs(t, sel, func(*entry) bool {
			found = true
			return true
		})
		if err == nil && !found {
			return refuse(manage.ErrNotFound, "no job has the id %q", id)
		}
		return err
	})
}

func (o operator) Disconnect(id openwire.ConnectionID) error {
	o.mu.Lock()
	c := o.connections[id]
	o.mu.Unlock()
	if c == nil {
		return refuse(manage.ErrNotFound, "no connection has the id %q", id)
	}
	c.outbox.Abort(errors.New("an operator closed the connection"))
	return nil
}

func (o operator) Reauthorize() {
	for _, c := range o.Broker.Connections() {
		if c.mu.TryLock() {
			c.reauthorize()
			c.mu.Unlock()
			continue
		}
		// The command under way may be opening a consumer by the old rights, and may take long.
		c.reauthorize()
		o.spawn(func(t *Turn) {
			_ = c.doIn(t, func(*Turn) error { c.reauthorize(); return nil }) // a closed one consumes nothing
		})
	}
}

func (o operator) Resolve(id string, commit bool) error {
	for _, xid := range o.Prepared() {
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
	return refuse(manage.ErrNotFound, "no prepared XA branch has the id %q", id)
}

func branchID(xid openwire.XATransactionID) string {
	return fmt.Sprintf("%d:%x:%x", xid.FormatID, xid.GlobalID, xid.BranchQualifier)
}
