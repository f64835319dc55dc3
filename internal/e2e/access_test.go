package e2e

import (
	"net"
	"strings"
	"testing"

	"github.com/amqd/amqd/openwire"
	"github.com/amqd/amqd/openwire/client"
)

// Eve has open.>, and fixed.> but for creating and deleting. Sue may also ask the broker's services.
const accessSettings = `
listeners: [{address: "127.0.0.1:0"}, {address: "127.0.0.1:0", protocol: stomp}]
statistics: true
mirror: {prefix: mirror.}
composites: [{queue: relay, forward_to: [{queue: open.q}]}]
security:
  populate_user_id: true
  failed_logins: {delay: 1ms, max_delay: 1ms}
  users:
    - {name: root, password: root-hunter2, groups: admins}
    - {name: eve, password: eve-hunter2, groups: users}
    - {name: sue, password: sue-hunter2, groups: "users, askers"}
  permissions:
    temporary: {read: admins, write: admins, admin: admins}
    destinations:
      - {queue: ">", read: admins, write: admins, admin: admins}
      - {topic: ">", read: admins, write: admins, admin: admins}
      - {queue: "open.>", read: users, write: users, admin: users}
      - {topic: "open.>", read: users, write: users, admin: users}
      - {queue: "fixed.>", read: users, write: users}
      - {queue: "ActiveMQ.Statistics.>", write: askers}
      - {topic: ActiveMQ.Scheduler.Management, write: askers}
`

var (
	seededQueues = []string{"open.q", "fixed.q", "secret.q", "Consumer.a.VirtualTopic.t"}
	secretTopic  = openwire.Topic("secret.t")
	scheduler    = openwire.Topic("ActiveMQ.Scheduler.Management")
)

// A vault is a broker with a message in each of seededQueues, and in the offline subscription "kept" of the client "owner".
type vault struct {
	*guarded
	root      *client.Conn
	temporary openwire.Destination // root's

	peer     *guarded // that it dials, if any
	entitled bool     // eve is in admins
	hangUps  []func() error
}

func startVault(t *testing.T) *vault {
	return seedVault(startGuarded(t, guardedSettings(t, accessSettings)))
}

func seedVault(g *guarded) *vault {
	v := &vault{guarded: g, root: g.as("root", "")}
	owner := g.as("root", "owner")
	g.consumer(owner, secretTopic, client.ConsumerOptions{Durable: "kept"})
	g.ok(owner.Close())
	g.ok(g.send(v.root, secretTopic))
	for _, queue := range seededQueues {
		g.ok(g.send(v.root, openwire.Queue(queue)))
	}
	var err error
	v.temporary, err = v.root.TempQueue(g.ctx)
	g.ok(err)
	return v
}

// eve logs in with the client id of the subscription "kept".
func (v *vault) eve() (*client.Conn, error) {
	conn, err := v.dial(client.Options{User: "eve", Password: "eve-hunter2", ClientID: "owner"})
	if err == nil {
		v.closeWithEve(conn.Close)
	}
	return conn, err
}

func (v *vault) socket(listener string) net.Conn {
	v.Helper()
	socket, err := net.Dial("tcp", v.server.Addr(listener).String())
	v.ok(err)
	v.closeWithEve(socket.Close)
	deadline, _ := v.ctx.Deadline()
	v.ok(socket.SetDeadline(deadline))
	return socket
}

func (v *vault) closeWithEve(hangUp func() error) {
	v.hangUps = append(v.hangUps, hangUp)
	v.Cleanup(func() { _ = hangUp() })
}

// hangUpEve returns once her client id is free.
func (v *vault) hangUpEve() {
	for _, hangUp := range v.hangUps {
		_ = hangUp() // the broker may have been first
	}
	v.until(func() bool {
		conn, err := v.dial(client.Options{User: "root", Password: "root-hunter2", ClientID: "owner"})
		return err == nil && conn.Close() == nil
	})
}

