package e2e

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/amqd/amqd/openwire"
	"github.com/amqd/amqd/openwire/client"
)

// hearing is the way of a subscriber to advisories. raise causes one about the
// destinations whose names start with prefix, which is first "secret" and then "open".
func hearing(name, topics string, raise func(v *vault, prefix string)) way {
	return way{name: "hear of " + name, protocol: "openwire", typical: name == "a delivered message", filtered: true, prepare: func(v *vault) func() error {
		eve, err := v.eve()
		var heard *client.Consumer
		if err == nil {
			heard, err = eve.Consume(v.ctx, openwire.Topic("ActiveMQ.Advisory."+topics), client.ConsumerOptions{})
		}
		if err != nil {
			return failing(err)
		}
		return func() error {
			witness := v.consumer(v.root, openwire.Topic("ActiveMQ.Advisory."+topics), client.ConsumerOptions{})
			raise(v, "secret")
			v.receive(witness) // so that the next cannot overtake it
			raise(v, "open")
			return v.awaitSecret(func() (string, error) { return v.nextAdvisory(heard) })
		}
	}}
}

// nextAdvisory returns what the next one shows of a message or a selector.
func (v *vault) nextAdvisory(from *client.Consumer) (string, error) {
	advisory, err := from.Receive(v.ctx)
	if err != nil {
		return "", err
	}
	m := advisory.Message
	switch subject := m.DataStructure.(type) {
	case *openwire.ConsumerInfo:
		return subject.Selector, nil
	case *openwire.Message:
		m = subject
	}
	account, _ := m.Property("account")
	return fmt.Sprint(account), nil
}

func advisoryWays() []way {
	send := func(v *vault, prefix string) {
		m := v.message("account", prefix)
		v.ok(v.root.Send(v.ctx, openwire.Queue(prefix+".watched"), m))
	}
	receive := func(v *vault, prefix string) client.Delivery {
		send(v, prefix)
		return v.receive(v.consumer(v.root, openwire.Queue(prefix+".watched"), client.ConsumerOptions{Ack: client.IndividualAck}))
	}
	expire := func(v *vault, to openwire.Destination, prefix string) {
		m := v.message("account", prefix)
		m.Expiration = time.Now().UnixMilli() + 1
		v.ok(v.root.Send(v.ctx, to, m))
	}
	selecting := func(v *vault, prefix string) {
		v.consumer(v.root, openwire.Queue(prefix+".watched"), client.ConsumerOptions{Selector: "account = '" + prefix + "'"})
	}
	return []way{
		hearing("a delivered message", "MessageDelivered.Queue.>", send),
		hearing("a dispatched message", "MessageDispatched.Queue.>", func(v *vault, prefix string) { receive(v, prefix) }),
		hearing("a consumed message", "MessageConsumed.Queue.>", func(v *vault, prefix string) { v.ok(receive(v, prefix).Ack()) }),
		hearing("a dead letter", "MessageDLQd.Queue.>", func(v *vault, prefix string) { v.ok(receive(v, prefix).Poison("bad")) }),
		hearing("an expired message", "Expired.Queue.>", func(v *vault, prefix string) { expire(v, openwire.Queue(prefix+".watched"), prefix) }),
		hearing("a message without a consumer", "NoConsumer.Queue.>", func(v *vault, prefix string) {
			m := v.message("account", prefix)
			m.Persistent = false
			v.ok(v.root.Send(v.ctx, openwire.Queue(prefix+".watched"), m))
		}),
		hearing("a discarded message", "MessageDiscarded.Topic.>", func(v *vault, prefix string) {
			topic := openwire.Topic(prefix + ".watched")
			v.consumer(v.root, topic, client.ConsumerOptions{Pull: true})
			v.ok(v.root.Send(v.ctx, topic, v.message("account", prefix)))
		}),
		hearing("a message that a peer refuses", "NetworkBridge.ForwardFailure", func(v *vault, prefix string) {
			peer, err := v.dialAsBroker("root", "name="+prefix+"\nadvisoryForFailedForward=true\n"+static("queue://"+prefix+".watched"), true)
			v.ok(err)
			send(v, prefix)
			m, err := peer.nextMessage()
			v.ok(err)
			v.ok(peer.write(&openwire.ExceptionResponse{CorrelationID: m.CommandID, Exception: &openwire.Throwable{Class: "java.lang.Exception"}}))
		}),
		hearing("a selector", "Consumer.Queue.>", selecting),
		{name: "be replayed a selector", protocol: "openwire", filtered: true, prepare: asEve(func(v *vault, eve *client.Conn) error {
			selecting(v, "secret")
			selecting(v, "open")
			heard, err := eve.Consume(v.ctx, openwire.Topic("ActiveMQ.Advisory.Consumer.Queue.>"), client.ConsumerOptions{})
			if err != nil {
				return err
			}
			return v.awaitSecret(func() (string, error) { return v.nextAdvisory(heard) })
		})},
	}
}

// serviceWays are the requests that eve may make, but whose answers depend on her rights.
func serviceWays() []way {
	// A service answers before it confirms the request.
	asking := func(service openwire.Destination, shown func(*openwire.Message) string) attempt {
		return func(v *vault, eve *client.Conn) error {
			if err := sendingWith(service, "AMQ_SCHEDULER_ACTION", "BROWSE")(v, eve); err != nil {
				return err
			}
			for reply, err := range v.root.Browse(v.ctx, openwire.Queue("open.replies"), "") {
				if v.ok(err); strings.Contains(shown(reply), "secret") {
					return nil
				}
			}
			return errWithheld
		}
	}
	body := func(m *openwire.Message) string { return string(m.Content) }
	return []way{
		{name: "see a queue's statistics", protocol: "openwire", filtered: true, prepare: asEve(asking(openwire.Queue("ActiveMQ.Statistics.Destination.>"), body))},
		{name: "see selectors in statistics", protocol: "openwire", filtered: true, prepare: func(v *vault) func() error {
			v.consumer(v.root, openwire.Queue("secret.q"), client.ConsumerOptions{Selector: secretSelector})
			return asEve(asking(openwire.Queue("ActiveMQ.Statistics.Subscription"), body))(v)
		}},
		{name: "browse scheduled messages", protocol: "openwire", filtered: true, prepare: func(v *vault) func() error {
			v.scheduleSecret()
			return asEve(asking(scheduler, func(m *openwire.Message) string { return m.OriginalDestination.Name }))(v)
		}},
		{name: "remove scheduled messages", protocol: "openwire", prepare: func(v *vault) func() error {
			id := v.scheduleSecret()
			return asEve(func(v *vault, eve *client.Conn) error {
				err := sendingWith(scheduler, "AMQ_SCHEDULER_ACTION", "REMOVEALL")(v, eve)
				if jobs, _ := v.request("root", "GET /api/v1/jobs", ""); strings.Contains(jobs, id) {
					return cmp.Or(err, errWithheld)
				}
				return nil
			})(v)
		}},
	}
}
