package broker

import (
	"fmt"

	"github.com/sirupsen/logrus"

	"github.com/amqd/amqd/openwire"
	"github.com/amqd/amqd/selector"
)

// A filter is what decides whether a consumer or subscription wants a message.
// It is never changed once in use.
type filter struct {
	selector *selector.Selector
	notFrom  openwire.ConnectionID // for noLocal
	accept   func(*openwire.Message) bool
	demand   *demand // set for a bridge's consumer of queues
}

func parseSelector(text string) (*selector.Selector, error) {
	sel, err := selector.Parse(text)
	if err != nil {
		return nil, refusal{ErrInvalidSelector, fmt.Errorf("%w, in: %.200s", err, text)}
	}
	return sel, nil
}

func (f *filter) selective() bool {
	return f.selector != nil || f.notFrom != "" || f.accept != nil || f.demand != nil
}

func (f *filter) wants(b *Broker, m *openwire.Message) bool {
	return f.admits(m) && (f.selector == nil || b.selects(f.selector, b.routes.shown(m)))
}

// admits applies all but the selector.
func (f *filter) admits(m *openwire.Message) bool {
	return (f.notFrom == "" || f.notFrom != m.ProducerID.ConnectionID) && (f.accept == nil || f.accept(m))
}

// selects counts an evaluation error as no match, for this selector alone.
func (b *Broker) selects(sel *selector.Selector, m *openwire.Message) bool {
	if sel == nil {
		return true
	}
	ok, err := sel.Match(m)
	if err != nil {
		b.selectorFailed(sel, err)
		return false
	}
	return ok
}

func (b *Broker) selectorFailed(sel *selector.Selector, err error) {
	b.selectorLog.Warn(b.log, "a selector failed on a message, which counts as no match",
		logrus.Fields{"selector": sel.String(), "error": err})
}
