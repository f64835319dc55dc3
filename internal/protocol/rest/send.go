package rest

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"mime"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"golang.org/x/text/encoding/charmap"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/internal/frontend"
	"github.com/amqd/amqd/openwire"
)

const (
	defaultPriority = 5 // Classic's here, though JMS has 4
	// minFormBytes is what Classic's Jetty allows a form, whatever the limit on a body.
	minFormBytes = 200_000
	// smallBytes is the largest body that is read without asking the memory budget.
	smallBytes = 128 << 10
	// bodyCopies is how often a body is in memory: as read, as decoded and as a message.
	bodyCopies = 3
)

func (s *Service) post(r *request) error {
	conn, err := s.connect(r)
	if err != nil {
		return err
	}
	defer conn.Close()
	defer abortAtEnd(r.Context(), conn)()
	if err := r.readBody(conn); err != nil {
		return err
	}
	if r.values.Get("action") == "unsubscribe" && r.values.Has("clientId") {
		s.unsubscribe(r.login(), r.values.Get("clientId"))
		return nil
	}
	m, err := r.message(conn.ID())
	if err != nil {
		return err
	}
	id := m.MessageID.String()
	if err := conn.Send(m); err != nil {
		return err
	}
	extendWriteDeadline(r.w)
	r.w.Header()["messageID"] = []string{id} // in Classic's case, for scripts that search for it
	r.w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	_, _ = io.WriteString(r.w, "Message sent") // the client has gone
	return nil
}

// readBody adds a form's fields to the parameters, and makes any other body the parameter "body".
func (r *request) readBody(conn *frontend.Local) error {
	kind, options, _ := mime.ParseMediaType(r.Header.Get("Content-Type")) // a bad type is not a form's
	isForm := kind == "application/x-www-form-urlencoded"
	limit := r.MaxBodySize
	if isForm {
		limit = max(limit, minFormBytes)
	}
	data, err := r.read(conn, limit)
	if err != nil || len(data) == 0 {
		return err
	}
	fields := url.Values{"body": {string(data)}}
	if isForm {
		if fields, err = url.ParseQuery(string(data)); err != nil {
			return invalid("the form: %w; to send the body as it is, give it another Content-Type", err)
		}
	}
	for name, values := range fields {
		for _, value := range values {
			r.values.Add(toUTF8(name, options["charset"]), toUTF8(value, options["charset"]))
		}
	}
	return nil
}

func (r *request) read(conn *frontend.Local, limit int64) ([]byte, error) {
	const tooLarge = "a body may have %d bytes; raise http.rest_max_body_size: %w"
	size := r.ContentLength
	if size > limit {
		return nil, fmt.Errorf(tooLarge, limit, &http.MaxBytesError{Limit: limit})
	} else if size < 0 {
		size = limit
	}
	if size > smallBytes {
		err := conn.Do(func(c *broker.Connection, _ *broker.Deferred) error { return c.ReserveFrame(bodyCopies * int(size)) })
		if err != nil {
			return nil, err
		}
	}
	defer interruptAtAbort(conn, http.NewResponseController(r.w).SetReadDeadline)()
	data, err := io.ReadAll(http.MaxBytesReader(r.w, r.Body, limit))
	if int64(len(data)) == limit && err != nil {
		return nil, fmt.Errorf(tooLarge, limit, err)
	} else if err != nil {
		return nil, cmp.Or(conn.Err(), invalid("read the body: %w", err))
	}
	return data, nil
}

// toUTF8 decodes ISO-8859-1, which Java's HTTP clients declare by default. Text that declares it and is
// UTF-8 stays as it is, because Classic reads every body as that.
func toUTF8(text, charset string) string {
	if !strings.EqualFold(charset, "ISO-8859-1") || utf8.ValidString(text) {
		return text
	}
	text, _ = charmap.ISO8859_1.NewDecoder().String(text) // every byte is a character
	return text
}

func (r *request) message(connection openwire.ConnectionID) (m *openwire.Message, err error) {
	producer := openwire.ProducerID{ConnectionID: connection, SessionID: 1, Value: 1}
	m = &openwire.Message{
		Kind: openwire.TextMessage, Persistent: true, Priority: defaultPriority, Timestamp: time.Now().UnixMilli(),
		ProducerID: producer, MessageID: openwire.MessageID{ProducerID: producer, ProducerSequenceID: 1},
	}
	if m.Destination, err = r.destination(); err != nil {
		return nil, err
	}
	properties := map[string]any{}
	for name, values := range r.values {
		switch {
		case len(values) > 1:
			err = invalid("it is given %d times", len(values))
		case !utf8.ValidString(name) || !utf8.ValidString(values[0]):
			err = invalid("it is not UTF-8, and REST messaging sends only text")
		default:
			err = setParameter(m, properties, name, values[0])
		}
		if err != nil {
			return nil, fmt.Errorf("parameter %.50q: %w", name, err)
		}
	}
	if err := m.SetProperties(properties); err != nil {
		return nil, invalid("%w", err)
	}
	return m, nil
}

// setParameter gives m its body or a header, or else adds a string property.
func setParameter(m *openwire.Message, properties map[string]any, name, value string) (err error) {
	var n int64
	switch name {
	case "destination", "type", "JMSExpiration": // a JMS send overwrites the last
	case "body":
		m.SetText(value)
	case "JMSCorrelationID":
		m.CorrelationID = openwire.NewString(value)
	case "JMSType":
		m.Type = openwire.NewString(value)
	case "JMSXGroupID":
		m.GroupID = openwire.NewString(value)
	case "JMSXGroupSeq":
		n, err = parseWithin(value, math.MinInt32, math.MaxInt32)
		m.GroupSequence = int32(n)
	case "JMSPriority":
		n, err = parseWithin(value, 0, 9)
		m.Priority = uint8(n)
	case "JMSTimeToLive":
		if n, err = parseWithin(value, math.MinInt64, math.MaxInt64); n > 0 {
			m.Expiration = m.Timestamp + min(n, math.MaxInt64-m.Timestamp)
		}
	case "JMSDeliveryMode":
		m.Persistent, err = parsePersistent(value)
	case "JMSReplyTo":
		if m.ReplyTo, err = openwire.ParseDestination(value, openwire.KindQueue); err != nil {
			err = invalid("%w", err)
		}
	case "":
		err = invalid("it has no name")
	default:
		properties[name] = value
	}
	return err
}

func parseWithin(text string, least, most int64) (int64, error) {
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil || n < least || n > most {
		return 0, invalid("%.40q is not a whole number from %d to %d", text, least, most)
	}
	return n, nil
}

// parsePersistent refuses what it does not know. Classic takes all but "persistent" for
// non-persistent, even JMS's own number for persistent, and a slip then loses messages.
func parsePersistent(text string) (bool, error) {
	switch strings.NewReplacer("_", "", "-", "", " ", "").Replace(strings.ToLower(text)) {
	case "persistent", "2", "true":
		return true, nil
	case "nonpersistent", "1", "false":
		return false, nil
	}
	return false, invalid("%.40q is neither persistent nor non_persistent", text)
}
