package e2e

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/sirupsen/logrus"
	logtest "github.com/sirupsen/logrus/hooks/test"

	"github.com/amqd/amqd"
	"github.com/amqd/amqd/openwire/client"
)

// askAs makes a request of a node, and fails unless the answer has that status and text.
func (e embedded) askAs(user, request, body string, status int, says string) error {
	method, path, _ := strings.Cut(request, " ")
	r, err := http.NewRequestWithContext(e.t.Context(), method, "http://"+e.Addr("http").String()+path, strings.NewReader(body))
	if err != nil {
		return err
	}
	r.SetBasicAuth(user, "secret")
	r.Close = true
	response, err := http.DefaultClient.Do(r)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if response.StatusCode != status || !strings.Contains(string(answer), says) {
		return fmt.Errorf("%s: got %d %.300q, want %d and %q", request, response.StatusCode, answer, status, says)
	}
	return err
}

// Each step is repeated until it succeeds, since a busy machine may cause an election.
func TestAnyNodeAnswers(t *testing.T) {
	t.Parallel()
	for name, keys := range map[string]*amqd.TLS{"plain": nil, "TLS": peerKeys(t)} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			logger, log := logtest.NewNullLogger()
			var nodes []embedded
			for _, config := range groupConfigs(t, keys) {
				config.Listen.HTTP = "127.0.0.1:0"
				config.HTTP.Users = []amqd.User{{Name: "ann", Password: "secret", Groups: []string{"admins"}}, {Name: "bob", Password: "secret"}}
				nodes = append(nodes, embed(t, config, amqd.WithLogger(logger)))
			}
			onEach := func(user, request, body string, status int, says string) {
				t.Helper()
				for _, node := range nodes {
					node.eventually(func() error { return node.askAs(user, request, body, status, says) })
				}
			}
			onEach("ann", "PUT /api/v1/queues/orders", "", 204, "")
			onEach("bob", "POST /api/v1/queues/orders/pause", "", 403, `user \"bob\" is in no admin group`)
			onEach("ann", "POST /api/v1/queues/orders/pause", "", 204, "")
			onEach("ann", "POST /api/v1/queues/orders/messages", `{"text": "`+strings.Repeat("large", 100_000)+`"}`, 200, "ID:")
			onEach("ann", "POST /api/v1/queues/orders/purge", "{}", 200, `"finished":true`)
			onEach("ann", "GET /api/v1/backup", "", 200, "\x1f\x8b")
			onEach("bob", "GET /", "", 200, "<title>")
			onEach("bob", "GET /admin/xml/queues.jsp", "", 200, `name="orders"`)
			if !slices.ContainsFunc(log.AllEntries(), func(e *logrus.Entry) bool {
				return e.Data["action"] == "pause" && e.Data["user"] == "ann" && e.Data["via"] != nil
			}) {
				t.Error("no relayed pause was audited with its user and node")
			}

			leader := onLeader(nodes, func(*client.Conn) error { return nil })
			if err := nodes[leader].Close(); err != nil {
				t.Fatal(err)
			}
			nodes = slices.Delete(nodes, leader, leader+1)
			const bean = "org.apache.activemq:type=Broker,brokerName=localhost,destinationType=Queue,destinationName=orders"
			onEach("bob", "GET /api/jolokia/read/"+bean+"/Paused", "", 200, `"value":true`)
			for _, node := range nodes {
				if err := node.askAs("bob", "GET /api/v1/cluster", "", 200, `"members"`); err != nil {
					t.Error(err)
				}
			}
		})
	}
}

func TestAStandbyIsHealthyAndNotReady(t *testing.T) {
	t.Parallel()
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	config := amqd.Config{Data: t.TempDir(), Listen: amqd.Listen{HTTP: "127.0.0.1:0"}}
	active, standby := embed(t, config), embed(t, config)
	check(standby.askAs("", "GET /healthz", "", 200, "ok"))
	check(standby.askAs("", "GET /readyz", "", 503, "not ready"))
	check(standby.askAs("", "GET /api/v1/queues", "", 503, "standing by"))
	check(active.Close())
	<-standby.Ready()
	check(standby.askAs("", "GET /readyz", "", 200, "ready"))

	// One that shares the machine and the settings of the active broker opens its port when it takes over.
	config.Listen.HTTP = standby.Addr("http").(*net.TCPAddr).String()
	twin := embed(t, config)
	check(standby.Close())
	select {
	case <-twin.Ready():
		check(twin.askAs("", "GET /readyz", "", 200, "ready"))
	case <-twin.Done():
		t.Fatal(twin.Err())
	}
}
