package broker

import (
	"cmp"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/amqd/amqd/broker/internal/budget"
	"github.com/amqd/amqd/broker/policy"
	"github.com/amqd/amqd/openwire"
	"github.com/amqd/amqd/selector"
)

const (
	// clientIDGrace is how long a new connection waits for the holder of its
	// client id, whose socket may have closed without its reader knowing yet.
	clientIDGrace   = 250 * time.Millisecond
	takeOverTimeout = 10 * time.Second
)

// ErrReplaced is the cause with which an outbox is aborted when its client has reconnected.
var ErrReplaced = errors.New("replaced by a newer connection of the same client")

// ConnectOptions describe a client that has logged in.
type ConnectOptions struct {
	Info   *openwire.ConnectionInfo
	Outbox *Outbox
	// Guard checks the user's rights; nil allows everything.
	Guard Guard
	// Login says whether the user may stay; nil means for ever.
	Login         Login
	Protocol      string
	RemoteAddress string
	ListenerURL   string
	// Bridge marks the broker's own end of a bridge, which may act for
	// other connections' temporary destinations.
	Bridge bool
	// FromBroker marks a client that is another broker.
	FromBroker bool
	// MaxFrameSize, if not zero, is the listener's. It bounds messages as Limits.FrameSize does.
	MaxFrameSize int64
	// Format is what an OpenWire client has agreed on. Its frame limit may be lower than the broker's.
	Format openwire.Format
	// TakeOver closes a connection that holds the client id, instead of failing.
	TakeOver bool
	// TakeOverSameProtocol is TakeOver that spares a client of another protocol.
	TakeOverSameProtocol bool
}

// A Connection is one client's consumers, producers and transactions. Its
// methods are for the goroutine that owns the Deferred given to Connect.
type Connection struct {
	b            *Broker
	deferred     *Deferred
	opts         ConnectOptions
	info         *openwire.ConnectionInfo
	outbox       *Outbox
	opened       time.Time
	application  string        // see applicationOf
	peer         string        // see NamePeer
	unregistered chan struct{} // closed once Close has freed its ids

	// The reservation for the frame being read. The goroutine that owns deferred owns it too.
	frame      *budget.Lease
	frameSize  int
	keepsFrame bool

	// committed is the on-disk part of its last large transaction, until a later command has waited for its delivery.
	committed atomic.Pointer[overflow]
	transacts atomic.Bool // it has begun a transaction at some time
	// transactingSince is how long after opened transactions last ceased to be empty, or 0 while it is empty.
	transactingSince atomic.Int64

	lastTag atomic.Uint64 // numbers its deliveries
	written writtenIndex

	temporaries map[*destination]struct{} // Broker.mu guards it

	// sessionsMu lets others list the consumers while a command holds mu. Changing
	// sessions, or a session's consumers, takes both.
	sessionsMu sync.Mutex

	// mu orders the client's commands with the broker's own actions on its behalf.
	mu                sync.Mutex
	closed            bool
	sessions          map[int64]*session
	consumers         int
	producers         int
	windowedProducers int  // producers that are owed credit for each async send
	ackedStored       bool // it has acknowledged stored messages
	transactions      map[openwire.TransactionID]*transaction
	sweepAt           int  // when transactions has this many, the ended ones are removed
	demarcated        bool // it has ended or prepared a transaction, or tried to
	blocked           blockedSends
	lastSentTo        openwire.Destination // known to be valid and plain
	sent              trailCache
	lastProducer      *producer // of the last send, if it is open
	// A client that opens a consumer for each receive or browse needs these again at once.
	lastSelector *selector.Selector
	spareSession *session
}

// A session exists while it has consumers or producers; the broker needs no more of it.
type session struct {
	consumers map[int64]*Consumer
	producers map[int64]*producer
}

// Connect admits a client. If it is back before its old connection was found
// dead, the old one is closed first, and Connect waits for that.
func (b *Broker) Connect(work *Deferred, opts ConnectOptions) (*Connection, error) {
	info := *opts.Info
	if info.ConnectionID == "" || info.ClientID == "" {
		return nil, fmt.Errorf("%w: a connection needs an id and a client id", ErrInvalidClientID)
	}
	info.Password = ""
	info.ClientIP = cmp.Or(opts.RemoteAddress, info.ClientIP)
	opts.Info = &info
	c := &Connection{
		b: b, deferred: work, opts: opts, info: &info, outbox: opts.Outbox,
		opened:       time.Now(),
		application:  applicationOf(info.ClientID),
		unregistered: make(chan struct{}),
		temporaries:  map[*destination]struct{}{},
		sessions:     map[int64]*session{},
		blocked:      blockedSends{b: b},
		transactions: map[openwire.TransactionID]*transaction{},
	}
	for {
		old := b.registerConnection(c)
		if old == nil {
			break
		}
		work.Flush()
		closed := c.waitToReplace(old)
		if !closed {
			return nil, fmt.Errorf("%w: Broker: %s - Client: %s already connected from %s",
				ErrInvalidClientID, b.settings().Name, info.ClientID, old.opts.RemoteAddress)
		}
	}
	b.emit(work, ConnectionEvent{Connection: c})
	c.reauthorize() // rights may have changed since its login
	return c, nil
}

