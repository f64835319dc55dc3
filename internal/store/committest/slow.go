// Package committest lets a test decide when a broker's commits end, and how.
package committest

import (
	"errors"
	"sync"

	"github.com/amqd/amqd/internal/store"
)

// A Slow committer commits nothing between Hold and Release.
type Slow struct {
	*store.Store
	mu      sync.Mutex
	holding bool
	held    []func(failure error)
}

// Commit implements store.Committer.
func (s *Slow) Commit(b *store.Batch, done func(error)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.holding {
		s.Store.Commit(b, done)
		return
	}
	batch := *b
	*b = store.Batch{}
	s.held = append(s.held, func(failure error) {
		s.Store.Commit(&batch, func(err error) {
			if done != nil {
				done(errors.Join(err, failure))
			}
		})
	})
}

// Hold keeps later commits waiting.
func (s *Slow) Hold() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.holding = true
}

// Release makes the commits that wait. If failure is not nil, they report it though they are stored.
func (s *Slow) Release(failure error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, commit := range s.held {
		commit(failure)
	}
	s.holding, s.held = false, nil
}
