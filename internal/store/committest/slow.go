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
func (d *Slow) Commit(b *store.Batch, done func(error)) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if !d.holding {
		d.Store.Commit(b, done)
		return
	}
	batch := *b
	*b = store.Batch{}
	d.held = append(d.held, func(failure error) {
		d.Store.Commit(&batch, func(err error) {
			if done != nil {
				done(errors.Join(err, failure))
			}
		})
	})
}

// Hold keeps later commits waiting.
func (d *Slow) Hold() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.holding = true
}

// Release makes the commits that wait. If failure is not nil, they report it though they are stored.
func (d *Slow) Release(failure error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, commit := range d.held {
		commit(failure)
	}
	d.holding, d.held = false, nil
}
