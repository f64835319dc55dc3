package amqd

// management is the HTTP port, which outlives terms.
type management struct{}

// startManagement runs once the data directory is ours, before the first term.
func (s *Server) startManagement(storage) (*management, error) { return new(management), nil }

// attach shows a term, whose broker has started. detach returns once no request uses it.
func (m *management) attach(*term, *bridges) (detach func()) { return func() {} }

func (m *management) close() {}
