package node

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"sync"
	"time"

	"github.com/amqd/amqd/advisory"
	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/broker/policy"
	"github.com/amqd/amqd/internal/config"
	"github.com/amqd/amqd/internal/frontend"
	"github.com/amqd/amqd/internal/protocol/amqp"
	"github.com/amqd/amqd/internal/protocol/mqtt"
	protocol "github.com/amqd/amqd/internal/protocol/openwire"
	"github.com/amqd/amqd/internal/protocol/rest"
	"github.com/amqd/amqd/internal/protocol/stomp"
	"github.com/amqd/amqd/internal/release"
	"github.com/amqd/amqd/internal/replica"
	"github.com/amqd/amqd/internal/requests"
	"github.com/amqd/amqd/internal/store/engine"
)

// The pause before a broker is rebuilt grows between these while instances keep failing.
const (
	leastRebuildPause = 100 * time.Millisecond
	mostRebuildPause  = 10 * time.Second
)

// An instance is one run of the broker, from its start to its stop. It ends when memory
// can no longer be trusted to match the store, and the next is built as after a restart.
type instance struct {
	lease      lease
	broker     *broker.Broker
	advisories *advisory.AdvisoryBroker
	bridges    *bridges
	rest       *rest.Service
	trouble    troubleRecord
	ports      portGroup
	builtFrom  *config.Config
	goroutines sync.WaitGroup // what must end before the broker closes
}

// run serves one instance after another until ctx ends. Only a failure to serve at all is final.
func (n *Node) run(ctx context.Context) (err error) {
	var management *management
	storage, err := n.openStorage(ctx, func() { management = n.startStandbyManagement() })
	if err != nil {
		if management != nil {
			management.close()
		}
		return unlessStopped(ctx, err)
	}
	defer func() { err = errors.Join(err, storage.close()) }()
	n.withReloadsHeld(func() { n.hasStorage = true })
	stopWatching := n.watch(ctx, storage)
	defer func() { err = cmp.Or(stopWatching(), err) }() // any other error is its effect
	if management == nil {
		if management, err = n.startManagement(storage); err != nil {
			return err
		}
	}
	defer management.close()

	for pause := leastRebuildPause; ; pause = min(2*pause, mostRebuildPause) {
		began := time.Now()
		err := n.serveInstance(ctx, storage, management)
		if errors.Is(err, replica.ErrDeposed) {
			continue // no failure of this node's, even while it starts or stops
		}
		if ctx.Err() != nil || !isClosed(n.Ready()) || errors.Is(err, engine.ErrLockLost) {
			return unlessStopped(ctx, err)
		}
		if time.Since(began) > mostRebuildPause {
			pause = leastRebuildPause
		}
		if err == nil {
			continue // it gave way to another node
		}
		n.log.WithError(err).Errorf("the broker has dropped its clients, and will be rebuilt from its store in %v", pause)
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(pause):
		}
	}
}

// watch stops the server if its storage is lost. The returned function ends the watch, and returns that loss.
func (n *Node) watch(ctx context.Context, storage storage) (stop func() error) {
	ctx, cancel := context.WithCancel(ctx)
	lost := make(chan error, 1)
	go func() {
		err := storage.watch(ctx)
		if err != nil {
			n.stop()
		}
		lost <- err
	}()
	return func() error {
		cancel()
		return <-lost
	}
}

func unlessStopped(ctx context.Context, err error) error {
	if ctx.Err() != nil && errors.Is(err, ctx.Err()) {
		return nil
	}
	return err
}

