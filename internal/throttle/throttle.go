// Package throttle keeps a fault that repeats from flooding the log.
package throttle

import (
	"sync"
	"time"

	"github.com/sirupsen/logrus"
)

const period = 10 * time.Second

// A Log lets a few warnings of one kind through in each period, and counts the
// rest. The zero value lets one through, and is safe for concurrent use.
type Log struct {
	Burst int // warnings let through beyond the first

	mu      sync.Mutex
	until   time.Time
	logged  int
	omitted int
}

// Warn logs text with fields, unless too many have come before it.
func (l *Log) Warn(log logrus.FieldLogger, text string, fields logrus.Fields) {
	l.mu.Lock()
	if now := time.Now(); !now.Before(l.until) {
		l.until, l.logged = now.Add(period), 0
	}
	if l.logged > l.Burst {
		l.omitted++
		l.mu.Unlock()
		return
	}
	if l.omitted > 0 {
		fields["omitted"] = l.omitted
	}
	l.logged, l.omitted = l.logged+1, 0
	l.mu.Unlock()
	log.WithFields(fields).Warn(text)
}
