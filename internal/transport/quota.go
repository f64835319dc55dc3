package transport

import "sync/atomic"

// A Quota bounds a number of connections. The zero value has no bound.
type Quota struct {
	bound atomic.Pointer[bound]
	used  atomic.Int64
}

type bound struct {
	limit   int    // zero is none
	setting string // that raises limit
}

// NewQuota returns a quota with a limit, and the name of the setting that raises it.
func NewQuota(limit int, setting string) *Quota {
	q := new(Quota)
	q.Set(limit, setting)
	return q
}

// Set replaces the limit. Connections that are open stay, even beyond it.
func (q *Quota) Set(limit int, setting string) { q.bound.Store(&bound{limit, setting}) }

// take counts a connection, or returns the bound that forbids it.
func (q *Quota) take() (reached *bound) {
	used := q.used.Add(1)
	if b := q.bound.Load(); b != nil && b.limit > 0 && used > int64(b.limit) {
		q.release()
		return b
	}
	return nil
}

func (q *Quota) release() { q.used.Add(-1) }
