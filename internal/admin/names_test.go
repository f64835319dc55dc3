package admin_test

import (
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/amqd/amqd/openwire"
	"github.com/amqd/amqd/openwire/client"
)

func TestJolokiaChangesOnlyWhatIsNamed(t *testing.T) {
	t.Parallel()
	s := newSite(t, "")
	conn := s.dial("")
	queues := []string{"only.one", "a:b", "a_b"}
	for _, queue := range append(queues, "c:d") {
		s.stock(conn, openwire.Queue(queue), 1)
	}
	s.is(s.exec(queueBean("only.*"), "purge"), `"Status":400`, "no pattern")
	s.is(s.exec(queueBean("only.on?"), "purge"), `"Status":400`, "no pattern")
	s.is(s.exec(queueBean("a_b"), "purge"), `"Status":400`, "a:b")
	s.is(s.exec(brokerBean, "removeQueue", "only.one,a_b"), `"Status":404`)
	for _, queue := range queues {
		s.want("GET /api/v1/queues/"+queue, "", http.StatusOK, `"size":1`)
	}
	s.is(s.exec(strings.Replace(queueBean("c_d"), "localhost", "*", 1), "purge"), `"Status":200`)
	s.want("GET /api/v1/queues/c:d", "", http.StatusOK, `"size":0`)
}

func TestAQueueWithAWildcardInItsNameIsPausedAlone(t *testing.T) {
	t.Parallel()
	s := newSite(t, "")
	const wild, plain = "Consumer.A.VirtualTopic.>", "Consumer.A.VirtualTopic.x"
	conn := s.dial("")
	s.consume(conn, openwire.Queue(wild), client.ConsumerOptions{})
	s.stock(conn, openwire.Queue(plain), 1)
	arePaused := func(wildOne, plainOne string) {
		t.Helper()
		s.want("GET /api/v1/queues/"+wild, "", http.StatusOK, `"paused":`+wildOne)
		s.want("GET /api/v1/queues/"+plain, "", http.StatusOK, `"paused":`+plainOne)
	}
	s.is(s.exec(queueBean(wild), "pause"), `"Status":200`)
	arePaused("true", "false")
	s.want("POST /api/v1/queues/"+wild+"/pause", "", http.StatusNoContent)
	arePaused("true", "false")
	s.want("POST /api/v1/queues/"+wild+"/pause", `{"pattern": true}`, http.StatusNoContent)
	arePaused("true", "true")
	s.want("POST /api/v1/queues/"+wild+"/resume", `{"literal": true}`, http.StatusNoContent)
	arePaused("false", "true")
}

func TestAListedNameMeansTheSameQueueWhenGivenBack(t *testing.T) {
	t.Parallel()
	s := newSite(t, "memory: false")
	conn := s.dial("")
	s.stock(conn, openwire.Queue("orders"), 1)
	s.stock(conn, openwire.Queue("queue://orders"), 2)
	listed := decode[struct{ Items []struct{ Name string } }](s, s.want("GET /api/v1/queues?sort=-size", "", http.StatusOK)).Items[0].Name
	s.want("GET /api/v1/space", "", http.StatusOK, `"name":"`+listed+`"`)
	s.want("POST /api/v1/purge", `{"pattern": ">", "dry_run": true}`, http.StatusOK, `"queue":"`+listed+`","size":2`)
	s.want("POST /api/v1/queues/"+url.PathEscape(listed)+"/purge", "", http.StatusOK, `"done":2`)
	s.want("GET "+orders, "", http.StatusOK, `"size":1`)
}
