package admin_test

import (
	"net/http"
	"testing"

	"github.com/amqd/amqd/openwire"
	"github.com/amqd/amqd/openwire/client"
)

func TestRESTSubscriberMissesNothingBetweenPolls(t *testing.T) {
	t.Parallel()
	s := newSite(t, restOn+"\ndestinations: [{topic: news, pending_limit: {multiplier: 1}}]")
	const poll, size = "/api/message/news?clientId=a", 24 << 20
	s.want("GET "+poll+"&readTimeout=1", "", http.StatusNoContent)
	conn := s.dial("")
	for _, m := range []*openwire.Message{client.NewBytes(make([]byte, size)), client.NewText("second")} {
		s.ok(conn.Send(s.ctx, openwire.Topic("news"), m))
	}
	socket := s.begin(poll)
	_, err := socket.Read(make([]byte, 1))
	s.ok(err)
	s.ok(socket.Close())
	_, body := s.exchange("GET "+poll, "", http.StatusOK)
	s.equal("the size of the message whose answer was cut off", len(body), size)
	s.want("GET "+poll+"&readTimeout=0", "", http.StatusOK, "second")
	s.want("GET "+poll+"&readTimeout=0", "", http.StatusNoContent)
}
