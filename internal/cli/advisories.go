package cli

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/amqd/amqd/internal/admin/service"
	"github.com/amqd/amqd/internal/uri"
	"github.com/amqd/amqd/openwire"
	"github.com/amqd/amqd/openwire/client"
)

type advisoriesCommand struct {
	Kinds []string `arg:"" optional:"" name:"kind" help:"Only these, such as Connection, Consumer, SlowConsumer, Expired or MessageDLQd."`
	Count uint     `short:"n" placeholder:"N" help:"Stop after N advisories."`
	JSON  bool     `name:"json" help:"Print each as a line of JSON."`
	openWireFlags
}

var advisoryKinds = []string{
	"Connection", "Consumer", "Producer", "Producer.Anonymous", "Queue", "Topic", "TempQueue", "TempTopic",
	"SlowConsumer", "SlowConsumerRecovered", "FastProducer", "FULL", "Expired", "NoConsumer", "MessageDLQd",
	"MessageDelivered", "MessageDispatched", "MessageConsumed", "MessageDiscarded",
	"MasterBroker", "NetworkBridge", "NetworkBridge.ForwardFailure", "VirtualDestination.Consumer",
}

func hasKind(kinds []string, kind string) bool {
	return slices.ContainsFunc(kinds, func(each string) bool { return strings.EqualFold(each, kind) })
}

// Validate refuses a misspelt kind, whose silence would pass for good news.
func (c *advisoriesCommand) Validate() error {
	for _, kind := range c.Kinds {
		if !hasKind(advisoryKinds, kind) {
			return fmt.Errorf("%q is no kind of advisory; the kinds are %s", kind, strings.Join(advisoryKinds, ", "))
		}
	}
	return nil
}

// An advisoryLine is one advisory, as it is printed.
type advisoryLine struct {
	Time        time.Time      `json:"time"`
	Topic       string         `json:"topic"`
	Kind        string         `json:"kind"`
	Destination string         `json:"destination"`
	Text        string         `json:"text"`
	Properties  map[string]any `json:"properties"`
}

func (c *advisoriesCommand) Run(ctx context.Context, term *terminal) error {
	return c.withConnection(ctx, "topic://"+openwire.AdvisoryPrefix+">", func(conn *client.Conn, topics openwire.Destination) error {
		consumer, err := conn.Consume(ctx, topics, client.ConsumerOptions{})
		if err != nil {
			return err
		}
		fmt.Fprintf(term.err, "Following the advisories of %s.\n", uri.Redact(c.OpenWire))
		for shown := uint(0); err == nil && (shown < c.Count || c.Count == 0); {
			var d client.Delivery
			if d, err = consumer.Receive(ctx); err != nil {
				break
			}
			a := describeAdvisory(d.Message)
			if len(c.Kinds) > 0 && !hasKind(c.Kinds, a.Kind) {
				continue
			}
			shown++
			if c.JSON {
				err = printJSONLine(term.out, a)
			} else {
				_, err = fmt.Fprintln(term.out, printable(fmt.Sprintf("%s  %-16s  %s",
					a.Time.Format("15:04:05.000"), a.Kind, strings.TrimSpace(a.Destination+" "+a.Text))))
			}
		}
		if ctx.Err() != nil {
			return nil // an interrupt is how a tail ends
		}
		return err
	})
}

func describeAdvisory(m *openwire.Message) advisoryLine {
	a := advisoryLine{Time: time.Now(), Topic: m.Destination.Name, Properties: service.Describe(m, 0).Properties}
	a.Kind, a.Destination = splitAdvisoryTopic(a.Topic)
	switch about := m.DataStructure.(type) {
	case *openwire.ConnectionInfo:
		a.Text = fmt.Sprintf("opened: client %s at %s", about.ClientID, about.ClientIP)
	case *openwire.ConsumerInfo:
		a.Text = about.ConsumerID.String()
		if a.Kind == "Consumer" {
			a.Text = "opened: " + a.Text
		}
		if about.Selector != "" {
			a.Text += " where " + about.Selector
		}
	case *openwire.ProducerInfo:
		a.Text = about.ProducerID.String()
		if a.Kind == "Producer" {
			a.Text = "opened: " + a.Text
		}
	case *openwire.RemoveInfo:
		a.Text = fmt.Sprint("closed: ", about.ObjectID)
	case *openwire.RemoveSubscriptionInfo:
		a.Text = fmt.Sprintf("unsubscribed: %s of client %s", about.SubscriptionName, about.ClientID)
	case *openwire.DestinationInfo:
		a.Destination, a.Text = about.Destination.String(), "created"
		if about.OperationType == openwire.DestinationRemove {
			a.Text = "deleted"
		}
	case *openwire.BrokerInfo:
		a.Text = "broker " + about.BrokerName
	case *openwire.Message:
		a.Text = "message " + about.MessageID.String()
	}
	// What every advisory has, or the text has said, is left to --json.
	for _, name := range slices.Sorted(maps.Keys(a.Properties)) {
		if !strings.HasPrefix(name, "originBroker") && !slices.Contains([]string{"consumerId", "producerId", "orignalMessageId"}, name) {
			a.Text += fmt.Sprintf(" %s=%v", name, a.Properties[name])
		}
	}
	return a
}

// splitAdvisoryTopic turns ActiveMQ.Advisory.Consumer.Queue.orders into Consumer and queue://orders.
func splitAdvisoryTopic(topic string) (kind, destination string) {
	parts := strings.Split(strings.TrimPrefix(topic, openwire.AdvisoryPrefix), ".")
	for i := 1; i < len(parts)-1; i++ {
		for k := openwire.KindQueue; k <= openwire.KindTempTopic; k++ {
			if parts[i] == k.String() {
				return strings.Join(parts[:i], "."), openwire.Destination{Kind: k, Name: strings.Join(parts[i+1:], ".")}.String()
			}
		}
	}
	return strings.Join(parts, "."), ""
}
