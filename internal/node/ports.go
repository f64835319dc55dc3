package node

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/amqd/amqd/internal/auth"
	"github.com/amqd/amqd/internal/config"
	"github.com/amqd/amqd/internal/descriptors"
	"github.com/amqd/amqd/internal/transport"
)

// ports opens the listeners, each time at the address that it first got. Whoever
// opens, closes or changes any holds Node.reloading.
type ports struct {
	clients   transport.Quota
	operators transport.Quota // apart, so that they get in when clients have used up theirs
	log       logrus.FieldLogger
	groups    []*portGroup // those that are open

	// mu guards listeners, and the port of each, against those who only look.
	mu        sync.Mutex
	listeners []*listener
}

type listener struct {
	endpoint config.Endpoint
	keys     atomic.Pointer[auth.ServerTLS]
	port     *transport.Port    // the latest; nil until it has been bound
	stop     context.CancelFunc // ends the port's connections
}

// A portGroup is the listeners that open and close together: those of an instance, or the HTTP ports.
type portGroup struct {
	protocols []config.Protocol // in the order of opening
	serve     func(context.Context, *transport.Port)
	// grace is how long the connections last that a reload ends.
	grace time.Duration

	ctx     context.Context // ends them all
	serving sync.WaitGroup
}

func newPorts(c config.Config, k *keys, shares descriptors.Shares, log logrus.FieldLogger) *ports {
	p := &ports{log: log}
	p.setQuotas(c, shares)
	for _, e := range config.Endpoints(c) {
		l := &listener{endpoint: e}
		l.keys.Store(k.listeners[e.Name])
		p.listeners = append(p.listeners, l)
	}
	return p
}

// setQuotas allows each kind of port its share of the file descriptors, which is at most what its setting asks.
func (p *ports) setQuotas(c config.Config, shares descriptors.Shares) {
	set := func(quota *transport.Quota, setting string, asked config.Limit, share int) {
		if share != asked.Count() {
			p.log.WithFields(logrus.Fields{"setting": setting, "connections": share}).
				Info("the limit on open files allows fewer connections than the setting")
			setting = descriptors.Setting
		}
		quota.Set(share, setting)
	}
	set(&p.clients, "limits.connections", c.Limits.Connections, shares.Clients)
	set(&p.operators, "limits.http_connections", c.Limits.HTTPConnections, shares.HTTP)
}

func listenerError(e config.Endpoint, err error) error {
	return withOrigin(e.Origin, fmt.Errorf("listener %s: %w", e.Name, err))
}

// withOrigin puts the place of a setting, if it has one, before its error.
func withOrigin(origin string, err error) error {
	if origin == "" {
		return err
	}
	return fmt.Errorf("%s: %w", origin, err)
}

// open binds every listener of a group, or none. They accept nobody until start is called.
func (p *ports) open(g *portGroup) error {
	members := p.membersOf(g)
	for i, l := range members {
		address := l.endpoint.Address
		if l.port != nil {
			address = l.port.Addr().String()
		}
		socket, err := listen(l.endpoint, address)
		if err != nil {
			for _, opened := range members[:i] {
				_ = opened.port.Close()
			}
			return err
		}
		p.makePort(l, socket)
	}
	return nil
}

// start serves a group that has been opened, and the listeners that reloads add to it, until its context ends.
func (p *ports) start(g *portGroup) {
	p.groups = append(p.groups, g)
	for _, l := range p.membersOf(g) {
		g.start(l)
	}
}

// forget keeps reloads from adding to a group, so that the caller can wait for its end.
func (p *ports) forget(g *portGroup) {
	p.groups = slices.DeleteFunc(p.groups, func(other *portGroup) bool { return other == g })
}

func (g *portGroup) start(l *listener) {
	ctx, stop := context.WithCancel(g.ctx)
	l.stop = stop
	port := l.port
	g.serving.Go(func() { g.serve(ctx, port) })
}

func (p *ports) membersOf(g *portGroup) (members []*listener) {
	for _, protocol := range g.protocols {
		for _, l := range p.listeners {
			if l.endpoint.Protocol == protocol {
				members = append(members, l)
			}
		}
	}
	return members
}

// groupOf returns the group that serves a protocol, or nil if that is not open.
func (p *ports) groupOf(protocol config.Protocol) *portGroup {
	for _, g := range p.groups {
		if slices.Contains(g.protocols, protocol) {
			return g
		}
	}
	return nil
}

func listen(e config.Endpoint, address string) (net.Listener, error) {
	socket, err := net.Listen("tcp", address)
	if errors.Is(err, syscall.EADDRINUSE) {
		return nil, listenerError(e, fmt.Errorf("%s is already in use; stop what listens there, or choose another address%s", address, flagHint(e)))
	} else if err != nil {
		return nil, listenerError(e, fmt.Errorf("%w; choose another address%s", err, flagHint(e)))
	}
	return socket, nil
}

func flagHint(e config.Endpoint) string {
	if e.Origin != "" {
		return ""
	}
	return fmt.Sprintf(" with --%s HOST:PORT", e.Protocol)
}

func (p *ports) makePort(l *listener, socket net.Listener) {
	var secure *tls.Config
	if l.endpoint.TLS != nil {
		secure = &tls.Config{GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
			return l.keys.Load().Config().GetConfigForClient(hello)
		}}
	}
	quota := &p.clients
	if l.endpoint.Protocol == config.ProtocolHTTP {
		quota = &p.operators
	}
	port := transport.NewPort(socket, l.endpoint, secure, quota, p.log)
	p.mu.Lock()
	l.port = port
	p.mu.Unlock()
	p.logPort(l, "listening")
}

func (p *ports) logPort(l *listener, text string) {
	p.log.WithFields(logrus.Fields{"listener": l.endpoint.Name, "address": l.port.Addr().String()}).Info(text)
}

// bound returns the latest port of each listener that has had one.
func (p *ports) bound() (all []*transport.Port) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, l := range p.listeners {
		if l.port != nil {
			all = append(all, l.port)
		}
	}
	return all
}

func (p *ports) addr(name string) net.Addr {
	for _, port := range p.bound() {
		if port.Endpoint().Name == name {
			return port.Addr()
		}
	}
	return nil
}

// urls returns the URL of each listener that has been bound, by its name.
func (p *ports) urls() map[string]string {
	urls := map[string]string{}
	for _, port := range p.bound() {
		urls[port.Endpoint().Name] = port.URL()
	}
	return urls
}

// refused counts the connections that a limit has turned away from a listener.
func (p *ports) refused(listener string) int64 {
	for _, port := range p.bound() {
		if port.Endpoint().Name == listener {
			return port.Refused()
		}
	}
	return 0
}

// url returns that of the first listener for OpenWire, if it has been bound.
func (p *ports) url() string {
	for _, port := range p.bound() {
		if port.Endpoint().Serves(config.ProtocolOpenWire) {
			return port.URL()
		}
	}
	return ""
}