func (n *Node) serveInstance(ctx context.Context, storage storage, management *management) (err error) {
	inst := new(instance)
	if inst.lease, err = storage.acquire(ctx); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, inst.lease.release()) }()
	if err := n.build(inst); err != nil {
		return err
	}
	defer func() {
		if closeErr := inst.broker.Close(); err == nil {
			err = closeErr
		}
	}()
	inst.trouble = n.loadTrouble(inst)
	inst.bridges = n.newBridges(inst)
	management.listen(inst)
	if err := inst.broker.Start(); err != nil {
		return err
	}
	inst.trouble.recordLeader(storage)
	stopSaving := inst.saveTrouble()
	defer stopSaving()
	server := &frontend.Server{Broker: inst.broker, Realm: n.realm, Audit: n.trail, Logger: n.log, Protocols: []frontend.Protocol{
		protocol.Protocol(protocol.Options{Broker: inst.broker, Version: release.Version(), Bridges: inst.bridges.Network}),
		amqp.Protocol(inst.broker.Name(), release.Version()),
		mqtt.Protocol(inst.broker, n.log),
		stomp.Protocol(release.Version()), // last, since on an auto port it matches all that is not OpenWire
	}}
	// OpenWire comes last, since its port is what tells clients and scripts that the broker is up.
	inst.ports.protocols = []config.Protocol{
		config.ProtocolWebSocket, config.ProtocolMQTT, config.ProtocolAMQP, config.ProtocolSTOMP, config.ProtocolAuto, config.ProtocolOpenWire,
	}
	inst.ports.serve = server.Serve
	// No connection may hear of the end before dispatch has stopped.
	serving, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer n.serving.Store(nil)
	defer inst.goroutines.Wait()
	defer inst.ports.serving.Wait()
	inst.rest = rest.New(serving, server)
	defer inst.rest.Wait()
	defer stop()
	withdraw, err := n.publish(serving, inst, management)
	if err != nil {
		return err
	}
	defer withdraw()
	n.log.WithField("name", inst.broker.Name()).WithField("version", release.Version()).Info("the broker is ready")
	// Testcontainers waits for a line that matches "Apache ActiveMQ.*started".
	n.log.Info("amqd, a replacement for Apache ActiveMQ Classic, has started")
	n.ready.raise()
	n.started.raise()
	select {
	case <-ctx.Done():
	case <-inst.lease.lost:
	case <-inst.broker.Failed():
	}
	inst.broker.StopDispatch()
	stop()
	return inst.broker.Err()
}

// publish brings an instance up to the settings in force, opens its ports and bridges until ctx
// ends, and has reloads apply to it until withdraw is called.
func (n *Node) publish(ctx context.Context, inst *instance, management *management) (withdraw func(), err error) {
	n.reloading.Lock()
	defer n.reloading.Unlock()
	if inst.builtFrom != n.config() { // a recovery may be long
		if kept := inst.broker.Reconfigure(n.policies()); len(kept) > 0 {
			n.log.WithField("settings", strings.Join(kept, ", ")).Warn("some changes take effect only at a restart")
		}
	}
	if err := n.ports.open(&inst.ports); err != nil {
		return nil, err
	}
	n.serving.Store(inst)
	inst.bridges.Reconfigure(n.connectors())
	inst.bridges.start(ctx, inst)
	detach := management.attach(inst)
	inst.ports.ctx = ctx
	n.ports.start(&inst.ports)
	return func() {
		detach()
		n.withReloadsHeld(func() { n.ports.forget(&inst.ports) })
	}, nil
}

// policies returns the broker's part of the settings in force.
func (n *Node) policies() policy.Set { return config.Policies(*n.config()) }

func (n *Node) build(inst *instance) (err error) {
	inst.builtFrom = n.config()
	opts := broker.Options{Set: n.policies()}
	opts.Storage = inst.lease.Storage
	opts.Logger = n.log
	opts.Audit = n.auditBroker
	opts.DeleteOnStart = opts.DeleteOnStart && !isClosed(n.Ready()) // a rebuild is no start
	if inst.broker, err = broker.New(opts); err != nil {
		return err
	}
	requests.Serve(inst.broker, requests.Options{Statistics: n.config().Statistics, Describe: n.describe})
	inst.advisories = advisory.New(inst.broker, advisory.Options{
		Off:                        !n.config().Advisories.On(),
		AnonymousProducers:         n.config().Advisories.AnonymousProducers,
		VirtualConsumers:           n.config().Advisories.VirtualConsumers,
		VirtualConsumersOnCreation: n.config().Advisories.VirtualConsumersOnCreation,
		URL:                        n.ports.url,
	})
	return nil
}

// describe gives the statistics replies their data directory, and their URLs under Classic's names.
func (n *Node) describe() map[string]string {
	facts := map[string]string{"dataDirectory": n.config().Data}
	for _, url := range n.ports.urls() {
		switch scheme, _, _ := strings.Cut(url, ":"); scheme {
		case "tcp":
			facts["openwire"] = url
		case "ssl", "stomp", "stomp+ssl":
			facts[scheme] = url
		}
	}
	return facts
}
