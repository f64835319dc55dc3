package jolokia

import (
	"cmp"
	"encoding/json"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/amqd/amqd/internal/admin/service"
	"github.com/amqd/amqd/openwire"
)

// sendOperations ignore a user and a password, since the HTTP login has been checked.
func (s *session) sendOperations(to openwire.Destination) operations {
	sendText := func(a arguments) (any, error) { return s.send(to, nil, a.text(0)) }
	sendWithHeaders := func(a arguments) (any, error) {
		headers, err := asHeaders(a[0])
		if err != nil {
			return nil, err
		}
		return s.send(to, headers, a.text(1))
	}
	sendPairs := func(a arguments) (any, error) {
		headers := map[string]any{}
		for pair := range strings.SplitSeq(a.text(0), cmp.Or(a.text(1), ",")) {
			name, value, ok := strings.Cut(pair, "=")
			if !ok && pair != "" { // which Classic drops, and with it the rest of a body that has the delimiter
				return nil, badRequest("%.50q is not NAME=VALUE; if the body has the delimiter, choose another", pair)
			}
			if ok && name != "username" && name != "password" {
				headers[name] = value
			}
		}
		body := text(headers["body"])
		delete(headers, "body")
		return s.send(to, headers, body)
	}
	return operations{
		"String sendTextMessage(String body)":                                            sendText,
		"String sendTextMessage(String body, String user, String password)":              sendText,
		"String sendTextMessage(Map headers, String body)":                               sendWithHeaders,
		"String sendTextMessage(Map headers, String body, String user, String password)": sendWithHeaders,
		"String sendTextMessageWithProperties(String properties)":                        sendPairs,
		"String sendTextMessageWithProperties(String properties, String delimiter)":      sendPairs,
	}
}

// asHeaders takes a JSON object or, as a GET has it, the text of one.
func asHeaders(argument any) (headers map[string]any, err error) {
	switch given := argument.(type) {
	case nil:
		return nil, nil
	case map[string]any:
		return given, nil
	case string:
		decoder := json.NewDecoder(strings.NewReader(given))
		decoder.UseNumber()
		if err := decoder.Decode(&headers); err == nil {
			return headers, nil
		}
	}
	return nil, badRequest("the headers must be a JSON object")
}

// send is persistent unless a header says otherwise.
func (s *session) send(to openwire.Destination, headers map[string]any, body string) (any, error) {
	m := &openwire.Message{Destination: to, Persistent: true, Priority: 4}
	properties := map[string]any{}
	m.SetText(body)
	var ttl time.Duration
	for name, value := range headers {
		var err error
		switch given := text(value); name {
		case "JMSCorrelationID":
			m.CorrelationID = openwire.NewString(given)
		case "JMSType":
			m.Type = openwire.NewString(given)
		case "JMSXGroupID", "JMSXGroupSeq":
			properties[name] = given
		case "JMSReplyTo":
			m.ReplyTo, err = openwire.ParseDestination(given, openwire.KindQueue)
		case "JMSDeliveryMode":
			m.Persistent = !slices.Contains([]string{"1", "false", "non_persistent", "non-persistent"}, strings.ToLower(given))
		case "JMSPriority":
			var priority uint64
			priority, err = strconv.ParseUint(given, 10, 8)
			m.Priority = uint8(min(priority, 9))
		case "JMSExpiration":
			m.Expiration, err = strconv.ParseInt(given, 10, 64)
			if m.Expiration < 0 {
				err = errors.New("it must not be negative")
			}
		case "JMSTimeToLive", "timeToLive":
			ttl, err = time.ParseDuration(cmp.Or(given, "0") + "ms")
		default:
			properties[name], err = service.Property(value)
		}
		if err != nil {
			return nil, badRequest("header %.50q: %v", name, err)
		}
	}
	if err := service.SetProperties(m, properties); err != nil {
		return nil, badRequest("%v", err)
	}
	return s.Send(s.ctx, m, ttl)
}
