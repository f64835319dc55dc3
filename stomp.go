package amqd

import (
	"context"

	"github.com/amqd/amqd/internal/config"
	"github.com/amqd/amqd/internal/stomp"
)

// serveSTOMP gives the term's server its STOMP handler, and serves the WebSocket ports until ctx ends.
func (s *Server) serveSTOMP(ctx context.Context, t *term) {
	t.server.STOMP = stomp.Serve
	for _, port := range t.ports {
		if port.Endpoint.Protocol == config.ProtocolWebSocket {
			t.work.Go(func() { t.server.Serve(ctx, port) })
		}
	}
}
