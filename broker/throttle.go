package broker

import (
	"sync"
	"time"

	"github.com/sirupsen/logrus"
)

const throttlePeriod = 10 * time.Second

// A throttle keeps a fault that repeats with every message from flooding the log.
type throttle struct {
	mu      sync.Mutex
	next    time.Time
	omitted int
}

func (th *throttle) warn(log logrus.FieldLogger, text string, fields logrus.Fields) {
	th.mu.Lock()
	now := time.Now()
	if now.Before(th.next) {
		th.omitted++
		th.mu.Unlock()
		return
	}
	if th.omitted > 0 {
		fields["omitted"] = th.omitted
	}
	th.next, th.omitted = now.Add(throttlePeriod), 0
	th.mu.Unlock()
	log.WithFields(fields).Warn(text)
}
