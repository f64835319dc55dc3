package e2e

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sirupsen/logrus"
	logtest "github.com/sirupsen/logrus/hooks/test"

	"github.com/amqd/amqd"
	"github.com/amqd/amqd/openwire/client"
)

// peerKeys writes a self-signed certificate for loopback, which trusts only itself.
func peerKeys(t *testing.T) *amqd.TLS {
	t.Helper()
	public, private, err1 := ed25519.GenerateKey(nil)
	template := &x509.Certificate{IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, NotAfter: time.Now().Add(time.Hour)}
	template.Subject.CommonName = "node"
	certificate, err2 := x509.CreateCertificate(rand.Reader, template, template, public, private)
	key, err3 := x509.MarshalPKCS8PrivateKey(private)
	trust := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate})
	keys := &amqd.TLS{KeyStore: filepath.Join(t.TempDir(), "node.pem"), TrustStore: filepath.Join(t.TempDir(), "ca.pem")}
	if err := errors.Join(err1, err2, err3, os.WriteFile(keys.TrustStore, trust, 0o600),
		os.WriteFile(keys.KeyStore, append(trust, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})...), 0o600)); err != nil {
		t.Fatal(err)
	}
	return keys
}

// groupConfigs returns the settings of nodes a, b and c, on ports that were free a moment ago.
func groupConfigs(t *testing.T, keys *amqd.TLS) (configs []amqd.Config) {
	t.Helper()
	peers := map[string]string{}
	for _, id := range []string{"a", "b", "c"} {
		l, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		defer l.Close()
		peers[id] = l.Addr().String()
		configs = append(configs, amqd.Config{Data: t.TempDir(), Replication: &amqd.Replication{ID: id, Peers: peers, TLS: keys}})
	}
	return configs
}

// onLeader runs f with whichever node serves, until it succeeds, since a busy machine may cause an election.
func onLeader(nodes []embedded, f func(*client.Conn) error) (leader int) {
	t := nodes[0].t
	t.Helper()
	nodes[0].eventually(func() error {
		err := errors.New("no node has opened its port")
		for i, node := range nodes {
			if addr := node.Addr("openwire"); addr != nil {
				var conn *client.Conn
				if conn, err = client.Dial(t.Context(), addr.String(), client.Options{}); err == nil {
					leader = i
					return errors.Join(f(conn), conn.Close())
				}
			}
		}
		return err
	})
	return leader
}

func holding(t *testing.T, want ...string) func(*client.Conn) error {
	return func(conn *client.Conn) error {
		var texts []string
		for m, err := range conn.Browse(t.Context(), ordersQueue, "") {
			if err != nil {
				return err
			}
			text, _ := m.Text()
			texts = append(texts, text)
		}
		if !slices.Equal(slices.Compact(texts), want) { // a send may have been repeated
			return fmt.Errorf("the queue has %q, want %q", texts, want)
		}
		return nil
	}
}

func TestASingleBrokerBecomesAGroupOverTLS(t *testing.T) {
	t.Parallel()
	configs := groupConfigs(t, peerKeys(t))
	single := embed(t, amqd.Config{Data: configs[1].Data})
	single.send("m1")
	if err := single.Close(); err != nil {
		t.Fatal(err)
	}

	nodes := []embedded{embed(t, configs[0]), embed(t, configs[1])}
	if nodes[0].Addr("openwire") != nil || nodes[1].Addr("openwire") != nil {
		t.Fatal("a client port is open before the group has formed")
	}
	nodes = append(nodes, embed(t, configs[2]))
	leader := onLeader(nodes, func(conn *client.Conn) error { return conn.Send(t.Context(), ordersQueue, client.NewText("m2")) })
	if err := nodes[leader].Close(); err != nil {
		t.Fatal(err)
	}
	nodes = slices.Delete(nodes, leader, leader+1)
	onLeader(nodes, holding(t, "m1", "m2"))
	var conn *client.Conn
	last := 0
	nodes[0].eventually(func() (err error) {
		if last = 1 - last; nodes[last].Addr("openwire") == nil {
			return errors.New("no node serves")
		}
		conn, err = client.Dial(t.Context(), nodes[last].Addr("openwire").String(), client.Options{})
		return err
	})
	defer conn.Close()

	// The last node stops cleanly, though with a write that nobody can confirm.
	if err := nodes[1-last].Close(); err != nil {
		t.Fatal(err)
	}
	soon, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	if err := conn.Send(soon, ordersQueue, client.NewText("m3")); err == nil {
		t.Error("one node of three confirmed a send")
	}
	if err := nodes[last].Close(); err != nil {
		t.Error(err)
	}

	_, err := amqd.Start(t.Context(), amqd.Config{Data: configs[leader].Data, Listen: amqd.Listen{OpenWire: "127.0.0.1:0"}})
	if err == nil || !strings.Contains(err.Error(), "belongs to node") {
		t.Errorf("a single broker on a node's directory: %v", err)
	}
}

