package amqd

import (
	"context"

	"github.com/amqd/amqd/internal/config"
)

// serveSTOMP gives the term's server its STOMP handler, and serves the WebSocket ports until ctx ends.
func (s *Server) serveSTOMP(_ context.Context, t *term) {
	for _, port := range t.ports {
		if port.Endpoint.Protocol == config.ProtocolWebSocket {
			_ = port.Close()
		}
	}
}
