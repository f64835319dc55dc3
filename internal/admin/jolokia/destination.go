package jolokia

import (
	"strconv"
	"strings"
	"sync"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/internal/admin/service"
	"github.com/amqd/amqd/openwire"
	"github.com/amqd/amqd/selector"
)

func (s *session) destinationName(d openwire.Destination) name {
	return s.brokerName().with("destinationType", d.Kind.String(), "destinationName", encode(d.Name))
}

// candidates returns the destinations that may match. A request for one by name does not list them all.
func (s *session) candidates(pattern name) []broker.DestinationStats {
	kind, _ := pattern.value("destinationType")
	named, _ := pattern.value("destinationName")
	for _, d := range []openwire.Destination{openwire.Queue(named), openwire.Topic(named)} {
		if d.Kind.String() == kind && !strings.ContainsAny(named, "*?") {
			if stats, err := s.Stat(d); err == nil {
				return []broker.DestinationStats{stats}
			}
		}
	}
	return s.Stats()
}

func (s *session) destinationBeans(pattern name) (beans []bean) {
	measures := service.Measures()
	subscribers := sync.OnceValue(s.subscribers)
	all := s.candidates(pattern)
	for i := range all {
		stats, d := &all[i], all[i].Destination
		attributes := func() map[string]any {
			a := make(map[string]any, len(measures)+5)
			a["Name"] = d.Name
			a["MemoryLimit"] = stats.MemoryLimit
			a["DLQ"] = s.TakesDeadLetters(d)
			a["Subscriptions"] = func() any {
				return references(subscribers(), func(c subscriber) (name, bool) {
					if !service.ConsumesFrom(c.Info, d) {
						return name{}, false
					}
					return s.consumerName(c), true
				})
			}
			for _, m := range measures {
				a[m.Attribute] = m.Of(stats)
			}
			if d.IsQueue() {
				a["Paused"] = stats.Paused
			}
			return a
		}
		beans = append(beans, bean{
			name: s.destinationName(d), attributes: attributes, operations: func() operations { return s.destinationOperations(d) },
		})
	}
	return beans
}

func (s *session) destinationOperations(d openwire.Destination) operations {
	// The forms with a user and a password ignore them: the HTTP login has been checked.
	sendText := func(a arguments) (any, error) { return s.send(d, nil, a.text(0)) }
	sendWithHeaders := func(a arguments) (any, error) { return s.send(d, a[0], a.text(1)) }
	ops := operations{
		"resetStatistics()":                         func(arguments) (any, error) { return nil, s.ResetCounters(s.ctx, d) },
		"sendTextMessage(String)":                   sendText,
		"sendTextMessage(String,String,String)":     sendText,
		"sendTextMessage(Map,String)":               sendWithHeaders,
		"sendTextMessage(Map,String,String,String)": sendWithHeaders,
	}
	if !d.IsQueue() {
		return ops
	}
	ops["pause()"] = func(arguments) (any, error) { return nil, s.SetPaused(s.ctx, d, true) }
	ops["resume()"] = func(arguments) (any, error) { return nil, s.SetPaused(s.ctx, d, false) }
	ops["browse()"] = func(arguments) (any, error) { return s.browse(d, "") }
	ops["browse(String)"] = func(a arguments) (any, error) { return s.browse(d, a.text(0)) }
	for signature, form := range bulkForms {
		ops[signature] = func(a arguments) (any, error) { return s.bulkOp(d, form, a) }
	}
	return ops
}

// An bulkForm is an operation on messages, and what each of its arguments is.
type bulkForm struct {
	action     broker.Action
	parameters string
}

var bulkForms = map[string]bulkForm{
	"purge()":                                   {broker.Purge, ""},
	"removeMessage(String)":                     {broker.Purge, "id"},
	"removeMatchingMessages(String)":            {broker.Purge, "selector"},
	"removeMatchingMessages(String,int)":        {broker.Purge, "selector limit"},
	"moveMessageTo(String,String)":              {broker.Move, "id to"},
	"moveMatchingMessagesTo(String,String)":     {broker.Move, "selector to"},
	"moveMatchingMessagesTo(String,String,int)": {broker.Move, "selector to limit"},
	"copyMessageTo(String,String)":              {broker.Copy, "id to"},
	"copyMatchingMessagesTo(String,String)":     {broker.Copy, "selector to"},
	"copyMatchingMessagesTo(String,String,int)": {broker.Copy, "selector to limit"},
	"retryMessage(String)":                      {broker.Retry, "id"},
	"retryMessages()":                           {broker.Retry, ""},
}

func (s *session) bulkOp(queue openwire.Destination, form bulkForm, a arguments) (any, error) {
	op := broker.BulkOp{Action: form.action, Queue: queue}
	for i, parameter := range strings.Fields(form.parameters) {
		var err error
		switch given := a.text(i); parameter {
		case "id":
			op.IDs = []string{given}
		case "selector":
			op.Selector, err = selector.Parse(given)
		case "to":
			op.To, err = openwire.ParseDestination(given, openwire.KindQueue)
		case "limit": // as in Classic, zero or less is none
			op.Limit, err = strconv.ParseInt(given, 10, 64)
		}
		if err != nil {
			return nil, badRequest("%s: %v", parameter, err)
		}
	}
	var progress broker.Progress
	switch err := s.Apply(s.ctx, op, &progress); {
	case err != nil, form == bulkForms["purge()"]:
		return nil, err
	case op.IDs != nil:
		return progress.Done.Load() > 0, nil
	}
	return progress.Done.Load(), nil
}
