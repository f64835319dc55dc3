//go:build unix

package admin_test

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"syscall"
	"testing"
)

// beginNarrow is begin with small segments and a small window, so that the kernels buffer little of the answer.
func (s *site) beginNarrow(path string) net.Conn {
	s.Helper()
	dialer := net.Dialer{Control: func(_, _ string, raw syscall.RawConn) (err error) {
		controlErr := raw.Control(func(fd uintptr) {
			err = errors.Join(syscall.SetsockoptInt(int(fd), syscall.SOL_SOCKET, syscall.SO_RCVBUF, 2048),
				syscall.SetsockoptInt(int(fd), syscall.IPPROTO_TCP, syscall.TCP_MAXSEG, 536))
		})
		return errors.Join(controlErr, err)
	}}
	socket, err := dialer.Dial("tcp", strings.TrimPrefix(s.url, "http://"))
	s.ok(err)
	_, err = fmt.Fprintf(socket, "GET %s HTTP/1.1\r\nHost: localhost\r\n\r\n", path)
	s.ok(err)
	return socket
}

func TestRESTThroughAFollower(t *testing.T) {
	t.Parallel()
	nodes := startTrio(t, restOn)
	leader := serving(nodes)
	s := nodes[slices.IndexFunc(nodes, func(s *site) bool { return s != leader })]
	const poll = "/api/message/orders?type=queue"

	// Go's client would change the case of the names.
	s.want("POST "+poll+"&orderId=7&orderid=8&Amqd-Headers=a%3Db&town=K%C3%B6ln", "hello", http.StatusOK)
	var raw strings.Builder
	_, err := http.ReadResponse(bufio.NewReader(io.TeeReader(s.begin(poll), &raw)), nil)
	s.ok(err)
	for _, line := range []string{"orderId: 7", "orderid: 8", "Amqd-Headers: a=b", "town: K\xf6ln", "destination: queue://orders", "Content-Length: 5"} {
		s.equal("how often the answer has "+line, strings.Count(raw.String(), "\r\n"+line+"\r\n"), 1)
	}

	// A caller that hangs up as soon as it has its message has consumed it.
	for i := range 20 {
		body := strings.Repeat(fmt.Sprint(i), i%2) // every other one is empty
		s.want("POST "+poll, body, http.StatusOK)
		socket := s.begin(poll)
		response, err := http.ReadResponse(bufio.NewReader(socket), nil)
		s.ok(err)
		got, err := io.ReadAll(response.Body)
		s.ok(errors.Join(err, socket.Close()))
		s.equal("the message", []any{response.StatusCode, string(got), response.Header["Jmsxdeliverycount"]}, []any{http.StatusOK, body, []string{}})
	}
	s.eventually(orders, `"size":0,`)

	// The relay takes all of this message at once, but the caller's socket does not.
	const size = 900 << 10
	s.want("POST /api/v1/imports/large", fmt.Sprintf(`{"destination":"orders","body":%q}`, strings.Repeat("x", size)), http.StatusOK)
	socket := s.beginNarrow(poll)
	_, err = socket.Read(make([]byte, 1))
	s.ok(errors.Join(err, socket.Close()))
	header, body := s.exchange("GET "+poll, "", http.StatusOK)
	s.equal("the second try", []any{len(body), header.Get("JMSXDeliveryCount")}, []any{size, 2})

	s.exchange("GET "+restOrders+"&clientId=a", "", http.StatusNoContent)
	s.exchange("POST /api/message?action=unsubscribe&clientId=a", "", http.StatusOK)
	s.want("GET "+poll+"&readTimeout=soon", "", http.StatusBadRequest, "readTimeout")
}
