package audit

import (
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/amqd/amqd/internal/config"
	"github.com/amqd/amqd/internal/throttle"
)

// maxPending bounds the lines that wait for a log or a file that has stalled.
const maxPending = 10_000

var jsonLines = &logrus.JSONFormatter{TimestampFormat: "2006-01-02T15:04:05.000Z07:00", DisableHTMLEscape: true}

// A Trail writes events to the log, or to a file of its own. It is safe for
// concurrent use. A nil Trail records nothing.
type Trail struct {
	log         logrus.FieldLogger
	settings    atomic.Pointer[config.Audit]
	writeErrors throttle.Log

	// writing keeps lines in order, and guards file. It is taken before mu.
	writing sync.Mutex
	file    *os.File // nil while the trail goes to the log

	// mu guards the fields below.
	mu      sync.Mutex
	pending []line
	counts  seriesCounts // nil between periods
	timer   *time.Timer  // ends the period
}

// Open starts a trail, given settings that have their defaults.
func Open(settings config.Audit, log logrus.FieldLogger) (*Trail, error) {
	t := &Trail{log: log}
	if err := t.Reload(settings); err != nil {
		return nil, err
	}
	return t, nil
}

// Reload applies new settings, and opens the file anew, as it may have been
// rotated. After an error nothing has changed.
func (t *Trail) Reload(settings config.Audit) error {
	var file *os.File
	if settings.File != "" {
		var err error
		file, err = os.OpenFile(settings.File, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
		if err != nil {
			return fmt.Errorf("audit.file: %w; name a file in a directory that the broker may write to", err)
		}
	}
	t.settings.Store(&settings)
	t.switchTo(file)
	return nil
}

// Close writes what waits, with the count of what was left out. Later events go to the log.
func (t *Trail) Close() {
	t.endPeriod()
	t.switchTo(nil)
}

func (t *Trail) switchTo(file *os.File) {
	t.Flush()
	t.writing.Lock()
	defer t.writing.Unlock()
	if t.file != nil {
		if err := t.file.Close(); err != nil {
			t.log.WithError(err).Error("the audit file may have lost its last lines")
		}
	}
	t.file = file
}

// Record adds an event, unless its kind is switched off or its rate is at the limit.
func (t *Trail) Record(e Event) {
	if t == nil {
		return
	}
	if e.Outcome == Refused {
		e.Kind = Refusal
	}
	settings := t.settings.Load()
	if !isEnabled(settings, e.Kind) {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.counts == nil {
		t.counts = seriesCounts{}
		t.timer = time.AfterFunc(period, t.endPeriod)
	}
	count := t.counts.findOrAdd(&e)
	limit := settings.Limit.Count()
	atLimit := limit > 0 && count.written >= limit
	if atLimit || len(t.pending) >= maxPending {
		count.omitted++
		return
	}
	count.written++
	t.pending = append(t.pending, e.line())
	if len(t.pending) == 1 {
		go t.Flush()
	}
}

func isEnabled(settings *config.Audit, kind Kind) bool {
	switch kind {
	case Login:
		return settings.Logins
	case Read:
		return *settings.Reads
	case Change:
		return *settings.Changes
	default:
		return *settings.Refusals
	}
}

func (t *Trail) endPeriod() {
	t.mu.Lock()
	if t.timer != nil {
		t.timer.Stop()
	}
	t.pending = append(t.pending, t.counts.omissions()...)
	t.counts = nil
	t.timer = nil
	t.mu.Unlock()
	t.Flush()
}

// Flush returns once every event recorded so far has been written.
func (t *Trail) Flush() {
	if t == nil {
		return
	}
	t.writing.Lock()
	defer t.writing.Unlock()
	t.mu.Lock()
	lines := t.pending
	t.pending = nil
	t.mu.Unlock()
	for _, l := range lines {
		t.writeLocked(l)
	}
}

func (t *Trail) writeLocked(l line) {
	if t.file != nil {
		text, err := jsonLines.Format(&logrus.Entry{Time: l.time, Level: l.level, Message: l.text, Data: l.fields})
		if err == nil {
			_, err = t.file.Write(text)
		}
		if err == nil {
			return
		}
		t.writeErrors.Warn(t.log, "cannot write to the audit file; its lines go to this log meanwhile", logrus.Fields{logrus.ErrorKey: err})
	}
	t.log.WithFields(l.fields).WithTime(l.time).Log(l.level, l.text)
}
