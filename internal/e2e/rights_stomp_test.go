package e2e

import (
	"bufio"
	"errors"
	"io"
	"net"
	"strings"

	"github.com/coder/websocket"

	"github.com/amqd/amqd/openwire"
)

// A stompClient has eve's login, and the client id "owner".
type stompClient struct {
	socket net.Conn
	reader *bufio.Reader
}

func (v *vault) dialSTOMP(listener string) *stompClient {
	if listener != "ws" {
		return newSTOMPClient(v.socket(listener))
	}
	ws, _, err := websocket.Dial(v.ctx, "ws://"+v.server.Addr(listener).String(), nil)
	v.ok(err)
	v.closeWithEve(ws.CloseNow)
	return newSTOMPClient(websocket.NetConn(v.ctx, ws, websocket.MessageText))
}

func newSTOMPClient(socket net.Conn) *stompClient {
	return &stompClient{socket, bufio.NewReader(socket)}
}

func (c *stompClient) logIn() error {
	return c.ask("CONNECT\naccept-version:1.2\nclient-id:owner\nlogin:eve\npasscode:eve-hunter2", "CONNECTED")
}

// do sends frames without a body, each once the one before has its receipt.
func (c *stompClient) do(frames ...string) (err error) {
	for i := 0; err == nil && i < len(frames); i++ {
		err = c.ask(frames[i]+"\nreceipt:r", "RECEIPT")
	}
	return err
}

func (c *stompClient) ask(frame, wanted string) error {
	_, err := io.WriteString(c.socket, frame+"\n\n\x00")
	for reply := ""; err == nil && !strings.HasPrefix(reply, wanted); {
		reply, err = c.next()
	}
	return err
}

func (c *stompClient) next() (string, error) {
	frame, err := c.reader.ReadString(0)
	if frame = strings.TrimSpace(frame); strings.HasPrefix(frame, "ERROR") {
		return "", errors.New(frame)
	}
	return frame, err
}

func stompWays() (ways []way) {
	const subscribe = "SUBSCRIBE\nid:s\nack:client\ndestination:"
	for _, listener := range []string{"stomp", "ws"} {
		add := func(name string, early []string, complete func(*vault, *stompClient) error) {
			typical := name == "send" || early != nil
			ways = append(ways, way{name: name + " on " + listener, protocol: "stomp", typical: typical, prepare: func(v *vault) func() error {
				c := v.dialSTOMP(listener)
				err := c.logIn()
				if err == nil {
					err = c.do(early...)
				}
				if err != nil {
					return failing(err)
				}
				return func() error { return complete(v, c) }
			}})
		}
		for name, frames := range map[string][]string{
			"send":                  {"SEND\ndestination:/queue/secret.q"},
			"send to a composite":   {"SEND\ndestination:/queue/open.q,/queue/secret.q"},
			"send in a transaction": {"BEGIN\ntransaction:t", "SEND\ntransaction:t\ndestination:/queue/secret.q", "COMMIT\ntransaction:t"},
			"schedule":              {"SEND\ndestination:/queue/secret.q\nAMQ_SCHEDULED_DELAY:1"},
			"create":                {"SEND\ndestination:/queue/fixed.new"},
			"subscribe":             {subscribe + "/queue/secret.q"},
			"wildcard":              {subscribe + "/queue/*.q"},
			"browse":                {subscribe + "/queue/secret.q\nbrowser:true"},
			"durable":               {subscribe + "/topic/secret.t\nactivemq.subscriptionName:kept"},
			"unsubscribe":           {"UNSUBSCRIBE\nid:kept\nactivemq.subscriptionName:kept"},
			"temporary":             {subscribe + "/temp-queue/t"},
			"advisory":              {subscribe + "/topic/ActiveMQ.Advisory.Connection"},
		} {
			add(name, nil, func(_ *vault, c *stompClient) error { return c.do(frames...) })
		}
		for kind, to := range map[string]func(string) openwire.Destination{"queue": openwire.Queue, "topic": openwire.Topic} {
			early := []string{subscribe + "/" + kind + "/secret.live,/" + kind + "/open.live"}
			add("go on receiving from a "+kind, early, func(v *vault, c *stompClient) error {
				v.sendLive(to)
				return v.awaitSecret(c.next)
			})
		}
	}
	return ways
}
