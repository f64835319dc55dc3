package jolokia

import (
	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/internal/admin/service"
	"github.com/amqd/amqd/openwire"
	"github.com/amqd/amqd/selector"
)

func (s *session) addQueueAttributes(a attributes, d *broker.DestinationStats) {
	a["Paused"] = d.Paused
	a["CacheEnabled"] = d.Cached >= d.Size // no message is on disk alone
	a["MessageGroupType"] = "cached"
	if d.Policy != nil && d.Policy.GroupBuckets > 0 {
		a["MessageGroupType"] = "bucket"
	}
	a["MessageGroups"] = lazilyOrFail(func() (map[string]any, error) {
		owners, err := s.Groups(s.ctx, d.Destination)
		groups := make(map[string]any, len(owners))
		for id, owner := range owners {
			groups[id] = owner.String()
		}
		return groups, err
	})
	cursorOf(d).addAttributes(a)
}

// A cursor is Classic's name for the waiting messages of a queue or a durable subscription.
type cursor struct {
	waiting, inMemory int64
	memory            service.Usage
}

func cursorOf(d *broker.DestinationStats) cursor {
	return cursor{d.Size - d.InFlight, d.Cached - d.InFlight, service.Usage{Bytes: d.MemoryBytes, Limit: d.MemoryLimit}}
}

func (c cursor) isFull() bool { return c.memory.Ratio() >= 1 }

func (c cursor) addAttributes(a attributes) {
	a["CursorFull"], a["CursorMemoryUsage"], a["CursorPercentUsage"] = c.isFull(), c.memory.Bytes, c.memory.Percent()
}

func (c cursor) operations() operations {
	return operations{
		"int cursorSize()":                         func(arguments) (any, error) { return c.waiting, nil },
		"boolean doesCursorHaveSpace()":            func(arguments) (any, error) { return !c.isFull(), nil },
		"boolean doesCursorHaveMessagesBuffered()": func(arguments) (any, error) { return c.inMemory > 0, nil },
	}
}

func (s *session) queueOperations(queue openwire.Destination) operations {
	ops := operations{
		"void pause()":                          func(arguments) (any, error) { return nil, s.SetQueuePaused(s.ctx, queue, true) },
		"void resume()":                         func(arguments) (any, error) { return nil, s.SetQueuePaused(s.ctx, queue, false) },
		"CompositeData getMessage(String id)":   s.queueSource(queue).getMessage,
		"void removeMessageGroup(String group)": func(a arguments) (any, error) { return nil, s.ForgetGroup(s.ctx, queue, a.text(0)) },
		"void removeAllMessageGroups()":         func(arguments) (any, error) { return nil, s.ForgetGroups(s.ctx, queue) },
	}
	for text, action := range bulkOperations {
		ops[text] = func(a arguments) (any, error) {
			return s.bulkOp(broker.BulkOp{Action: action, Queue: queue}, parseDeclaration(text), a)
		}
	}
	return ops
}

// bulkOperations are those on messages. The names of their parameters tell bulkOp what each is.
var bulkOperations = map[string]broker.Action{
	"void purge()":                                                      broker.Purge,
	"void purge(long count)":                                            broker.Purge,
	"boolean removeMessage(String id)":                                  broker.Purge,
	"int removeMatchingMessages(String selector)":                       broker.Purge,
	"int removeMatchingMessages(String selector, int limit)":            broker.Purge,
	"boolean moveMessageTo(String id, String to)":                       broker.Move,
	"int moveMatchingMessagesTo(String selector, String to)":            broker.Move,
	"int moveMatchingMessagesTo(String selector, String to, int limit)": broker.Move,
	"boolean copyMessageTo(String id, String to)":                       broker.Copy,
	"int copyMatchingMessagesTo(String selector, String to)":            broker.Copy,
	"int copyMatchingMessagesTo(String selector, String to, int limit)": broker.Copy,
	"boolean retryMessage(String id)":                                   broker.Retry,
	"int retryMessages()":                                               broker.Retry,
}

func (s *session) bulkOp(op broker.BulkOp, d declaration, a arguments) (any, error) {
	for i, parameter := range d.names {
		var err error
		switch given := a.text(i); parameter {
		case "id":
			op.IDs = []string{given}
		case "selector":
			op.Selector, err = selector.Parse(given)
		case "to":
			op.To, err = openwire.ParseDestination(given, openwire.KindQueue)
		case "limit", "count":
			op.Limit, err = a.number(i)
		}
		if err != nil {
			return nil, badRequest("%s: %v", parameter, err)
		}
		if parameter == "count" && op.Limit <= 0 { // as in Classic, that chooses no message, where such a limit chooses all
			return nil, nil
		}
	}
	op.Limit = max(op.Limit, 0)
	var progress broker.Progress
	switch err := s.Apply(s.ctx, op, &progress); {
	case err != nil, d.result == "void":
		return nil, err
	case d.result == "boolean":
		return progress.Done.Load() > 0, nil
	}
	return progress.Done.Load(), nil
}