// registerConnection registers c, or returns the connection that has its connection id or client id.
func (b *Broker) registerConnection(c *Connection) *Connection {
	b.mu.Lock()
	defer b.mu.Unlock()
	if old := cmp.Or(b.connections[c.info.ConnectionID], b.clientIDs[c.info.ClientID]); old != nil {
		return old
	}
	b.connections[c.info.ConnectionID] = c
	b.clientIDs[c.info.ClientID] = c
	b.connectionsEver++
	return nil
}

// waitToReplace waits for old to close, and reports whether it did in time. It aborts
// old first if the same user has reconnected or is taking over.
func (c *Connection) waitToReplace(old *Connection) bool {
	if old.outbox == c.outbox {
		return false
	}
	takesOver := c.opts.TakeOver || c.opts.TakeOverSameProtocol && old.opts.Protocol == c.opts.Protocol
	if old.info.UserName == c.info.UserName && (takesOver || old.info.ConnectionID == c.info.ConnectionID) {
		old.outbox.Abort(ErrReplaced)
	}
	timeout := clientIDGrace
	if old.outbox.Err() != nil {
		timeout = takeOverTimeout
	}
	select {
	case <-old.unregistered:
		return true
	case <-time.After(timeout):
		return false
	}
}

// Info returns the client's ConnectionInfo, without its password. Do not change it.
func (c *Connection) Info() *openwire.ConnectionInfo { return c.info }

// RemoteAddress returns where the client connects from.
func (c *Connection) RemoteAddress() string { return c.opts.RemoteAddress }

// ListenerURL returns where the client connects to.
func (c *Connection) ListenerURL() string { return c.opts.ListenerURL }

// do runs one of the client's commands.
func (c *Connection) do(command func(*Deferred) error) error { return c.doIn(c.deferred, command) }

func (c *Connection) doIn(work *Deferred, command func(*Deferred) error) error {
	defer work.runCalls()
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return ErrClosed
	}
	return command(work)
}

func (c *Connection) session(id int64) *session {
	s := c.sessions[id]
	if s == nil {
		s = c.spareSession
		c.spareSession = nil
		if s == nil {
			s = &session{consumers: map[int64]*Consumer{}, producers: map[int64]*producer{}}
		}
		c.sessionsMu.Lock()
		defer c.sessionsMu.Unlock()
		c.sessions[id] = s
	}
	return s
}

func (c *Connection) removeSessionIfEmpty(id int64) {
	if s := c.sessions[id]; len(s.consumers)+len(s.producers) == 0 {
		c.sessionsMu.Lock()
		defer c.sessionsMu.Unlock()
		delete(c.sessions, id)
		c.spareSession = s
	}
}

// RemoveSession closes a session's consumers and producers. See RemoveConsumer for lastDelivered.
func (c *Connection) RemoveSession(id openwire.SessionID, lastDelivered int64) error {
	return c.do(func(work *Deferred) error {
		if s := c.sessions[id.Value]; s != nil {
			c.closeSessions(work, map[int64]*session{id.Value: s}, lastDelivered)
		}
		return nil
	})
}

func (c *Connection) closeSessions(work *Deferred, sessions map[int64]*session, lastDelivered int64) {
	// Stop all consumers first, or one would be dispatched the messages that another returns.
	closing := 0
	for _, s := range sessions {
		for _, consumer := range s.consumers {
			consumer.halt()
			if !consumer.bypassesFullOutbox { // an urgent one is the client library's own, which lastDelivered does not cover
				closing++
			}
		}
	}
	for _, s := range sessions {
		for _, consumer := range s.consumers {
			c.removeConsumer(work, consumer, lastDelivered, closing > 1)
		}
	}
	for _, s := range sessions {
		for _, p := range s.producers {
			c.removeProducer(work, p)
		}
	}
}

// Sync calls done once all that the connection has changed so far is on disk.
func (c *Connection) Sync(done Reply) { c.b.sync(c.deferred, done) }

// SyncAcks is Sync for acknowledgements alone, and so often needs no wait.
func (c *Connection) SyncAcks(done Reply) {
	c.mu.Lock()
	ackedStored := c.ackedStored
	c.mu.Unlock()
	if ackedStored {
		c.Sync(done)
	} else {
		done(c.deferred, nil)
	}
}

