package frontend_test

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/internal/frontend"
	"github.com/amqd/amqd/openwire"
)

// lineProtocol shows what a protocol takes. Each request but ACK is answered with OK or ERR.
//
//	LOGIN user password      PING, in both directions
//	SEND queue size, a body  BYE
//	SUB queue                MSG tag size, a body, from the broker
//	ACK tag
var lineProtocol = frontend.Protocol{
	Name:     "line",
	Greeting: "LOGIN",
	Match:    func(prefix []byte) bool { return prefix[0] == 'L' },
	New: func(front *frontend.Conn) frontend.Handler {
		return &lineConn{front: front, in: bufio.NewReader(front)}
	},
}

type lineConn struct {
	front    *frontend.Conn
	in       *bufio.Reader // whose size bounds a line
	client   *broker.Connection
	consumer *broker.Consumer
	sent     int64
}

type lineReply struct{ err error }

func (c *lineConn) reply(work *broker.Deferred, err error) { c.front.Reply(work, &lineReply{err}, err) }

func (c *lineConn) ReadAndHandle() error {
	line, err := c.in.ReadSlice('\n')
	if err != nil {
		return err
	}
	words := append(strings.Fields(string(line)), "", "", "")
	switch command := words[0]; {
	case command == "LOGIN" && c.client == nil:
		return c.login(words[1], words[2])
	case c.client == nil:
		return errors.New("log in first")
	case command == "SEND":
		return c.send(words[1], words[2])
	case command == "SUB" && c.consumer == nil:
		c.subscribe(words[1])
	case command == "ACK" && c.consumer != nil:
		tag, _ := strconv.ParseUint(words[1], 10, 64)
		return c.consumer.Settle(c.front.Work(), broker.Settlement{Tag: tag, Outcome: broker.Accepted})
	case command == "BYE":
		return frontend.ErrGoodbye
	case command != "PING":
		return fmt.Errorf("unexpected %.20q", command)
	}
	return nil
}

func (c *lineConn) login(user, password string) (err error) {
	if c.client, err = c.front.Login(user, password, frontend.LoginOptions{}); err != nil {
		return err
	}
	c.reply(c.front.Work(), nil)
	c.front.StartKeepAlive(frontend.KeepAliveOptions{Interval: 10 * time.Second, Timeout: 30 * time.Second, Cause: frontend.ErrSilent})
	return nil
}

func (c *lineConn) send(queue, sizeText string) error {
	size, err := strconv.ParseInt(sizeText, 10, 32)
	if limit := c.front.Port().Endpoint().MaxFrameSize.Bytes(); err != nil || size < 0 || size > limit {
		return fmt.Errorf("a body may have up to %d bytes", limit)
	}
	if err := c.front.ReserveFrame(int(size)); err != nil {
		return err
	}
	body := make([]byte, size)
	if _, err := io.ReadFull(c.in, body); err != nil {
		return err
	}
	c.sent++
	producer := openwire.ProducerID{ConnectionID: c.client.Info().ConnectionID}
	m := &openwire.Message{
		Destination: openwire.Queue(queue), Persistent: true, ProducerID: producer,
		MessageID: openwire.MessageID{ProducerID: producer, ProducerSequenceID: c.sent},
	}
	m.SetBytes(body)
	c.client.Send(m, c.reply)
	return nil
}

func (c *lineConn) subscribe(queue string) {
	reply := new(lineReply)
	ready := c.front.ReplyFirst(reply)
	id := openwire.ConsumerID{ConnectionID: c.client.Info().ConnectionID}
	c.consumer, reply.err = c.client.AddConsumer(&openwire.ConsumerInfo{ConsumerID: id, Destination: openwire.Queue(queue), PrefetchSize: 1000}, nil)
	ready(c.front.Work(), reply.err)
}

func (c *lineConn) Append(dst []byte, out *broker.Outgoing) ([]byte, error) {
	if out.Kind == broker.Delivery {
		body, err := out.Message.Bytes()
		if err != nil {
			return dst, err
		}
		dst = fmt.Appendf(dst, "MSG %d %d\n", out.Tag, len(body))
		if len(body) < frontend.FlushSize {
			return append(dst, body...), nil
		}
		return dst[:0], c.front.Writer().WriteParts(dst, body)
	}
	switch frame := out.Frame.(type) {
	case frontend.KeepAlive:
		dst = append(dst, "PING\n"...)
	case *lineReply:
		dst = frame.append(dst)
	}
	return dst, nil
}

func (c *lineConn) AppendLast(dst []byte, cause error) []byte {
	if errors.Is(cause, frontend.ErrGoodbye) {
		cause = nil
	}
	return lineReply{cause}.append(dst)
}

func (r lineReply) append(dst []byte) []byte {
	if r.err != nil {
		return fmt.Appendf(dst, "ERR %q\n", r.err)
	}
	return append(dst, "OK\n"...)
}
