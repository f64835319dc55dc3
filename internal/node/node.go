// Package node wires the parts of one amqd process together: the store, the
// broker, its ports and its bridges.
//
// A node holds the current settings, and builds a new broker from the store
// after a failure or a change of leader. It knows no message and no protocol.
// Package amqd is its public form.
package node

import (
	"context"
	"fmt"
	"net"
	"sync"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/sirupsen/logrus"

	"github.com/amqd/amqd/internal/audit"
	"github.com/amqd/amqd/internal/auth"
	"github.com/amqd/amqd/internal/config"
	"github.com/amqd/amqd/internal/descriptors"
	"github.com/amqd/amqd/internal/replica"
	"github.com/amqd/amqd/internal/textfile"
)

// Options holds what the settings cannot say.
type Options struct {
	Logger logrus.FieldLogger
	Disk   vfs.FS // holds the data directory; nil means the real file system
	// Read, if set, reads the settings again, for Reload and for the setting watch.
	Read func() (config.Config, error)
	// OnReload, if set, is told the settings that each reload has put in force.
	OnReload func(config.Config)
}

// A Node is a running broker with its store and its ports.
type Node struct {
	current atomic.Pointer[config.Config] // see config
	keys    atomic.Pointer[keys]
	serving atomic.Pointer[instance] // nil between instances

	options Options
	log     logrus.FieldLogger
	realm   *auth.Realm
	trail   *audit.Trail
	ports   *ports
	stop    context.CancelFunc

	descriptors descriptors.Shares

	// reloading orders reloads, and keeps them apart from the opening and closing of ports. It guards the fields below.
	reloading   sync.Mutex
	hasStorage  bool              // it is no standby
	management  *management       // nil until it has started
	member      *replica.Node     // nil outside a group
	lastRead    textfile.Versions // the files of the last reload, good or bad
	ownLogLevel *logrus.Level     // the logger's, while the setting replaces it
	stopped     bool

	started, ready signal
	done           chan struct{}
	err            error // set before done is closed
}

// A signal is a channel that may be closed more than once.
type signal struct {
	once   sync.Once
	raised chan struct{}
}

func (s *signal) raise() { s.once.Do(func() { close(s.raised) }) }

// Start starts a broker, which runs until Close is called or ctx ends. It
// returns once the broker serves, or has found that it must wait for another
// to give way, as a standby or a follower does; Ready tells which.
func Start(ctx context.Context, settings config.Config, options Options) (*Node, error) {
	if err := check(settings); err != nil {
		return nil, err
	}
	n := &Node{log: options.Logger, options: options, done: make(chan struct{})}
	n.current.Store(new(config.WithDefaults(settings)))
	n.lastRead = config.Files(settings)
	n.setLogLevel()
	n.started.raised, n.ready.raised = make(chan struct{}), make(chan struct{})
	var err error
	if n.realm, err = auth.NewRealm(n.config().Security, n.log); err != nil {
		return nil, err
	}
	if n.descriptors, err = descriptors.Divide(descriptors.Limit(), *n.config()); err != nil {
		return nil, err
	}
	keys, err := loadKeys(*n.config())
	if err != nil {
		return nil, err
	}
	n.keys.Store(keys)
	n.ports = newPorts(*n.config(), keys, n.descriptors, n.log)
	if n.trail, err = audit.Open(n.config().Audit, n.log); err != nil {
		return nil, err
	}
	n.realm.OnFileChange(n.loginFilesChanged)
	n.realm.OnDirectoryChange(n.directoryChanged)

	ctx, n.stop = context.WithCancel(ctx)
	go func() {
		defer close(n.done)
		defer n.trail.Close()
		defer n.withReloadsHeld(func() { n.stopped = true })
		var following sync.WaitGroup
		defer following.Wait()
		defer n.stop()
		following.Go(func() { n.realm.Follow(ctx) })
		following.Go(func() { n.watchKeys(ctx) })
		if options.Read != nil {
			following.Go(func() { n.watchSettings(ctx) })
		} else if settings.Watch != nil {
			n.log.Warn("the settings are not watched, since the program has not said how to read them; see amqd.WithSource")
		}
		n.err = n.run(ctx)
	}()
	select {
	case <-n.started.raised:
		return n, nil
	case <-n.done:
		if n.err != nil {
			return nil, n.err
		}
		return nil, fmt.Errorf("start the broker: %w", context.Cause(ctx))
	}
}

// check returns every problem that stops a start, in the settings and in the files that they name.
func check(c config.Config) error { return append(config.Check(c), auth.Check(c)...).Err() }

// Addr returns where a listener is bound, or nil until it has been. A listener
// with no name of its own has its protocol's: "openwire", "stomp" or "http".
func (n *Node) Addr(listener string) net.Addr { return n.ports.addr(listener) }

// Ready is closed when the broker first serves clients.
func (n *Node) Ready() <-chan struct{} { return n.ready.raised }

// Done is closed once the broker has stopped, and let go of its ports and its data directory.
func (n *Node) Done() <-chan struct{} { return n.done }

// Err returns what went wrong once Done is closed, and otherwise nil.
func (n *Node) Err() error {
	if !isClosed(n.done) {
		return nil
	}
	return n.err
}

// Close stops the broker cleanly, and returns what Err does.
func (n *Node) Close() error {
	n.stop()
	<-n.done
	return n.err
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
