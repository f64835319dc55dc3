package amqd

import "context"

// bridges are one term's links to other brokers.
type bridges struct{}

// newBridges runs before the term's broker starts, and so may add listeners to it.
func (s *Server) newBridges(*term) (*bridges, error) { return new(bridges), nil }

// start runs once the ports are bound, before they are served. Its goroutines belong in t.work.
func (b *bridges) start(context.Context, *term) {}
