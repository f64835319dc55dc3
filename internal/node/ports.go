package node

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"maps"
	"net"
	"sync"
	"syscall"

	"github.com/sirupsen/logrus"

	"github.com/amqd/amqd/internal/audit"
	"github.com/amqd/amqd/internal/auth"
	"github.com/amqd/amqd/internal/config"
	"github.com/amqd/amqd/internal/descriptors"
	"github.com/amqd/amqd/internal/transport"
)

// ports opens the listeners, each time at the address that it first got.
type ports struct {
	endpoints []config.Endpoint
	keys      map[string]*auth.ServerTLS // by listener
	clients   *transport.Quota
	operators *transport.Quota // apart, so that they get in when clients have used up theirs
	log       logrus.FieldLogger

	mu    sync.Mutex
	bound map[string]*transport.Port // the latest, by listener
}

func newPorts(c config.Config, shares descriptors.Shares, log logrus.FieldLogger) (*ports, error) {
	p := &ports{
		endpoints: config.Endpoints(c),
		keys:      map[string]*auth.ServerTLS{},
		clients:   newQuota("limits.connections", c.Limits.Connections, shares.Clients, log),
		operators: newQuota("limits.http_connections", c.Limits.HTTPConnections, shares.HTTP, log),
		log:       log,
		bound:     map[string]*transport.Port{},
	}
	var errs []error
	for _, e := range p.endpoints {
		if e.TLS == nil {
			continue
		}
		var err error
		if p.keys[e.Name], err = auth.NewServerTLS(*e.TLS); err != nil {
			errs = append(errs, listenerError(e, err))
		}
	}
	return p, errors.Join(errs...)
}

// newQuota allows a share of the file descriptors, which is at most what the setting asks.
func newQuota(setting string, asked config.Limit, share int, log logrus.FieldLogger) *transport.Quota {
	if share == asked.Count() {
		return &transport.Quota{Limit: share, Setting: setting}
	}
	log.WithFields(logrus.Fields{"setting": setting, "connections": share}).
		Info("the limit on open files allows fewer connections than the setting")
	return &transport.Quota{Limit: share, Setting: descriptors.Setting}
}

func listenerError(e config.Endpoint, err error) error {
	err = fmt.Errorf("listener %s: %w", e.Name, err)
	if e.Origin != "" {
		err = fmt.Errorf("%s: %w", e.Origin, err)
	}
	return err
}

// open binds every listener of the given protocols, in their order, or none.
func (p *ports) open(protocols ...config.Protocol) (opened []*transport.Port, err error) {
	for _, protocol := range protocols {
		for _, e := range p.endpoints {
			if e.Protocol != protocol {
				continue
			}
			port, err := p.bind(e)
			if err != nil {
				for _, port := range opened {
					_ = port.Close()
				}
				return nil, listenerError(e, err)
			}
			opened = append(opened, port)
		}
	}
	return opened, nil
}

func (p *ports) bind(e config.Endpoint) (*transport.Port, error) {
	address := e.Address
	if earlier := p.addr(e.Name); earlier != nil {
		address = earlier.String()
	}
	l, err := net.Listen("tcp", address)
	if errors.Is(err, syscall.EADDRINUSE) {
		return nil, fmt.Errorf("%s is already in use; stop what listens there, or choose another address%s", address, flagHint(e))
	} else if err != nil {
		return nil, fmt.Errorf("%w; choose another address%s", err, flagHint(e))
	}
	var secure *tls.Config
	if keys := p.keys[e.Name]; keys != nil {
		secure = keys.Config()
	}
	quota := p.clients
	if e.Protocol == config.ProtocolHTTP {
		quota = p.operators
	}
	port := transport.NewPort(l, e, secure, quota, p.log)
	p.log.WithFields(logrus.Fields{"listener": e.Name, "address": l.Addr().String()}).Info("listening")
	p.mu.Lock()
	defer p.mu.Unlock()
	p.bound[e.Name] = port
	return port, nil
}

func flagHint(e config.Endpoint) string {
	if e.Origin != "" {
		return ""
	}
	return fmt.Sprintf(" with --%s HOST:PORT", e.Protocol)
}

func (p *ports) addr(listener string) net.Addr {
	p.mu.Lock()
	defer p.mu.Unlock()
	if port := p.bound[listener]; port != nil {
		return port.Addr()
	}
	return nil
}

// urls returns the URL of each listener that has been bound, by its name.
func (p *ports) urls() map[string]string {
	p.mu.Lock()
	defer p.mu.Unlock()
	urls := map[string]string{}
	for name, port := range p.bound {
		urls[name] = port.URL()
	}
	return urls
}

// url returns that of the first listener for OpenWire, if it has been bound.
func (p *ports) url() (url string) {
	urls := p.urls()
	for _, e := range p.endpoints {
		if e.Protocol == config.ProtocolOpenWire || e.Protocol == config.ProtocolAuto {
			url = cmp.Or(url, urls[e.Name])
		}
	}
	return url
}

func (p *ports) reload(c config.Config, trail *audit.Trail) error {
	var errs []error
	for _, e := range config.Endpoints(c) {
		if e.TLS == nil || p.keys[e.Name] == nil {
			continue
		}
		if err := p.keys[e.Name].Reload(*e.TLS); err != nil {
			errs = append(errs, listenerError(e, err))
		}
	}
	p.mu.Lock()
	bound := maps.Clone(p.bound)
	p.mu.Unlock()
	for _, port := range bound {
		port.CloseUntrusted(trail)
	}
	return errors.Join(errs...)
}
