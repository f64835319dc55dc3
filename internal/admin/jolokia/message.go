package jolokia

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/browser"
	"github.com/amqd/amqd/internal/admin/service"
	"github.com/amqd/amqd/openwire"
	"github.com/amqd/amqd/selector"
)

// An answer has no pages, so a browse ends where Classic's does by default, or at browseBytes.
const (
	browseCount  = 400
	browseBytes  = 32 << 20
	previewBytes = 255
)

// A source shows visit the selected messages of a queue, a subscription or a topic, until it returns false.
type source func(which browser.Selection, visit func(broker.Found) bool) error

func (s *session) queueSource(queue openwire.Destination) source {
	return func(which browser.Selection, visit func(broker.Found) bool) error {
		return s.Browse(s.ctx, queue, which, 0, visit)
	}
}

func (s *session) subscriptionSource(clientID, name string) source {
	return func(which browser.Selection, visit func(broker.Found) bool) error {
		return s.BrowseSubscription(s.ctx, clientID, name, which, 0, visit)
	}
}

// topicSource has, once each, the topic's messages that a durable subscription still holds.
func (s *session) topicSource(topic openwire.Destination) source {
	return func(which browser.Selection, visit func(broker.Found) bool) error {
		seen, more := map[string]bool{}, true
		visitNew := func(found broker.Found) bool {
			if id := found.Message.MessageID.String(); found.Message.Destination == topic && !seen[id] {
				seen[id] = true
				more = visit(found)
			}
			return more
		}
		for _, c := range s.subscribersOf(topic) {
			if c.durable == nil || !more {
				continue
			}
			if err := s.subscriptionSource(c.ClientID, c.Subscription)(which, visitNew); err != nil {
				return err
			}
		}
		return nil
	}
}

func (from source) collect(which browser.Selection) ([]any, error) {
	messages, bytes := []any{}, 0
	err := from(which, func(found broker.Found) bool {
		m := service.Describe(found.Message, browseBytes)
		messages = append(messages, composite(found.Message, m))
		bytes += m.BodyBytes + len(found.Message.MarshalledProperties)
		return len(messages) < browseCount && bytes < browseBytes
	})
	return messages, err
}

// browse takes a selector, if there is an argument.
func (from source) browse(a arguments) (any, error) {
	sel, err := selector.Parse(a.text(0))
	if err != nil {
		return nil, badRequest("%v", err)
	}
	return from.collect(browser.Selection{Selector: sel})
}

func (from source) browseAsTable(a arguments) (any, error) {
	messages, err := from.browse(a)
	if err != nil {
		return nil, err
	}
	rows := table{}
	for _, m := range messages.([]any) {
		rows[m.(map[string]any)["JMSMessageID"].(string)] = m
	}
	return rows, nil
}

// getMessage returns null for an id that is not there.
func (from source) getMessage(a arguments) (any, error) {
	messages, err := from.collect(browser.Selection{IDs: []string{a.text(0)}})
	if err != nil || len(messages) == 0 {
		return nil, err
	}
	return messages[0], nil
}

// composite is a message as Classic's browse() shows it.
func composite(raw *openwire.Message, m service.Message) map[string]any {
	mode := "NON-PERSISTENT"
	if m.Persistent {
		mode = "PERSISTENT"
	}
	c := map[string]any{
		"JMSMessageID": m.ID, "JMSCorrelationID": orNull(m.CorrelationID),
		"JMSDestination": m.Destination, "JMSReplyTo": orNull(m.ReplyTo),
		"JMSType": orNull(m.Type), "JMSDeliveryMode": mode, "JMSExpiration": raw.Expiration, "JMSPriority": m.Priority,
		"JMSRedelivered": m.Redeliveries > 0, "JMSTimestamp": m.Timestamp.Format(time.RFC3339),
		"JMSXGroupID": orNull(m.Group), "JMSXGroupSeq": raw.GroupSequence, "JMSXUserID": orNull(m.User),
		"BrokerPath": "null", "OriginalDestination": orNull(m.OriginalDestination),
	}
	if len(raw.BrokerPath) > 0 {
		c["BrokerPath"] = strings.ReplaceAll(fmt.Sprint(raw.BrokerPath), " ", ", ")
	}
	for _, table := range propertyTables {
		c[table] = map[string]any{}
	}
	var pairs []string
	typed, _ := raw.Properties() // Describe has shown what can be read
	for _, name := range slices.Sorted(maps.Keys(typed)) {
		pairs = append(pairs, fmt.Sprintf("%s=%v", name, m.Properties[name]))
		if table, ok := propertyTables[fmt.Sprintf("%T", typed[name])]; ok {
			c[table].(map[string]any)[name] = withPoint(m.Properties[name])
		}
	}
	c["PropertiesText"] = "{" + strings.Join(pairs, ", ") + "}"
	switch raw.Kind {
	case openwire.TextMessage:
		c["Text"] = m.Body
	case openwire.MapMessage:
		c["ContentMap"] = m.Body
	case openwire.BytesMessage:
		body, _ := m.Body.([]byte)
		c["BodyLength"], c["BodyPreview"] = m.BodyBytes, signedBytes(body[:min(len(body), previewBytes)])
	case openwire.BlobMessage:
		c["Url"] = m.Body
	default:
	}
	return c
}

var propertyTables = map[string]string{
	"string": "StringProperties", "bool": "BooleanProperties", "int8": "ByteProperties", "int16": "ShortProperties",
	"int32": "IntProperties", "int64": "LongProperties", "float32": "FloatProperties", "float64": "DoubleProperties",
}
