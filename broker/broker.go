// Package broker routes messages between producers and consumers.
//
// It holds destinations, subscriptions and transactions, applies a policy.Set,
// and speaks in OpenWire's types. It knows no socket: a protocol calls a Connection and
// drains an Outbox. It knows nothing of advisories: it reports what happens to
// Listeners. Programs use package amqd, which puts these together: this
// package is free to change in any release.
//
// Every backlog is a queue, whether it belongs to a JMS queue, a topic
// subscription or the scheduler; a topic only routes. "Locks" in
// docs/architecture.md gives the order of all locks, and the few that may be held
// while waiting. A destination's lock is never one of those.
package broker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/puzpuzpuz/xsync/v3"
	"github.com/sirupsen/logrus"

	"github.com/amqd/amqd/broker/internal/budget"
	"github.com/amqd/amqd/broker/policy"
	"github.com/amqd/amqd/internal/store"
	"github.com/amqd/amqd/internal/throttle"
	"github.com/amqd/amqd/openwire"
)

// Options configure a Broker. The zero value is a broker in memory, with Classic's behaviour.
type Options struct {
	policy.Set
	// Audit, if set, is told of changes and refusals. It runs under the broker's locks, and must not block.
	Audit   func(AuditRecord)
	Logger  logrus.FieldLogger
	Storage Storage
}

// Storage is where a broker keeps messages outside memory. The zero value keeps none.
type Storage struct {
	Store *store.Store
	// Committer writes to Store; nil means Store itself.
	Committer store.Committer
	// Spill takes the non-persistent messages that leave memory, like Classic's temp store.
	Spill *store.Store
}

// A Broker is the set of destinations and the clients that use them.
type Broker struct {
	current       atomic.Pointer[settings]
	onAudit       func(AuditRecord)
	log           logrus.FieldLogger
	currentRoutes atomic.Pointer[routes]
	retiredRoutes atomic.Pointer[[]retiredRoutes] // oldest first
	listeners     []Listener                      // fixed once started
	services      []service                       // likewise
	storage       Storage
	scheduler     *queue
	schedulerLock chan struct{}       // locks the scheduler's jobs; may be held across a commit
	sweeps        chan struct{}       // a semaphore for the queues that are expiring a batch of messages
	indexing      chan struct{}       // a semaphore for the one queue that is loading or extending an index ahead of any search
	noDestination *destination        // stands for the topic of a SystemMessage
	producer      openwire.ProducerID // of the broker's own messages

	sequence      atomic.Uint64 // numbers queues, bodies and entries
	published     atomic.Int64  // numbers the broker's own messages
	budget        *budget.Budget
	spillPins     func() store.QueueID     // the spill's queue for shared bodies and blocked sends, created on first use
	committed     *Deferred                // of the group of commits that is being answered; only the committer's goroutine uses it
	unconfirmed   atomic.Int64             // entries that wait for the store, in changes of manyEntries or more
	stalled       [tiers]atomic.Int64      // the bytes held by transactions that wait for space
	reclaiming    atomic.Bool              // a call of reclaim is due or under way
	readRefused   atomic.Bool              // a read from disk was refused memory since the last reclaim
	favoured      atomic.Pointer[Consumer] // may exceed its share of memory; see favourOne
	duplicates    duplicates
	selectorLog   throttle.Log
	indexLog      throttle.Log
	frameLog      throttle.Log
	spaceLog      throttle.Log
	userIDLog     throttle.Log
	historyLog    throttle.Log
	strictOrder   sync.Mutex // held across a fan-out that all subscribers must see in the same order
	destinations  *xsync.MapOf[openwire.Destination, *destination]
	branches      *xsync.MapOf[openwire.XATransactionID, *transaction]
	overflows     *xsync.MapOf[store.QueueID, *queue] // of committed transactions
	patterns      patterns
	subscriptions subscriptions
	records       records
	slowEpisodes  slowEpisodes
	network       network

	dispatchStopped atomic.Bool // see StopDispatch

	cachedSelectorBytes atomic.Int64 // estimated memory of all queues' cached selectors
	selectorCacheLog    throttle.Log
	retainRequestBytes  atomic.Int64 // memory of the messages kept for ActiveMQ.Retain
	retainRequestLog    throttle.Log
	retainedQueue       hiddenQueue
	expiringRetained    atomic.Bool // a call of forgetExpiredRetained is due
	notificationLog     throttle.Log

	reconfiguring    sync.Mutex         // held throughout Reconfigure, before any other lock
	stopHousekeeping context.CancelFunc // nil while there is none
	upkeepStarted    bool               // see startHistory
	savedSettings    string             // as the store has it; guarded by reconfiguring
	keepingDeleted   atomic.Int32       // deleted queues whose unstored messages are on their way to history
	largestFrame     atomic.Int64       // no message that is held needs a larger one
	retiredRouteLog  throttle.Log

	// mu orders the creation and removal of destinations, and guards the maps below.
	mu          sync.Mutex
	connections map[openwire.ConnectionID]*Connection
	clientIDs   map[string]*Connection
	counted     destinationCounts
	durables    map[durableKey]*queue
	durablesOf  map[string]map[*queue]struct{} // by client id
	shared      map[durableKey]*queue          // the shared subscriptions that are not durable
	// pastCounters keeps, for Totals, the counts of destinations that were deleted or reset.
	pastCounters DestinationStats
	// connectionsEver counts those that were admitted since the start or the last reset.
	connectionsEver int64
	recordBytes     int // of the destinations and subscriptions created since the disk became full

	lifeMu     sync.Mutex // guards stopped and failure
	stopped    bool
	failure    error
	ctx        context.Context // ends when the broker stops
	cancel     context.CancelFunc
	done       <-chan struct{} // ctx.Done()
	failed     chan struct{}
	goroutines sync.WaitGroup
}