func (v *vault) wantUntouched() {
	v.Helper()
	for _, queue := range seededQueues {
		if n := v.depth(v.root, queue); n != 1 {
			v.Errorf("%s holds %d messages, want 1", queue, n)
		}
	}
	kept := v.consumer(v.as("root", "owner"), secretTopic, client.ConsumerOptions{Durable: "kept"})
	v.ok(v.root.Send(v.ctx, secretTopic, v.message("last", true)))
	if _, early := v.receive(kept).Lookup("last"); early {
		v.Fatal("the subscription has lost its message")
	}
	if _, last := v.receive(kept).Lookup("last"); !last {
		v.Error("the subscription has gained a message")
	}
}

func (v *vault) message(property string, value any) *openwire.Message {
	m := client.NewText("m")
	m.ReplyTo = openwire.Queue("open.replies")
	v.ok(m.SetProperties(map[string]any{property: value}))
	return m
}

func TestServicesReplyOnlyWhereTheUserMayWrite(t *testing.T) {
	v := startVault(t)
	v.ok(sendingWith(openwire.Queue("open.q"), "AMQ_SCHEDULED_DELAY", int64(3_600_000))(v, v.root))
	for _, service := range []openwire.Destination{scheduler, openwire.Queue("ActiveMQ.Statistics.Broker")} {
		request := v.message("AMQ_SCHEDULER_ACTION", "BROWSE")
		request.ReplyTo = openwire.Queue("secret.q")
		v.throws("SecurityException", v.as("sue", "").Send(v.ctx, service, request))
	}
	v.wantUntouched()
}

func TestSchedulerShowsAndRemovesOnlyTheUsersOwnDestinations(t *testing.T) {
	v := startVault(t)
	for _, queue := range []string{"open.q", "secret.q"} {
		v.ok(sendingWith(openwire.Queue(queue), "AMQ_SCHEDULED_DELAY", int64(3_600_000))(v, v.root))
	}
	wantJob := func(c *client.Conn, queue string) {
		t.Helper()
		v.ok(sendingWith(scheduler, "AMQ_SCHEDULER_ACTION", "BROWSE")(v, c))
		if n := v.depth(v.root, "open.replies"); n != 1 {
			t.Fatalf("got %d jobs, want that of %s", n, queue)
		}
		replies := v.consumer(v.root, openwire.Queue("open.replies"), client.ConsumerOptions{})
		if got := v.receive(replies).OriginalDestination.Name; got != queue {
			t.Errorf("got the job of %s, want that of %s", got, queue)
		}
		v.ok(replies.Close(v.ctx))
	}
	sue := v.as("sue", "")
	wantJob(sue, "open.q")
	v.ok(sendingWith(scheduler, "AMQ_SCHEDULER_ACTION", "REMOVEALL")(v, sue))
	wantJob(v.root, "secret.q")
}

func TestClientCannotActForAnother(t *testing.T) {
	v := startVault(t)
	secret := openwire.Queue("secret.q")
	consumer := v.consumer(v.root, secret, client.ConsumerOptions{Ack: client.ClientAck})
	held := v.receive(consumer)
	eve := v.as("eve", "")
	for _, command := range []openwire.Command{
		&openwire.MessageAck{ConsumerID: consumer.ID(), Destination: secret, AckType: openwire.AckStandard, LastMessageID: held.MessageID, MessageCount: 1},
		&openwire.ConsumerControl{ConsumerID: consumer.ID(), Destination: secret},
		&openwire.RemoveInfo{ObjectID: consumer.ID()},
		&openwire.RemoveInfo{ObjectID: v.root.ID()},
		&openwire.RemoveSubscriptionInfo{ConnectionID: v.root.ID(), ClientID: "owner", SubscriptionName: "kept"},
		&openwire.DestinationInfo{ConnectionID: v.root.ID(), Destination: secret, OperationType: openwire.DestinationRemove, Timeout: 1},
		&openwire.ControlCommand{Command: "shutdown"},
	} {
		_, _ = eve.Request(v.ctx, command) // refused or ignored; what counts is that it does nothing
		v.ok(eve.Err())
	}
	v.wantUntouched()
	v.ok(v.send(v.root, secret))
	v.receive(consumer)
}

