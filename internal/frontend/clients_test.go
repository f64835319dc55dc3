package frontend_test

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"net"
	"strings"

	"github.com/amqd/amqd/internal/protocol/stomp/frame"
	"github.com/amqd/amqd/openwire"
)

// A dialect is the least that a client needs of its protocol. One that logs in promises a sign of life every 15 s.
type dialect interface {
	greet() error
	login(user, password string) []byte
	send(queue string, body []byte) []byte // which is persistent, and asks for a reply
	subscribe(queue string) []byte         // which acknowledges nothing
	keepAlive() []byte
	// next reads a frame. It returns a delivery's body, or a refusal as an error.
	next() (frameKind, []byte, error)
}

type frameKind int

const (
	other frameKind = iota
	confirmation
	delivery
)

// A refusal is an error that the broker has sent.
type refusal string

func (r refusal) Error() string { return string(r) }

var dialects = map[string]func(conn net.Conn, id string) dialect{
	"line": func(conn net.Conn, _ string) dialect { return lineDialect{bufio.NewReader(conn)} },
	"amqp": newAMQPDialect,
	"mqtt": newMQTTDialect,
	"stomp": func(conn net.Conn, _ string) dialect {
		reader := frame.NewReader(conn)
		reader.Version = frame.V12
		return stompDialect{reader}
	},
	"openwire": func(conn net.Conn, id string) dialect {
		return &openWireDialect{conn: conn, id: openwire.ConnectionID(id), reader: openwire.NewReader(conn)}
	},
}

type lineDialect struct{ in *bufio.Reader }

func (lineDialect) greet() error      { return nil }
func (lineDialect) keepAlive() []byte { return []byte("PING\n") }

func (lineDialect) login(user, password string) []byte {
	return fmt.Appendf(nil, "LOGIN %s %s\n", user, password)
}

func (lineDialect) send(queue string, body []byte) []byte {
	return fmt.Appendf(nil, "SEND %s %d\n%s", queue, len(body), body)
}

func (lineDialect) subscribe(queue string) []byte { return fmt.Appendf(nil, "SUB %s\n", queue) }

func (d lineDialect) next() (frameKind, []byte, error) {
	line, err := d.in.ReadString('\n')
	var tag, size int
	switch {
	case line == "OK\n":
		return confirmation, nil, nil
	case strings.HasPrefix(line, "ERR"):
		return other, nil, refusal(line)
	case strings.HasPrefix(line, "MSG"):
		_, _ = fmt.Sscanf(line, "MSG %d %d", &tag, &size)
		body := make([]byte, size)
		_, err = io.ReadFull(d.in, body)
		return delivery, body, err
	}
	return other, nil, err
}

type stompDialect struct{ reader *frame.Reader }

func (stompDialect) greet() error      { return nil }
func (stompDialect) keepAlive() []byte { return []byte("\n") }

func (stompDialect) login(user, password string) []byte {
	return fmt.Appendf(nil, "CONNECT\naccept-version:1.2\nheart-beat:15000,10000\nlogin:%s\npasscode:%s\n\n\x00", user, password)
}

func (stompDialect) send(queue string, body []byte) []byte {
	return fmt.Appendf(nil, "SEND\ndestination:%s\npersistent:true\nreceipt:1\ncontent-length:%d\n\n%s\x00", queue, len(body), body)
}

func (stompDialect) subscribe(queue string) []byte {
	return fmt.Appendf(nil, "SUBSCRIBE\nid:1\nack:client\nreceipt:1\ndestination:%s\n\n\x00", queue)
}

func (d stompDialect) next() (frameKind, []byte, error) {
	f, err := d.reader.Read()
	switch {
	case err != nil:
		return other, nil, err
	case f.Command == "ERROR":
		return other, nil, refusal(f.Body)
	case f.Command == "MESSAGE":
		return delivery, bytes.Clone(f.Body), nil
	}
	return confirmation, nil, nil
}

type openWireDialect struct {
	conn    net.Conn
	id      openwire.ConnectionID
	reader  *openwire.Reader
	encoder *openwire.Encoder
	sent    int64
}

func (d *openWireDialect) greet() error {
	_, err := d.conn.Write(openwire.AppendHandshake(nil, openwire.NewWireFormatInfo(openwire.DefaultFormat(), openwire.Provider{})))
	if err != nil {
		return err
	}
	info, err := d.reader.Handshake()
	if err != nil {
		return err
	}
	agreed, err := info.Format()
	d.reader.SetFormat(agreed)
	agreed.MaxFrameSize = 0 // it is for the broker to refuse
	d.encoder = openwire.NewEncoder(agreed)
	return err
}

func (d *openWireDialect) encode(c openwire.Command, ask bool) []byte {
	c.Head().ResponseRequired = ask
	encoded, err := d.encoder.Append(nil, c)
	if err != nil {
		panic(err)
	}
	return encoded
}

func (d *openWireDialect) keepAlive() []byte { return d.encode(&openwire.KeepAliveInfo{}, false) }

func (d *openWireDialect) login(user, password string) []byte {
	return d.encode(&openwire.ConnectionInfo{ConnectionID: d.id, ClientID: string(d.id), UserName: user, Password: password}, true)
}

func (d *openWireDialect) send(queue string, body []byte) []byte {
	d.sent++
	producer := openwire.ProducerID{ConnectionID: d.id}
	m := &openwire.Message{
		Destination: openwire.Queue(queue), Persistent: true, ProducerID: producer,
		MessageID: openwire.MessageID{ProducerID: producer, ProducerSequenceID: d.sent},
	}
	m.SetBytes(body)
	return d.encode(m, true)
}

func (d *openWireDialect) subscribe(queue string) []byte {
	id := openwire.ConsumerID{ConnectionID: d.id, SessionID: 1}
	return d.encode(&openwire.ConsumerInfo{ConsumerID: id, Destination: openwire.Queue(queue), PrefetchSize: 1000}, true)
}

func (d *openWireDialect) next() (frameKind, []byte, error) {
	command, err := d.reader.Read()
	switch command := command.(type) {
	case *openwire.Response:
		return confirmation, nil, nil
	case *openwire.ExceptionResponse:
		return other, nil, refusal(command.Exception.Message)
	case *openwire.ConnectionError:
		return other, nil, refusal(command.Exception.Message)
	case *openwire.MessageDispatch:
		body, err := command.Message.Bytes()
		return delivery, body, err
	}
	return other, nil, err
}
