package admin_test

import (
	"io"
	"net"
	"testing"
)

func TestConsoleWithOtherProtocols(t *testing.T) {
	t.Parallel()
	program := tool(t, "AMQD_CHROMIUM", "admin")
	s := newSite(t, `listeners:
  - {protocol: http, address: '127.0.0.1:0'}
  - {protocol: openwire, address: '127.0.0.1:0'}
  - {protocol: stomp, address: '127.0.0.1:0'}
  - {protocol: amqp, address: '127.0.0.1:0'}
  - {protocol: mqtt, address: '127.0.0.1:0'}`)
	c := s.browser(program)
	// Each client connects as "PROTOCOL-1", and all but AMQP's subscribe.
	for _, each := range []struct{ protocol, frames, sees string }{
		{"stomp", "CONNECT\nclient-id:stomp-1\n\n\x00SUBSCRIBE\nid:1\ndestination:/queue/orders\nselector:total > 5\n\n\x00", "total > 5"},
		{"amqp", "AMQP\x00\x01\x00\x00" + "\x00\x00\x00\x16\x02\x00\x00\x00" + "\x00\x53\x10\xc0\x09\x01\xa1\x06amqp-1", "No consumers."},
		{"mqtt", "\x10\x12\x00\x04MQTT\x04\x00\x00\x00\x00\x06mqtt-1" + "\x82\x0c\x00\x01\x00\x07plant/+\x01", "topic://plant.*"},
	} {
		address := s.server.Addr(each.protocol).String()
		socket, err := net.Dial("tcp", address)
		s.ok(err)
		t.Cleanup(func() { _ = socket.Close() })
		_, err = io.WriteString(socket, each.frames)
		s.ok(err)
		c.visit("connections")
		c.follow(each.protocol + "-1")
		c.sees("Nothing blocks it", address, each.sees)
		c.lacks("convert_string")
		c.keep(each.protocol)
		c.click("header", "Disconnect")
		c.confirm("Disconnect", "Disconnected "+each.protocol+"-1.")
		c.sees("This connection has closed.")
	}
}
