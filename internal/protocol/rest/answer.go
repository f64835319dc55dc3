package rest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"mime"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/text/encoding/charmap"

	"github.com/amqd/amqd/internal/frontend"
	"github.com/amqd/amqd/internal/javatext"
	"github.com/amqd/amqd/openwire"
)

const (
	// maxHeaderBytes keeps an answer within what HTTP clients read. One that gave up would have lost its message.
	maxHeaderBytes = 64 << 10
	pieceBytes     = 256 << 10
	// propertyPrefix goes before the name of a property that cannot be a header under its own.
	propertyPrefix = "JMS-Property-"
)

var (
	token     = regexp.MustCompile("^[-!#$%&'*+.^_`|~0-9A-Za-z]+$")
	printable = regexp.MustCompile(`^[\x20-\x7E\xA0-\xFF]*$`)
	// reserved matches the headers that steer a client, a proxy or a browser, and those of the answer itself. A sender must not choose them.
	reserved = regexp.MustCompile(`(?i)^(id|destination|connection|date|expires|link|nel|pragma|refresh|te|trailer|upgrade|vary|` +
		`(accept|access-control|alt|authentication|cache|cdn|clear-site|content|critical|cross-origin|document|expect|feature|jms-property|keep|` +
		`origin|permissions|proxy|public-key|referrer|report|reporting|sec|service-worker|set|speculation|strict|surrogate|transfer|www)-.*|` +
		`x-(accel|content|frame|lighttpd|reproxy|sendfile|xss).*)$`)
)

// An answer is a message as HTTP carries it.
type answer struct {
	header http.Header
	body   []byte
}

// newAnswer takes the Content-Type that the client has asked for, or "".
func newAnswer(m *openwire.Message, askedType string) (*answer, error) {
	body, kind, err := bodyOf(m)
	if err != nil {
		return nil, err
	}
	header, err := headerOf(m)
	if err != nil {
		return nil, err
	}
	if isText := m.Kind != openwire.BytesMessage && m.Kind != openwire.ObjectMessage; isText {
		kind = cmp.Or(askedType, kind) + "; charset=utf-8"
	}
	header.Set("Content-Type", kind)
	header.Set("Content-Length", strconv.Itoa(len(body)))
	header.Set("Content-Security-Policy", "sandbox; default-src 'none'") // the console has the same origin
	return &answer{header, body}, nil
}

// write returns nil once the socket has taken all of the answer. It gives up if conn is aborted.
func (a *answer) write(w http.ResponseWriter, conn *frontend.Local) error {
	control := http.NewResponseController(w)
	defer interruptAtAbort(conn, control.SetWriteDeadline)()
	maps.Copy(w.Header(), a.header)
	w.WriteHeader(http.StatusOK)
	for piece := range slices.Chunk(a.body, pieceBytes) {
		extendWriteDeadline(w)
		if err := conn.Err(); err != nil { // only now, since the line above may have undone the interruption
			return err
		}
		if _, err := w.Write(piece); err != nil {
			return err
		}
	}
	return control.Flush()
}

// bodyOf also gives the kinds of body that Classic consumes and answers with nothing.
func bodyOf(m *openwire.Message) (body []byte, kind string, err error) {
	var values any
	switch m.Kind {
	case openwire.TextMessage:
		text, err := m.Text()
		kind = "text/plain"
		if strings.HasPrefix(text, "<") {
			kind = "application/xml"
		}
		return []byte(strings.ToValidUTF8(text, "\uFFFD")), kind, err
	case openwire.BytesMessage:
		body, err = m.Bytes()
		return body, "application/octet-stream", err
	case openwire.ObjectMessage:
		body, err = m.Bytes()
		return body, "application/x-java-serialized-object", err
	case openwire.MapMessage:
		values, err = m.MapBody()
	case openwire.StreamMessage:
		values, err = m.StreamBody()
	default:
		if m.Blob != nil {
			body = []byte(m.Blob.RemoteBlobURL)
		}
		return body, "text/plain", nil
	}
	if err == nil {
		body, err = json.Marshal(forJSON(values))
	}
	return body, "application/json", err
}

// forJSON turns into text what JSON has no form for.
func forJSON(value any) any {
	switch v := value.(type) {
	case map[string]any:
		for name, entry := range v {
			v[name] = forJSON(entry)
		}
	case []any:
		for i, item := range v {
			v[i] = forJSON(item)
		}
	case openwire.Char:
		return javatext.Value(v)
	case float32:
		if !isFinite(float64(v)) {
			return javatext.Value(v)
		}
	case float64:
		if !isFinite(v) {
			return javatext.Value(v)
		}
	}
	return value
}

func isFinite(f float64) bool { return !math.IsNaN(f) && !math.IsInf(f, 0) }

// headerOf keeps the case of each name, which http.Header's methods would change.
func headerOf(m *openwire.Message) (http.Header, error) {
	properties, err := m.Properties()
	if err != nil {
		return nil, err
	}
	if m.RedeliveryCounter > 0 {
		properties["JMSXDeliveryCount"] = m.RedeliveryCounter + 1
	}
	if m.GroupID.Valid {
		properties["JMSXGroupID"] = m.GroupID.String
	}
	if m.GroupSequence != 0 {
		properties["JMSXGroupSeq"] = m.GroupSequence
	}
	if m.UserID.Valid {
		properties["JMSXUserID"] = m.UserID.String
	}
	header := http.Header{"id": {headerValue(m.MessageID.String())}, "destination": {headerValue(m.Destination.String())}}
	for name, value := range properties {
		header[headerName(name)] = []string{headerValue(javatext.Value(value))}
	}
	size := 0
	for name, values := range header {
		size += len(name) + len(": \r\n") + len(values[0])
	}
	if size > maxHeaderBytes {
		return nil, fmt.Errorf("its properties need %d bytes of headers, and the limit is %d", size, maxHeaderBytes)
	}
	return header, nil
}

func headerName(property string) string {
	if token.MatchString(property) && !reserved.MatchString(property) {
		return property
	}
	return propertyPrefix + url.QueryEscape(property)
}

// headerValue is ISO-8859-1 as in Classic where that loses nothing, and otherwise an encoded word of RFC 2047.
func headerValue(text string) string {
	if printable.MatchString(text) {
		text, _ = charmap.ISO8859_1.NewEncoder().String(text) // it has only such characters
		return text
	}
	return mime.BEncoding.Encode("utf-8", text)
}
