package admin_test

import (
	"net/http"
	"testing"

	"github.com/amqd/amqd/openwire"
)

func TestTotalsFallOnlyWhenTheWholeBrokerIsReset(t *testing.T) {
	t.Parallel()
	s := newSite(t, "")
	conn := s.dial("app")
	s.stock(conn, openwire.Queue("gone"), 3)
	s.stock(conn, openwire.Queue("reset"), 2)
	exec := func(bean, operation, arguments string) {
		s.want("POST /api/jolokia", `{"type": "exec", "mbean": "`+bean+`", "operation": "`+operation+`", "arguments": [`+arguments+`]}`, http.StatusOK, `"status":200`)
	}
	exec(brokerBean+",destinationType=Queue,destinationName=gone", "purge", "")
	exec(brokerBean, "removeQueue", `"gone"`)
	exec(brokerBean+",destinationType=Queue,destinationName=reset", "resetStatistics", "")
	s.want("GET /metrics", "", http.StatusOK, "activemq_enqueue_total 5\n", "activemq_dequeue_total 3\n", `activemq_queue_enqueue_count{destination="reset"} 0`)
	s.want("GET /api/jolokia/read/"+brokerBean+"/TotalEnqueueCount", "", http.StatusOK, `"value":5`)

	exec(brokerBean, "resetStatistics", "")
	s.want("GET /metrics", "", http.StatusOK, "activemq_enqueue_total 0\n", "activemq_dequeue_total 0\n")
}