func TestUserIDIsTheLogin(t *testing.T) {
	v := startVault(t)
	forged := v.message("JMSXUserID", "root")
	forged.UserID = openwire.NewString("root")
	v.ok(v.as("eve", "").Send(v.ctx, openwire.Queue("open.forged"), forged))
	got := v.receive(v.consumer(v.root, openwire.Queue("open.forged"), client.ConsumerOptions{}))
	if _, kept := got.Lookup("JMSXUserID"); kept || got.UserID.String != "eve" {
		t.Errorf("got the user id %q, and the forged property: %v", got.UserID.String, kept)
	}
}

func TestLoginsGiveNothingAway(t *testing.T) {
	v := startVault(t)
	connections := v.consumer(v.root, openwire.Topic("ActiveMQ.Advisory.Connection"), client.ConsumerOptions{})
	_, wrongPassword := v.dial(client.Options{User: "eve", Password: "root-hunter2"})
	_, wrongName := v.dial(client.Options{User: "eve-hunter2", Password: "eve-hunter2"})
	v.throws("SecurityException", wrongPassword)
	if wrongName == nil || wrongName.Error() != wrongPassword.Error() {
		t.Errorf("a wrong name gives %q, and a wrong password %q", wrongName, wrongPassword)
	}
	v.as("eve", "eve's")
	for seen := ""; seen != "eve's"; {
		if info, ok := v.receive(connections).DataStructure.(*openwire.ConnectionInfo); ok {
			if seen = info.ClientID; info.Password != "" {
				t.Errorf("the advisory of %s holds its password", seen)
			}
		}
	}
}

// askBeforeLogin sends commands straight after the handshake, and wants the last one refused
// with nothing but the handshake's commands and responses before that.
func (v *vault) askBeforeLogin(commands ...openwire.Command) {
	v.Helper()
	w := v.dialWire()
	defer w.Close()
	last := commands[len(commands)-1]
	*last.Head() = openwire.Header{CommandID: 1, ResponseRequired: true}
	var frames []byte
	for _, command := range commands {
		var err error
		frames, err = w.encoder.Append(frames, command)
		v.ok(err)
	}
	_, err := w.Write(frames)
	v.ok(err)
	for {
		switch reply, err := w.reader.Read(); reply.(type) {
		case *openwire.BrokerInfo, *openwire.ConnectionControl, *openwire.KeepAliveInfo, *openwire.ConnectionError:
		case *openwire.ExceptionResponse:
			return
		default:
			if err == nil || v.ctx.Err() != nil { // hanging up is a refusal too
				v.Errorf("%T before a login got %T, %v", last, reply, err)
			}
			return
		}
	}
}