// Close rolls back open transactions and removes all that the connection owns.
// Unless its outbox has been aborted, it waits for blocked sends.
// See RemoveConsumer for lastDelivered.
func (c *Connection) Close(lastDelivered int64) {
	c.releaseFrame()
	err := c.do(func(work *Deferred) error {
		c.abandonTransactions(work)
		c.closeSessions(work, c.sessions, lastDelivered)
		return nil
	})
	if err != nil {
		return
	}
	c.waitForBlockedSends(0)
	_ = c.do(func(work *Deferred) error {
		c.closed = true
		c.dropBlocked()
		b := c.b
		b.mu.Lock()
		defer b.mu.Unlock()
		for d := range c.temporaries {
			b.deleteLocked(work, d, nil, c)
		}
		b.emit(work, ConnectionEvent{Connection: c, Removed: true})
		delete(b.connections, c.info.ConnectionID)
		delete(b.clientIDs, c.info.ClientID)
		close(c.unregistered)
		return nil
	})
}

type producer struct {
	info         *openwire.ProducerInfo
	destinations []*destination
	counters     producerCounters
}

// AddProducer opens a producer, and creates its destination if need be. A
// repeat is ignored. Sending does not depend on it.
func (c *Connection) AddProducer(info *openwire.ProducerInfo) error {
	return c.do(func(work *Deferred) error {
		id := info.ProducerID
		if c.producer(id) != nil {
			return nil
		}
		if limit := c.b.settings().Limits.ConsumersPerConnection; limit > 0 && c.producers >= limit {
			return fmt.Errorf("%w: the connection has %d producers; close some or raise the limit", ErrLimit, limit)
		}
		info := new(*info)
		info.Destination = c.b.normalizeName(info.Destination)
		p := &producer{info: info}
		if !info.Destination.IsZero() {
			var err error
			if p.destinations, err = c.producerDestinations(work, info.Destination); err != nil {
				return err
			}
		}
		for _, d := range p.destinations {
			d.producers.Add(1)
		}
		c.session(id.SessionID).producers[id.Value] = p
		c.countProducer(p, 1)
		c.b.emit(work, ProducerEvent{Info: info, Connection: c})
		return nil
	})
}

func (c *Connection) producerDestinations(work *Deferred, name openwire.Destination) (found []*destination, err error) {
	names, err := c.writable(name)
	if err != nil {
		return nil, err
	}
	for _, name := range names {
		if _, ok := c.b.destinations.Load(name); !ok && (name.IsTemporary() || c.b.service(name) != nil) {
			continue // whether it exists is for each send to find
		}
		d, err := c.b.getOrCreate(work, name, c)
		if err != nil {
			return nil, err
		}
		found = append(found, d)
	}
	return found, nil
}

// writable returns the members of name, if the user may send to them all.
func (c *Connection) writable(name openwire.Destination) ([]openwire.Destination, error) {
	return c.allowMembers("send", policy.Write, name)
}

func (c *Connection) producer(id openwire.ProducerID) *producer {
	if s := c.sessions[id.SessionID]; s != nil {
		return s.producers[id.Value]
	}
	return nil
}

func (c *Connection) countProducer(p *producer, n int) {
	c.producers += n
	if p.info.WindowSize > 0 {
		c.windowedProducers += n
	}
}

// RemoveProducer closes a producer. An unknown id is ignored.
func (c *Connection) RemoveProducer(id openwire.ProducerID) error {
	return c.do(func(work *Deferred) error {
		if p := c.producer(id); p != nil {
			c.removeProducer(work, p)
		}
		return nil
	})
}

func (c *Connection) removeProducer(work *Deferred, p *producer) {
	id := p.info.ProducerID
	delete(c.sessions[id.SessionID].producers, id.Value)
	c.removeSessionIfEmpty(id.SessionID)
	c.countProducer(p, -1)
	c.lastProducer = nil
	for _, d := range p.destinations {
		d.producers.Add(-1)
	}
	c.b.emit(work, ProducerEvent{Info: p.info, Connection: c, Removed: true})
}

// withProducerCredit wraps done to reopen the window of m's producer too, if it has one.
func (c *Connection) withProducerCredit(m *openwire.Message, done Reply) Reply {
	if c.windowedProducers == 0 || m.ResponseRequired {
		return done
	}
	p := c.producer(m.ProducerID)
	if p == nil || p.info.WindowSize <= 0 {
		return done
	}
	size := int32(m.Size())
	return func(work *Deferred, err error) {
		c.outbox.push(work, Outgoing{Kind: ProducerCredit, Producer: p.info, Amount: size})
		done(work, err)
	}
}
