package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/amqd/amqd"
	"github.com/amqd/amqd/openwire/client"
)

// askInSession is askAs for the console. It also returns the answer.
func (e embedded) askInSession(token, request, body string, status int, says string) ([]byte, error) {
	method, path, _ := strings.Cut(request, " ")
	r, err := http.NewRequestWithContext(e.t.Context(), method, "http://"+e.Addr("http").String()+"/api/v1"+path, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	r.Header.Set("Amqd-Session", token)
	r.Close = true
	response, err := http.DefaultClient.Do(r)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if response.StatusCode != status || !strings.Contains(string(answer), says) {
		return nil, fmt.Errorf("%s: got %d %.300q, want %d and %q", request, response.StatusCode, answer, status, says)
	}
	return answer, err
}

func TestASessionOutlivesTheLeaderUnlessThatHoldsIt(t *testing.T) {
	t.Parallel()
	var nodes []embedded
	for _, config := range groupConfigs(t, peerKeys(t)) {
		config.Listen.HTTP = "127.0.0.1:0"
		config.HTTP.Users = []amqd.User{{Name: "ann", Password: "secret", Groups: []string{"admins"}}}
		nodes = append(nodes, embed(t, config))
	}
	onEach := func(token, request string, status int, says string) {
		t.Helper()
		for _, node := range nodes {
			node.eventually(func() error { // a busy machine may cause an election
				_, err := node.askInSession(token, request, "", status, says)
				return err
			})
		}
	}
	leader := onLeader(nodes, func(*client.Conn) error { return nil })
	var tokens []string
	for _, node := range nodes {
		var session struct{ Token string }
		answer, err := node.askInSession("", "POST /sign-in", `{"user": "ann", "password": "secret"}`, 200, "token")
		if err == nil {
			err = json.Unmarshal(answer, &session)
		}
		if err != nil {
			t.Fatal(err)
		}
		tokens = append(tokens, session.Token)
		onEach(session.Token, "PUT /queues/orders", 204, "")
		onEach(session.Token, "GET /cluster", 200, `"members"`)
	}

	if err := nodes[leader].Close(); err != nil {
		t.Fatal(err)
	}
	nodes = slices.Delete(nodes, leader, leader+1)
	onEach(tokens[leader], "GET /queues", 401, "the node that holds the session has stopped")
	for _, token := range slices.Delete(tokens, leader, leader+1) {
		onEach(token, "GET /queues/orders/samples", 200, `"time"`)
		onEach(token, "POST /sign-out", 204, "")
		onEach(token, "GET /queues", 401, "you have signed out")
	}
}