func TestOnlyTheHandshakeComesBeforeALogin(t *testing.T) {
	v := startVault(t)
	id, open := v.root.ID(), openwire.Queue("open.q") // even a live connection's id is of no use
	producer, consumer := openwire.ProducerID{ConnectionID: id, SessionID: 1, Value: 9}, openwire.ConsumerID{ConnectionID: id, SessionID: 1, Value: 9}
	m := client.NewText("m")
	m.Destination, m.ProducerID, m.MessageID = open, producer, openwire.MessageID{ProducerID: producer, ProducerSequenceID: 1}
	guess := func() openwire.Command {
		return &openwire.ConnectionInfo{ConnectionID: "c", ClientID: "c", UserName: "root", Password: "guess"}
	}
	for _, command := range []openwire.Command{
		m,
		&openwire.SessionInfo{SessionID: openwire.SessionID{ConnectionID: id, Value: 9}},
		&openwire.ProducerInfo{ProducerID: producer, Destination: open},
		&openwire.ConsumerInfo{ConsumerID: consumer, Destination: open, PrefetchSize: 1},
		&openwire.ConsumerControl{ConsumerID: consumer, Destination: open},
		&openwire.MessagePull{ConsumerID: consumer, Destination: open},
		&openwire.MessageAck{ConsumerID: consumer, Destination: open, LastMessageID: m.MessageID},
		&openwire.DestinationInfo{ConnectionID: id, Destination: open, OperationType: openwire.DestinationRemove},
		&openwire.RemoveSubscriptionInfo{ConnectionID: id, ClientID: "owner", SubscriptionName: "kept"},
		&openwire.TransactionInfo{ConnectionID: id, Type: openwire.TxRecover},
		&openwire.ControlCommand{Command: "shutdown"},
	} {
		v.askBeforeLogin(command)
		v.askBeforeLogin(&openwire.BrokerInfo{BrokerID: "peer", BrokerName: "peer", NetworkConnection: true}, command)
		v.askBeforeLogin(&openwire.BrokerInfo{BrokerID: "peer", BrokerName: "peer", NetworkConnection: true, DuplexConnection: true}, command, guess())
		v.askBeforeLogin(guess(), command)
	}
	v.wantUntouched()
}

func TestAnothersTemporaryQueueShowsNothing(t *testing.T) {
	// As by default, every login may use temporary destinations.
	settings := strings.Replace(accessSettings, "temporary: {read: admins, write: admins, admin: admins}", "", 1) +
		`      - {topic: "ActiveMQ.Advisory.>", read: users}`
	v := seedVault(startGuarded(t, guardedSettings(t, settings)))
	sue, expired := v.as("sue", ""), openwire.Topic("ActiveMQ.Advisory.Expired.>")
	own, err := sue.TempQueue(v.ctx)
	v.ok(err)
	heard, witness := v.consumer(sue, expired, client.ConsumerOptions{}), v.consumer(v.root, expired, client.ConsumerOptions{})
	for _, queue := range []openwire.Destination{v.temporary, own} {
		v.ok(sendingWith(queue, "AMQ_SCHEDULED_DELAY", int64(3_600_000))(v, v.root))
		m := client.NewText("m")
		m.Expiration = 1
		v.ok(v.root.Send(v.ctx, queue, m))
		v.receive(witness)
	}
	if got := v.receive(heard).DataStructure.(*openwire.Message).Destination; got != own {
		t.Errorf("sue hears of a message in %s", got)
	}
	v.ok(sendingWith(scheduler, "AMQ_SCHEDULER_ACTION", "BROWSE")(v, sue))
	if n := v.depth(v.root, "open.replies"); n != 1 {
		t.Errorf("sue is shown %d jobs, want that of her own queue", n)
	}
}

func TestARefusedDeletionNamesNoDestination(t *testing.T) {
	v := startVault(t)
	err := v.as("eve", "").DeleteDestination(v.ctx, openwire.Queue("*.q"))
	if v.throws("SecurityException", err); !strings.HasSuffix(err.Error(), "queue://*.q") {
		t.Errorf("got %v", err)
	}
	v.wantUntouched()
}

func TestARetryTakesNoMessageWhereItsSenderMayNotWrite(t *testing.T) {
	v := seedVault(startGuarded(t, guardedSettings(t, settingsWithHTTP)))
	for _, queue := range []string{"secret.q", "open.q"} {
		m := v.message("dlqDeliveryFailureCause", "forged")
		m.OriginalDestination = openwire.Queue(queue)
		v.ok(v.as("eve", "").Send(v.ctx, openwire.Queue("open.failed"), m))
	}
	_, err := v.request("root", "POST /api/v1/queues/open.failed/retry", "")
	v.ok(err)
	if secret, open := v.depth(v.root, "secret.q"), v.depth(v.root, "open.q"); secret != 1 || open != 2 {
		t.Errorf("secret.q has %d messages and open.q %d, want 1 and 2", secret, open)
	}
}
