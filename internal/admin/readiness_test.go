package admin_test

import (
	"net/http"
	"net/http/httptest"
	"testing"

	logtest "github.com/sirupsen/logrus/hooks/test"

	"github.com/amqd/amqd/internal/admin"
	"github.com/amqd/amqd/internal/admin/service"
	"github.com/amqd/amqd/internal/config"
)

func TestOnlyAVoterThatHasCaughtUpIsReadyToVote(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		node   *service.Replication
		status int
	}{
		{&service.Replication{Role: "leader", Leader: "a"}, http.StatusOK},
		{&service.Replication{Role: "follower", Leader: "a", Lag: 1000}, http.StatusOK},
		{&service.Replication{Role: "follower", Leader: "a", Lag: 1001}, http.StatusServiceUnavailable},
		{&service.Replication{Role: "follower"}, http.StatusServiceUnavailable},
		{&service.Replication{Role: "learner", Leader: "a"}, http.StatusServiceUnavailable},
		{&service.Replication{Role: "candidate"}, http.StatusServiceUnavailable},
		{&service.Replication{Role: "joining"}, http.StatusServiceUnavailable},
		{nil, http.StatusServiceUnavailable}, // a single broker that does not serve yet
	} {
		logger, _ := logtest.NewNullLogger()
		node := &service.Node{Logger: logger}
		if c.node != nil {
			node.Replication = func() service.Replication { return *c.node }
		}
		server, err := admin.New(node, config.Config{})
		if err != nil {
			t.Fatal(err)
		}
		answer := httptest.NewRecorder()
		server.ServeHTTP(answer, httptest.NewRequest(http.MethodGet, "/readyz?voter", nil))
		if answer.Code != c.status {
			t.Errorf("%+v: got %d %s, want %d", c.node, answer.Code, answer.Body, c.status)
		}
	}
}
