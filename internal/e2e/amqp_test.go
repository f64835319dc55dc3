package e2e

import (
	"bytes"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/Azure/go-amqp"

	amqpwire "github.com/amqd/amqd/internal/protocol/amqp/wire"
	"github.com/amqd/amqd/internal/protocol/amqp/wire/wiretest"
	"github.com/amqd/amqd/openwire"
	"github.com/amqd/amqd/openwire/client"
)

// A rawAMQP is a client that shows the very bytes of a message.
type rawAMQP struct {
	socket net.Conn
	reader *amqpwire.Reader
}

// logIn logs eve in as "owner", and begins a session.
func (c rawAMQP) logIn() error {
	login := wiretest.Frame(0, nil, amqpwire.SASLInit, wiretest.Symbol("PLAIN"), []byte("\x00eve\x00eve-hunter2"))
	for _, step := range []struct {
		frames [][]byte
		answer amqpwire.Descriptor
	}{
		{[][]byte{[]byte(amqpwire.SASLHeader), login}, amqpwire.SASLOutcome},
		{[][]byte{[]byte(amqpwire.AMQPHeader), wiretest.Frame(0, nil, amqpwire.Open, "owner"), wiretest.Frame(0, nil, amqpwire.Begin, nil, 0, 99, 99)}, amqpwire.Begin},
	} {
		_, err := c.socket.Write(slices.Concat(step.frames...))
		if err == nil {
			_, err = c.reader.Header()
		}
		if err == nil {
			_, err = c.await(step.answer)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (c rawAMQP) ask(frames [][]byte, answers ...amqpwire.Descriptor) error {
	_, err := c.socket.Write(slices.Concat(frames...))
	if err == nil {
		_, err = c.await(answers...)
	}
	return err
}

// await returns the payload of the first frame of those kinds, unless a frame holds an error.
func (c rawAMQP) await(kinds ...amqpwire.Descriptor) ([]byte, error) {
	for {
		f, err := c.reader.Frame()
		if err != nil {
			return nil, err
		}
		for range 5 {
			if field := wiretest.Text(f.Any()); strings.Contains(field, "error[") {
				return nil, errors.New(field)
			}
		}
		if slices.Contains(kinds, f.Descriptor) {
			return bytes.Clone(f.Payload), nil
		}
	}
}

func (g *guarded) rawAMQP() rawAMQP {
	socket, err := net.Dial("tcp", g.server.Addr("amqp").String())
	g.ok(err)
	g.Cleanup(func() { _ = socket.Close() })
	deadline, _ := g.ctx.Deadline()
	g.ok(socket.SetDeadline(deadline))
	c := rawAMQP{socket, amqpwire.NewReader(socket)}
	g.ok(c.logIn())
	return c
}

// take returns the first message of a queue, and gives it an outcome.
func (c rawAMQP) take(g *guarded, queue string, outcome amqpwire.Descriptor) []byte {
	g.ok(c.ask([][]byte{
		wiretest.Frame(0, nil, amqpwire.Attach, "in", 1, true, nil, nil, wiretest.Fields(amqpwire.Source, queue)),
		wiretest.Frame(0, nil, amqpwire.Flow, 0, 99, 0, 99, 1, 0, 1),
	}, amqpwire.Attach))
	message, err := c.await(amqpwire.Transfer)
	g.ok(err)
	g.ok(c.ask([][]byte{
		wiretest.Frame(0, nil, amqpwire.Disposition, true, 0, 99, true, wiretest.Fields(outcome)), wiretest.Frame(0, nil, amqpwire.Detach, 1),
	}, amqpwire.Detach))
	return message
}

const amqpListeners = `listeners: [{address: "127.0.0.1:0"}, {address: "127.0.0.1:0", protocol: amqp}]` + "\n"

func TestAMQPMessageStaysUnchanged(t *testing.T) {
	t.Parallel()
	odd := wiretest.Map{wiretest.Symbol("x-opt-odd"), wiretest.Describe(99, wiretest.List{uint8(1)})}
	before := slices.Concat(wiretest.Fields(amqpwire.Header, true, uint8(200)), wiretest.Describe(amqpwire.MessageAnnotations, odd),
		wiretest.Fields(amqpwire.Properties, uint64(7), nil, "elsewhere", nil, "a?b"))
	after := slices.Concat(wiretest.Describe(amqpwire.AMQPValue, "😀"+strings.Repeat("x", 5000)), wiretest.Describe(amqpwire.Footer, odd))
	sent := slices.Concat(before, wiretest.Describe(amqpwire.ApplicationProperties, wiretest.Map{"n", uint8(1)}), after)

	settings := guardedSettings(t, amqpListeners)
	settings.Memory, settings.Data = false, t.TempDir()
	g := startGuarded(t, settings)
	c := g.rawAMQP()
	for i, queue := range []string{"kept", "far", "forwarded"} {
		g.ok(c.ask([][]byte{
			wiretest.Frame(0, nil, amqpwire.Attach, queue, i, false, nil, nil, nil, wiretest.Fields(amqpwire.Target, queue)),
			wiretest.Frame(0, sent, amqpwire.Transfer, i, i, []byte{1}, 0),
		}, amqpwire.Disposition))
	}
	g.ok(g.server.Close())

	g = startGuarded(t, settings)
	c = g.rawAMQP()
	if got := c.take(g, "kept", amqpwire.Rejected); !bytes.Equal(got, sent) {
		t.Errorf("after a restart: %.500s", wiretest.Message(got))
	}
	letter := c.take(g, "ActiveMQ.DLQ", amqpwire.Accepted)
	if text := wiretest.Message(letter); !bytes.HasPrefix(letter, before) || !bytes.HasSuffix(letter, after) || !strings.Contains(text, "{n:1 dlqDeliveryFailureCause:") {
		t.Errorf("as a dead letter: %.500s", text)
	}

	far := startGuarded(t, guardedSettings(t, fmt.Sprintf("%sname: far\nnetwork: [{to: 'tcp://%s', duplex: true}]", amqpListeners, g.server.Addr("openwire"))))
	if got := far.rawAMQP().take(far, "far", amqpwire.Accepted); !bytes.Equal(got, sent) {
		t.Errorf("beyond a bridge: %.500s", wiretest.Message(got))
	}

	// What an OpenWire application sends on is a JMS message of its own.
	conn := g.as("ann", "")
	d := g.receive(g.consumer(conn, openwire.Queue("forwarded"), client.ConsumerOptions{Selector: "n = 1"}))
	if properties, err := d.Properties(); err != nil || len(properties) != 1 {
		t.Errorf("OpenWire sees the properties %v, and the error %v", properties, err)
	}
	g.ok(conn.Send(g.ctx, openwire.Queue("again"), new(*d.Message)))
	if got := wiretest.Message(c.take(g, "again", amqpwire.Accepted)); !strings.Contains(got, "queue://again") || strings.Contains(got, "x-opt-odd") {
		t.Errorf("sent on: %.500s", got)
	}
}

func TestAMQPClientLogsInByItsCertificate(t *testing.T) {
	t.Parallel()
	dir, keys := t.TempDir(), "../auth/testdata/"
	for name, text := range map[string]string{
		"subjects": `ann=EMAILADDRESS=ann@example.com, CN=ann, O="Example, Inc.", C=DE`, "groups": "staff=ann",
		"login.config": `certificates { org.apache.activemq.jaas.TextFileCertificateLoginModule required
  org.apache.activemq.jaas.textfiledn.user="subjects" org.apache.activemq.jaas.textfiledn.group="groups"; };`,
	} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	keys, _ = filepath.Abs(keys)
	g := startGuarded(t, guardedSettings(t, fmt.Sprintf(`
listeners:
  - {address: "127.0.0.1:0", protocol: amqp, tls: {key_store: %[1]s/broker.jks, key_store_password: storepass, key_password: keypass,
      trust_store: %[1]s/ca.pem, client_auth: need}}
security: {populate_user_id: true, jaas: {file: %[2]s/login.config, certificate_realm: certificates}}`, keys, dir)))
	pair, err := tls.LoadX509KeyPair(keys+"/client.pem", keys+"/client-key.pem")
	g.ok(err)
	conn, err := amqp.Dial(g.ctx, "amqps://"+g.server.Addr("amqp").String(), &amqp.ConnOptions{
		SASLType:  amqp.SASLTypeExternal("root"),
		TLSConfig: &tls.Config{Certificates: []tls.Certificate{pair}, InsecureSkipVerify: true}, //nolint:gosec // the broker's is not under test
	})
	g.ok(err)
	defer conn.Close()
	session, err := conn.NewSession(g.ctx, nil)
	g.ok(err)
	sender, err := session.NewSender(g.ctx, "q", nil)
	g.ok(err)
	g.ok(sender.Send(g.ctx, amqp.NewMessage(nil), nil))
	receiver, err := session.NewReceiver(g.ctx, "q", nil)
	g.ok(err)
	m, err := receiver.Receive(g.ctx, nil)
	g.ok(err)
	if user := string(m.Properties.UserID); user != "ann" {
		t.Errorf("the user is %q", user)
	}
}