// New returns a broker that serves once Start has been called.
func New(opts Options) (*Broker, error) {
	opts.ID = cmp.Or(opts.ID, openwire.BrokerID(uniqueID()))
	if opts.Logger == nil {
		opts.Logger = logrus.StandardLogger()
	}
	if opts.Storage.Store != nil && opts.Storage.Committer == nil {
		opts.Storage.Committer = opts.Storage.Store
	}
	routes, err := newRoutes(&opts.Set)
	if err != nil {
		return nil, err
	}
	b := &Broker{
		onAudit:       opts.Audit,
		log:           opts.Logger,
		storage:       opts.Storage,
		counted:       newDestinationCounts(opts.Rules),
		producer:      openwire.ProducerID{ConnectionID: openwire.ConnectionID(uniqueID())},
		destinations:  xsync.NewMapOf[openwire.Destination, *destination](),
		connections:   map[openwire.ConnectionID]*Connection{},
		clientIDs:     map[string]*Connection{},
		durables:      map[durableKey]*queue{},
		durablesOf:    map[string]map[*queue]struct{}{},
		shared:        map[durableKey]*queue{},
		branches:      xsync.NewMapOf[openwire.XATransactionID, *transaction](),
		schedulerLock: make(chan struct{}, 1),
		overflows:     xsync.NewMapOf[store.QueueID, *queue](),
		budget:        budget.New(opts.Limits.Memory, opts.Limits.Store, opts.Limits.Spill),
		sweeps:        make(chan struct{}, budget.Sweeps),
		indexing:      make(chan struct{}, 1),
		failed:        make(chan struct{}),
	}
	b.ctx, b.cancel = context.WithCancel(context.Background())
	b.done = b.ctx.Done()
	b.spillPins = sync.OnceValue(b.createSpillPins)
	b.currentRoutes.Store(routes)
	b.current.Store(newSettings(opts.Set))
	b.noDestination = unroutedDestination(openwire.Destination{}, new(policy.Policy))
	return b, nil
}

// uniqueID has the form of Classic's ids, with a random number for the port.
// The .NET client parses the numbers, and fails on any other form.
func uniqueID() string {
	return fmt.Sprintf("ID:amqd-%d-%d-0:1", rand.Int32(), time.Now().UnixMilli())
}

// Name returns the broker's name.
func (b *Broker) Name() string { return b.settings().Name }

// ID returns the id by which other brokers know this one.
func (b *Broker) ID() openwire.BrokerID { return b.settings().ID }

// Listen adds a listener. It must be called before Start.
func (b *Broker) Listen(l Listener) { b.listeners = append(b.listeners, l) }

// Close stops the broker's goroutines and waits until what it has written is on
// disk. Close every Connection first.
func (b *Broker) Close() error {
	b.lifeMu.Lock()
	b.stopped = true
	b.cancel()
	b.lifeMu.Unlock()
	b.goroutines.Wait()
	b.network.stop()
	for _, q := range b.allQueues() {
		q.stop()
	}
	if b.storage.Store == nil {
		return nil
	}
	return await(b.storage.Committer, &store.Batch{})
}

// Failed is closed when the outcome of a commit is unknown. Memory may then
// disagree with the disk: drop the clients, and build a new broker from the store.
func (b *Broker) Failed() <-chan struct{} { return b.failed }

// Err returns why the broker failed, or nil.
func (b *Broker) Err() error {
	b.lifeMu.Lock()
	defer b.lifeMu.Unlock()
	return b.failure
}

func (b *Broker) fail(cause error) {
	b.StopDispatch() // its clients are about to be dropped
	b.lifeMu.Lock()
	defer b.lifeMu.Unlock()
	if b.failure == nil {
		b.failure = cause
		close(b.failed)
	}
}

