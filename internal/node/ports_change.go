package node

import (
	"errors"
	"net"
	"slices"
	"time"

	"github.com/amqd/amqd/internal/audit"
	"github.com/amqd/amqd/internal/config"
)

// A portChange takes the listeners from one set of settings to the next. Binding is all
// that can fail, so prepare does that first, and disturbs no connection.
type portChange struct {
	p         *ports
	next      []plannedListener
	removed   []*listener
	suspended []*listener // whose port number another address needs
}

type plannedListener struct {
	endpoint config.Endpoint
	kept     *listener    // whose connections go on; nil for a new one
	socket   net.Listener // bound for it, if it is new or moves
}

func (pl *plannedListener) needsSocket() bool {
	return pl.kept == nil || pl.kept.endpoint.Address != pl.endpoint.Address
}

// prepare binds the new addresses. Those of a group that is not open are only tried, and only if
// try is set. The caller ends the change with commit or abandon, unless there is an error.
func (p *ports) prepare(endpoints []config.Endpoint, try bool) (*portChange, error) {
	c := p.plan(endpoints)
	for i := range c.next {
		pl := &c.next[i]
		if !pl.needsSocket() || !try && p.groupOf(pl.endpoint.Protocol) == nil {
			continue
		}
		c.freePort(config.PortOf(pl.endpoint.Address))
		var err error
		if pl.socket, err = listen(pl.endpoint, pl.endpoint.Address); err != nil {
			return nil, errors.Join(err, c.abandon())
		}
	}
	return c, nil
}

// plan finds the listeners that go on. Those have the same protocol and port, whatever
// their names, since one without a name of its own is numbered by its place in the list.
func (p *ports) plan(endpoints []config.Endpoint) *portChange {
	c := &portChange{p: p, next: make([]plannedListener, len(endpoints)), removed: slices.Clone(p.listeners)}
	for _, same := range []func(*listener, config.Endpoint) bool{
		func(l *listener, e config.Endpoint) bool {
			return l.endpoint.Address == e.Address && (l.endpoint.Name == e.Name || config.PortOf(e.Address) != 0)
		},
		func(l *listener, e config.Endpoint) bool { return l.hasPort(config.PortOf(e.Address)) },
	} {
		for i, e := range endpoints {
			c.next[i].endpoint = e
			j := slices.IndexFunc(c.removed, func(l *listener) bool {
				return l.endpoint.Protocol == e.Protocol && (l.endpoint.TLS == nil) == (e.TLS == nil) && same(l, e)
			})
			if c.next[i].kept == nil && j >= 0 {
				c.next[i].kept = c.removed[j]
				c.removed = slices.Delete(c.removed, j, j+1)
			}
		}
	}
	return c
}

func (l *listener) hasPort(number int) bool {
	return l.port != nil && config.PortOf(l.port.Addr().String()) == number
}

// freePort suspends the listeners on a port that go or move, as 127.0.0.1 keeps 0.0.0.0 from being bound.
func (c *portChange) freePort(number int) {
	leaving := slices.Clone(c.removed)
	for _, pl := range c.next {
		if pl.kept != nil && pl.needsSocket() {
			leaving = append(leaving, pl.kept)
		}
	}
	for _, l := range leaving {
		if c.p.groupOf(l.endpoint.Protocol) != nil && l.hasPort(number) && !slices.Contains(c.suspended, l) {
			l.port.Suspend()
			c.suspended = append(c.suspended, l)
		}
	}
}

// abandon undoes prepare. It fails only if another program has taken an address in that moment.
func (c *portChange) abandon() (err error) {
	for _, pl := range c.next {
		if pl.socket != nil {
			_ = pl.socket.Close()
		}
	}
	for _, l := range c.suspended {
		socket, listenErr := listen(l.endpoint, l.port.Addr().String())
		if listenErr != nil {
			err = errors.Join(err, listenErr)
			continue
		}
		l.port.Resume(socket)
	}
	return err
}

func (c *portChange) commit(k *keys) {
	p := c.p
	for _, l := range c.removed {
		if g := p.groupOf(l.endpoint.Protocol); g != nil {
			l.port.Suspend()
			p.logPort(l, "no longer listening")
			g.afterGrace(l.stop)
		}
	}
	listeners := make([]*listener, len(c.next))
	for i, pl := range c.next {
		listeners[i] = c.apply(pl, k)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.listeners = listeners
}

func (c *portChange) apply(pl plannedListener, k *keys) *listener {
	p, l, g := c.p, pl.kept, c.p.groupOf(pl.endpoint.Protocol)
	if l == nil || g == nil && pl.needsSocket() {
		l = new(listener)
	}
	l.endpoint = pl.endpoint
	l.keys.Store(k.listeners[pl.endpoint.Name])
	switch {
	case pl.socket == nil:
		if l.port != nil {
			l.port.Reconfigure(pl.endpoint)
		}
	case g == nil:
		_ = pl.socket.Close() // it was only tried
	case l.port == nil:
		p.makePort(l, pl.socket)
		g.start(l)
	default:
		l.port.Resume(pl.socket)
		l.port.Reconfigure(pl.endpoint)
		p.logPort(l, "listening")
		g.afterGrace(l.port.CloseUnreachable)
	}
	return l
}

func (g *portGroup) afterGrace(f func()) {
	if g.grace == 0 {
		f()
	} else {
		time.AfterFunc(g.grace, f)
	}
}

// useKeys has the listeners take new keys, and closes the connections that those do not trust.
func (p *ports) useKeys(k *keys, trail *audit.Trail) {
	for _, l := range p.listeners {
		l.keys.Store(k.listeners[l.endpoint.Name])
		if l.port != nil {
			l.port.CloseUntrusted(trail)
		}
	}
}
