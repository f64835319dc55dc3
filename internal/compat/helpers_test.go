package compat_test

import (
	"archive/zip"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"time"

	logtest "github.com/sirupsen/logrus/hooks/test"

	"github.com/amqd/amqd"
	"github.com/amqd/amqd/openwire/client"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		check(t, err)
		return value
	}
}

// eventually retries f, which waits for something that gives no signal.
func eventually(t *testing.T, f func() error) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(10 * time.Millisecond) {
		if err := f(); err == nil || time.Now().After(deadline) {
			check(t, err)
			return
		}
	}
}

// unpack returns a new directory with what an archive holds.
func unpack(t *testing.T, path string) string {
	t.Helper()
	archive, dir := must(zip.OpenReader(path))(t), t.TempDir()
	defer archive.Close()
	check(t, os.CopyFS(dir, archive))
	return dir
}

// A node is a broker on loopback that ends with its test.
type node struct {
	*amqd.Server
	t *testing.T
}

func start(t *testing.T, config amqd.Config) node {
	t.Helper()
	logger, _ := logtest.NewNullLogger()
	config.Listen = amqd.Listen{OpenWire: "127.0.0.1:0", AMQP: "127.0.0.1:0", MQTT: "127.0.0.1:0", HTTP: "127.0.0.1:0"}
	server := must(amqd.Start(t.Context(), config, amqd.WithLogger(logger)))(t)
	t.Cleanup(func() { _ = server.Close() })
	return node{server, t}
}

// startPeer starts a broker that bridges to an address. Its name is in the stored data.
func startPeer(t *testing.T, to net.Addr) node {
	return start(t, amqd.Config{Name: "west", Memory: true, Network: []amqd.Bridge{{To: "tcp://" + to.String(), Duplex: true}}})
}

func (n node) dial(clientID string) *client.Conn {
	n.t.Helper()
	conn := must(client.Dial(n.t.Context(), n.Addr("openwire").String(), client.Options{ClientID: clientID, User: user}))(n.t)
	n.t.Cleanup(func() { _ = conn.Close() })
	return conn
}

func (n node) request(method, path string, content []byte) (status int, body []byte, err error) {
	request, err := http.NewRequestWithContext(n.t.Context(), method, "http://"+n.Addr("http").String()+path, bytes.NewReader(content))
	if err != nil {
		return 0, nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return 0, nil, err
	}
	defer response.Body.Close()
	body, err = io.ReadAll(response.Body)
	return response.StatusCode, body, err
}

func (n node) get(path string) ([]byte, error) {
	status, body, err := n.request(http.MethodGet, path, nil)
	if err == nil && status != http.StatusOK {
		err = fmt.Errorf("GET %s: %d %s", path, status, body)
	}
	return body, err
}

// list returns the items of one of the API's lists.
func (n node) list(name string) ([]map[string]any, error) {
	body, err := n.get("/api/v1/" + name)
	if err != nil {
		return nil, err
	}
	var page struct{ Items []map[string]any }
	err = json.Unmarshal(body, &page)
	return page.Items, err
}

// groupPeers are stored in a group's directories, so they cannot be ports that happen to be free.
var groupPeers = map[string]string{"a": "127.0.0.1:27611", "b": "127.0.0.1:27612", "c": "127.0.0.1:27613"}

// reserveGroupPorts waits for any other test on this machine that is using groupPeers.
func reserveGroupPorts(t *testing.T) {
	t.Helper()
	var lock net.Listener
	eventually(t, func() (err error) {
		lock, err = net.Listen("tcp", "127.0.0.1:27610")
		return err
	})
	t.Cleanup(func() { _ = lock.Close() })
}

func startMember(t *testing.T, config amqd.Config, dir, id string) node {
	t.Helper()
	config.Data, config.Replication = filepath.Join(dir, id), &amqd.Replication{ID: id, Peers: groupPeers}
	return start(t, config)
}

func startGroup(t *testing.T, config amqd.Config, dir string) map[string]node {
	t.Helper()
	group := map[string]node{}
	for id := range groupPeers {
		group[id] = startMember(t, config, dir, id)
	}
	return group
}

func leaderOf(group map[string]node) (leader node, err error) {
	for _, leader = range group {
		if _, err = leader.get("/readyz"); err == nil {
			break
		}
	}
	return leader, err
}