func (b *Broker) next() uint64 { return b.sequence.Add(1) }

// spawn runs f on a goroutine that Close waits for, unless the broker has stopped.
func (b *Broker) spawn(f func(*Deferred)) {
	b.lifeMu.Lock()
	defer b.lifeMu.Unlock()
	if b.stopped {
		return
	}
	b.goroutines.Go(func() {
		work := b.NewDeferred()
		defer work.Flush()
		f(work)
	})
}

// after spawns f once d has passed.
func (b *Broker) after(d time.Duration, f func(*Deferred)) *time.Timer {
	return time.AfterFunc(d, func() { b.spawn(f) })
}

// stopping reports whether the broker has stopped or failed, so that long work can end early.
func (b *Broker) stopping() bool {
	select {
	case <-b.done:
		return true
	case <-b.failed:
		return true
	default:
		return false
	}
}

// write commits batch to the store, and then calls done, if any. The commits that share
// a sync also share their wake-ups, so that a consumer gets their messages in one write.
func (b *Broker) write(batch *store.Batch, done Reply) {
	b.storage.Committer.Commit(batch, func(err error) {
		err = b.noteWritten(err)
		if done == nil {
			return
		}
		if b.committed == nil {
			b.committed = b.NewDeferred()
			b.storage.Committer.AfterGroup(b.finishCommitted)
		}
		done(b.committed, err)
		b.committed.runCalls()
	})
}

func (b *Broker) finishCommitted() {
	work := b.committed
	b.committed = nil
	work.Finish()
}

// writeNew is write for a batch that counts against the store's budget, and that nobody waits for.
func (b *Broker) writeNew(batch *store.Batch) {
	size := int64(batch.Len() + store.RefBytes)
	b.budget.Store.Claim(size)
	batch.Lazy = true
	b.write(batch, func(*Deferred, error) { b.budget.Store.Settle(size) })
}

// noteWritten follows each write to a store, and returns its outcome. A failed write fails the broker.
func (b *Broker) noteWritten(err error) error {
	b.budget.Written()
	if err == nil {
		return nil
	}
	b.fail(err)
	return errors.Join(ErrUnknownOutcome, err)
}

// sync calls done once everything written so far is on disk.
func (b *Broker) sync(work *Deferred, done Reply) {
	if b.storage.Store == nil {
		done(work, nil)
		return
	}
	b.write(&store.Batch{}, done)
}

// await commits batch and waits. The caller holds no lock.
func await(c store.Committer, batch *store.Batch) error {
	result := make(chan error, 1)
	c.Commit(batch, func(err error) { result <- err })
	return <-result
}

func stopTimer(timer *time.Timer) {
	if timer != nil {
		timer.Stop()
	}
}

// The broker's errors wrap one of these where a client can act on the kind.
var (
	ErrDenied              = errors.New("not authorized")
	ErrInvalidClientID     = errors.New("invalid client id")
	ErrInvalidDestination  = errors.New("invalid destination")
	ErrInvalidSelector     = errors.New("invalid selector")
	ErrInvalidMessage      = errors.New("invalid message")
	ErrNoSpace             = errors.New("no space")
	ErrLimit               = errors.New("limit reached")
	ErrTooManyDestinations = errors.New("too many destinations")
	ErrRolledBack          = errors.New("transaction rolled back")
	ErrClosed              = errors.New("the connection is closed")
	// ErrUnknownOutcome must not reach a client as a refusal, for the change may
	// have been stored. Close the connection, and a failover client asks again.
	ErrUnknownOutcome = errors.New("the store did not confirm the change")
)

// MissingTemporaryError reports a send to a temporary destination that is gone.
type MissingTemporaryError struct {
	Destination openwire.Destination
}

func (e *MissingTemporaryError) Error() string {
	return fmt.Sprintf("%s does not exist: it was deleted, or its connection closed", e.Destination)
}

// XAError is the failure of an XA operation.
type XAError struct {
	Code int // one of javax.transaction.xa.XAException's
	Err  error
}

func (e *XAError) Error() string { return e.Err.Error() }
func (e *XAError) Unwrap() error { return e.Err }

const (
	xaRolledBack = 100 // XA_RBROLLBACK
	xaUnknownID  = -4  // XAER_NOTA
	xaInvalid    = -5  // XAER_INVAL
	xaProtocol   = -6  // XAER_PROTO
)

// A refusal matches both kind and cause in errors.Is, but has only the text of cause.
type refusal struct{ kind, cause error }

func (r refusal) Error() string   { return r.cause.Error() }
func (r refusal) Unwrap() []error { return []error{r.kind, r.cause} }