func TestOnlyTrustedCertificatesReachANode(t *testing.T) {
	t.Parallel()
	trusted, stranger := peerKeys(t), peerKeys(t)
	config := groupConfigs(t, trusted)[0]
	node := embed(t, config)
	answers := func(keys *amqd.TLS, secure bool) bool {
		conn, err := net.Dial("tcp", config.Replication.Peers["a"])
		if err != nil {
			t.Fatal(err)
		}
		defer conn.Close()
		settings := &tls.Config{InsecureSkipVerify: true} // the node's check is under test
		if keys != nil {
			pair, err := tls.LoadX509KeyPair(keys.KeyStore, keys.KeyStore)
			if err != nil {
				t.Fatal(err)
			}
			settings.Certificates = []tls.Certificate{pair}
		}
		if secure {
			conn = tls.Client(conn, settings)
		}
		const request = `{"protocol":1,"op":"report"}`
		_, _ = conn.Write(append([]byte{0, 0, 0, byte(len(request))}, request...)) // a refusal shows in the answer
		answer, _ := io.ReadAll(conn)
		return strings.Contains(string(answer), `"role":"joining"`)
	}
	wantOnly := func(admitted, refused *amqd.TLS) {
		t.Helper()
		node.eventually(func() error {
			if !answers(admitted, true) {
				return errors.New("a trusted certificate is refused")
			}
			return nil
		})
		if a, b, c := answers(refused, true), answers(nil, true), answers(nil, false); a || b || c {
			t.Errorf("it answers another certificate: %v, none: %v, no TLS: %v", a, b, c)
		}
	}
	wantOnly(trusted, stranger)

	renewed := *config.Replication
	renewed.TLS, config.Replication = stranger, &renewed
	if err := node.server.Reload(config); err != nil {
		t.Fatal(err)
	}
	wantOnly(stranger, trusted)
}

func TestARefusedNodeStopsTheServer(t *testing.T) {
	t.Parallel()
	configs := groupConfigs(t, nil)
	embed(t, configs[0])
	embed(t, configs[1])
	peers := configs[2].Replication.Peers
	configs[2].Replication.Peers = map[string]string{"a": peers["a"], "b": peers["b"], "d": peers["c"]}
	configs[2].Replication.ID, configs[2].Listen.OpenWire = "d", "127.0.0.1:0"
	server, err := amqd.Start(t.Context(), configs[2])
	if err == nil {
		<-server.Done()
		err = server.Err()
	}
	if err == nil || !strings.Contains(err.Error(), `node "d" cannot be part of this group: its replication.peers are`) {
		t.Errorf("got %v", err)
	}
}

func TestANodeDropsPeersThatItNoLongerTrusts(t *testing.T) {
	t.Parallel()
	configs := groupConfigs(t, peerKeys(t))
	logger, log := logtest.NewNullLogger()
	var nodes []embedded
	for _, config := range configs {
		nodes = append(nodes, embed(t, config, amqd.WithLogger(logger)))
	}
	leader := onLeader(nodes, func(conn *client.Conn) error { return conn.Send(t.Context(), ordersQueue, client.NewText("m")) })
	dropped := func(keys *amqd.TLS) bool {
		config, replication := configs[leader], *configs[leader].Replication
		replication.TLS, config.Replication = keys, &replication
		config.Listen = amqd.Listen{OpenWire: "127.0.0.1:0"}
		if err := nodes[leader].server.Reload(config); err != nil {
			t.Fatal(err)
		}
		return slices.ContainsFunc(log.AllEntries(), func(e *logrus.Entry) bool { return strings.Contains(e.Message, "no longer trusted") })
	}
	if dropped(configs[0].Replication.TLS) || !dropped(peerKeys(t)) {
		t.Error("a reload must close the connections with nodes that are no longer trusted, and no others")
	}
}
