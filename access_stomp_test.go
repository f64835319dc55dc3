package amqd_test

import (
	"bufio"
	"io"
	"net"
	"strings"
	"testing"

	"github.com/amqd/amqd/openwire"
	"github.com/amqd/amqd/openwire/client"
)

// askSTOMP logs in, unless user is empty, and returns the receipt or error that a frame without a body gets.
func (v *vault) askSTOMP(user, frame string) string {
	v.Helper()
	socket, err := net.Dial("tcp", v.server.Addr("stomp").String())
	v.ok(err)
	defer socket.Close()
	deadline, _ := v.ctx.Deadline()
	v.ok(socket.SetDeadline(deadline))
	if user != "" {
		frame = "CONNECT\naccept-version:1.2\nclient-id:owner\nlogin:" + user + "\npasscode:" + user + "-hunter2\n\n\x00" + frame
	}
	_, err = io.WriteString(socket, frame+"\nreceipt:r\n\n\x00DISCONNECT\nreceipt:end\n\n\x00")
	v.ok(err)
	for reader := bufio.NewReader(socket); ; {
		reply, err := reader.ReadString(0)
		v.ok(err)
		if reply = strings.TrimSpace(reply); strings.HasPrefix(reply, "RECEIPT") || strings.HasPrefix(reply, "ERROR") {
			_, _ = io.Copy(io.Discard, reader) // until the client id is free again
			return reply
		}
	}
}

func TestSTOMPNeedsTheSameRights(t *testing.T) {
	const subscribe = "SUBSCRIBE\nid:s\nack:client\ndestination:"
	for name, frame := range map[string]string{
		"send":                "SEND\ndestination:/queue/secret.q",
		"send to a composite": "SEND\ndestination:/queue/open.q,/queue/secret.q",
		"create":              "SEND\ndestination:/queue/fixed.new",
		"subscribe":           subscribe + "/queue/secret.q",
		"wildcard":            subscribe + "/queue/*.q",
		"browse":              subscribe + "/queue/secret.q\nbrowser:true",
		"durable":             subscribe + "/topic/secret.t\nactivemq.subscriptionName:kept",
		"unsubscribe":         "UNSUBSCRIBE\nid:kept\nactivemq.subscriptionName:kept",
		"temporary":           subscribe + "/temp-queue/t",
		"advisory":            subscribe + "/topic/ActiveMQ.Advisory.Connection",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			v := startVault(t)
			for user, want := range map[string]string{"eve": "not authorized", "nobody": "password is invalid", "": "ERROR"} {
				if reply := v.askSTOMP(user, frame); !strings.Contains(reply, want) || strings.Contains(reply, "hunter2") {
					t.Errorf("%q got %q, want %q and no password", user, reply, want)
				}
			}
			v.wantUntouched()
			if reply := startVault(t).askSTOMP("root", frame); !strings.HasPrefix(reply, "RECEIPT") {
				t.Errorf("with the right it got %q", reply)
			}
		})
	}
}

func TestSTOMPUserIDIsTheLogin(t *testing.T) {
	v := startVault(t)
	v.askSTOMP("eve", "SEND\ndestination:/queue/open.forged\nJMSXUserID:root")
	got := v.receive(v.consumer(v.root, openwire.Queue("open.forged"), client.ConsumerOptions{}))
	if _, kept := got.Lookup("JMSXUserID"); kept || got.UserID.String != "eve" {
		t.Errorf("got the user id %q, and the forged property: %v", got.UserID.String, kept)
	}
}
