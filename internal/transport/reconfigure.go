package transport

import (
	"net"

	"github.com/sirupsen/logrus"

	"github.com/amqd/amqd/internal/config"
)

// settings are a port's options, with what is derived from them. They are never changed, only replaced.
type settings struct {
	endpoint config.Endpoint
	url      string
	log      logrus.FieldLogger
}

// Endpoint returns the port's present options. Do not change them.
func (p *Port) Endpoint() *config.Endpoint { return &p.settings.Load().endpoint }

// URL returns the address that clients use, such as "tcp://127.0.0.1:61616".
func (p *Port) URL() string { return p.settings.Load().url }

func (p *Port) log() logrus.FieldLogger { return p.settings.Load().log }

// Reconfigure gives the port other options, but neither another protocol nor TLS. A
// connection that is open keeps what it has agreed with its client.
func (p *Port) Reconfigure(e config.Endpoint) {
	p.own.Set(e.MaxConnections.Count(), "the listener's max_connections")
	p.settings.Store(&settings{
		endpoint: e,
		url:      scheme(e.Protocol, p.tls != nil) + "://" + publishedAddress(p.Addr(), e.Published, p.logger),
		log:      p.logger.WithField("listener", e.Name),
	})
}

// Suspend frees the port's address, and leaves its connections open. Accept waits for Resume or Close.
func (p *Port) Suspend() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.resumed == nil && !p.closed {
		p.resumed = make(chan struct{})
		_ = p.listener.Close()
	}
}

// Resume has a suspended port accept from l, which it takes over.
func (p *Port) Resume(l net.Listener) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.listener = l
	if p.closed {
		_ = l.Close()
	}
	p.endSuspensionLocked()
}

func (p *Port) endSuspensionLocked() {
	if p.resumed != nil {
		close(p.resumed)
		p.resumed = nil
	}
}

// successorOf returns the listener that Resume has put in the place of a closed one, or nil if the port has ended.
func (p *Port) successorOf(old net.Listener) net.Listener {
	for {
		p.mu.Lock()
		next, resumed := p.listener, p.resumed
		p.mu.Unlock()
		switch {
		case next != old:
			return next
		case resumed == nil:
			return nil
		}
		<-resumed
	}
}

// CloseUnreachable closes the connections that came in at an address where the port no longer listens.
func (p *Port) CloseUnreachable() {
	bound, ok := p.Addr().(*net.TCPAddr)
	if !ok || bound.IP.IsUnspecified() {
		return
	}
	for conn := range p.open.Range {
		if local, ok := conn.LocalAddr().(*net.TCPAddr); ok && !local.IP.Equal(bound.IP) {
			_ = conn.Close()
		}
	}
}
