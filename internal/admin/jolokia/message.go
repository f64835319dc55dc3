package jolokia

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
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

func (s *session) browse(queue openwire.Destination, text string) (any, error) {
	sel, err := selector.Parse(text)
	if err != nil {
		return nil, badRequest("%v", err)
	}
	messages, bytes := []any{}, 0
	err = s.Browse(s.ctx, queue, browser.Selection{Selector: sel}, 0, func(found broker.Found) bool {
		m := service.Describe(found.Message, browseBytes)
		messages = append(messages, composite(found.Message, m))
		bytes += m.BodyBytes + len(found.Message.MarshalledProperties)
		return len(messages) < browseCount && bytes < browseBytes
	})
	return messages, err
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
			c[table].(map[string]any)[name] = m.Properties[name]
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
		preview := []int8{}
		for _, b := range body[:min(len(body), previewBytes)] {
			preview = append(preview, int8(b))
		}
		c["BodyLength"], c["BodyPreview"] = m.BodyBytes, preview
	default:
	}
	return c
}

var propertyTables = map[string]string{
	"string": "StringProperties", "bool": "BooleanProperties", "int8": "ByteProperties", "int16": "ShortProperties",
	"int32": "IntProperties", "int64": "LongProperties", "float32": "FloatProperties", "float64": "DoubleProperties",
}

// send is persistent unless a header says otherwise.
func (s *session) send(to openwire.Destination, headers any, body string) (any, error) {
	given, ok := headers.(map[string]any)
	if !ok && headers != nil {
		return nil, badRequest("the headers must be a JSON object")
	}
	m := &openwire.Message{Destination: to, Persistent: true, Priority: 4}
	properties := map[string]any{}
	m.SetText(body)
	var ttl time.Duration
	for name, value := range given {
		var err error
		switch name {
		case "JMSCorrelationID":
			m.CorrelationID = openwire.NewString(text(value))
		case "JMSType":
			m.Type = openwire.NewString(text(value))
		case "JMSXGroupID":
			m.GroupID = openwire.NewString(text(value))
		case "JMSReplyTo":
			m.ReplyTo, err = openwire.ParseDestination(text(value), openwire.KindQueue)
		case "JMSDeliveryMode":
			m.Persistent = !slices.Contains([]string{"1", "false", "non_persistent", "non-persistent"},
				strings.ToLower(text(value)))
		case "JMSPriority":
			var priority uint64
			priority, err = strconv.ParseUint(text(value), 10, 8)
			m.Priority = uint8(min(priority, 9))
		case "JMSTimeToLive":
			ttl, err = time.ParseDuration(cmp.Or(text(value), "0") + "ms")
		default:
			properties[name], err = service.Property(value)
		}
		if err != nil {
			return nil, badRequest("header %.50q: %v", name, err)
		}
	}
	if err := m.SetProperties(properties); err != nil {
		return nil, badRequest("%v", err)
	}
	return s.Send(s.ctx, m, ttl)
}
