package migrate

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/amqd/amqd/openwire"
)

var errNoAdvisories = errors.New(`Classic cannot list its queues, as its advisories are off; restart it with advisorySupport="true"`)

// survey reads what Classic replays to a new subscriber of its advisories.
func (c *Classic) survey(ctx context.Context) (*inventory, error) {
	inv := &inventory{clients: map[openwire.ConnectionID]*openwire.ConnectionInfo{}, taken: time.Now()}
	for _, kind := range []string{"Connection", "Queue", "Topic", "Consumer.Queue.>", "Producer.>"} {
		if err := c.main.collect(ctx, openwire.Topic(openwire.AdvisoryPrefix+kind), nil, inv.addAdvisory); err != nil {
			return nil, fmt.Errorf("read Classic's topic://%s%s: %w", openwire.AdvisoryPrefix, kind, err)
		}
		if inv.sourceClock == 0 { // not even this connection was announced
			return nil, errNoAdvisories
		}
	}
	if err := c.listSubscriptions(ctx, inv); err != nil {
		return nil, fmt.Errorf("list Classic's durable subscriptions: %w", err)
	}
	// A subscription's owner may be a run that has just been killed, and that Classic has yet to drop.
	if !c.waited && slices.ContainsFunc(inv.backlogs, func(b backlog) bool { return !inv.mayOpen(b) }) {
		c.waited = true
		time.Sleep(disconnectTime)
		return c.survey(ctx)
	}
	branches, err := c.main.Recover(ctx)
	if err != nil {
		return nil, fmt.Errorf("list Classic's prepared XA branches: %w", err)
	}
	for _, branch := range branches {
		inv.prepared = append(inv.prepared, branch.ID())
	}
	if !c.dryRun && !c.searchedTopics {
		c.searchedTopics = true
		if err := c.findVirtualQueues(ctx, inv.topics); err != nil {
			c.caveats = append(c.caveats, fmt.Sprintf("a queue such as Consumer.A.VirtualTopic.> may have been missed, unless Classic has restarted since it was made: %v", err))
		}
	}
	inv.add(c.fedByTopics...)
	inv.caveats = c.caveats
	return inv, nil
}

// findVirtualQueues finds the queues that topics feed. Until it restarts, Classic does not
// announce those of virtual topics' subscribers that have a wildcard in their
// name, and no browser of all queues sees them. A message that has already
// expired is never delivered, but raises an advisory for each queue that it reaches.
func (c *Classic) findVirtualQueues(ctx context.Context, topics []openwire.Destination) error {
	const expired = openwire.AdvisoryPrefix + "Expired.Queue."
	probe := &openwire.Message{Expiration: 1}
	if err := probe.SetProperties(map[string]any{propertyProbe: true}); err != nil || len(topics) == 0 {
		return err
	}
	send := func() (first error) {
		for _, topic := range topics {
			first = cmp.Or(first, c.main.Send(ctx, topic, probe))
		}
		return first
	}
	return c.main.collect(ctx, openwire.Topic(expired+">"), send, func(advisory *openwire.Message) {
		if queue := openwire.Queue(strings.TrimPrefix(advisory.Destination.Name, expired)); queue.IsWildcard() {
			c.fedByTopics = append(c.fedByTopics, backlog{destination: queue})
		}
	})
}

func (inv *inventory) add(backlogs ...backlog) {
	inv.backlogs = append(inv.backlogs, backlogs...)
	slices.SortFunc(inv.backlogs, compareBacklogs)
	inv.backlogs = slices.Compact(inv.backlogs)
}

// compareBacklogs puts queues with wildcards in their names after the others,
// since to consume one is to consume all that it matches.
func compareBacklogs(a, b backlog) int {
	rank := func(b backlog) int {
		switch {
		case b.isSubscription():
			return 2
		case b.destination.IsWildcard():
			return 1
		}
		return 0
	}
	return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(a.clientID, b.clientID),
		cmp.Compare(a.subscription, b.subscription), cmp.Compare(a.destination.Name, b.destination.Name))
}

func (inv *inventory) addAdvisory(advisory *openwire.Message) {
	switch about := advisory.DataStructure.(type) {
	case *openwire.ConnectionInfo:
		inv.sourceClock, inv.instance = advisory.BrokerInTime, string(advisory.MessageID.ProducerID.ConnectionID)
		if !strings.HasPrefix(about.ClientID, ownClientID) {
			inv.clients[about.ConnectionID] = about
		}
	case *openwire.ConsumerInfo:
		inv.consumers = append(inv.consumers, about)
	case *openwire.ProducerInfo:
		inv.producers = append(inv.producers, about)
	case *openwire.DestinationInfo:
		switch d := about.Destination; {
		case about.OperationType != openwire.DestinationAdd || d.IsComposite() || strings.HasPrefix(d.Name, jobManagement.Name):
		case d.Kind == openwire.KindQueue:
			inv.backlogs = append(inv.backlogs, backlog{destination: d})
		case d.Kind == openwire.KindTopic && !d.IsWildcard():
			inv.topics = append(inv.topics, d)
		}
	}
}

// listSubscriptions asks as a bridge with syncDurableSubs does: nothing else in
// OpenWire shows offline subscriptions. A bridge introduces itself before it
// logs in, so this cannot use package client.
func (c *Classic) listSubscriptions(ctx context.Context, inv *inventory) error {
	ctx, cancel := context.WithTimeout(ctx, 4*answerTimeout)
	defer cancel()
	socket, err := c.dial(ctx)
	if err != nil {
		return err
	}
	defer socket.Close()
	defer context.AfterFunc(ctx, func() { socket.Close() })()

	r := openwire.NewReader(socket)
	loose := openwire.Format{Version: c.main.Format().Version}
	if _, err := socket.Write(openwire.AppendHandshake(nil, openwire.NewWireFormatInfo(loose, openwire.Provider{Name: ownClientID}))); err != nil {
		return err
	}
	if _, err := r.Handshake(); err != nil {
		return err
	}
	r.SetFormat(loose)
	encoder := openwire.NewEncoder(loose)
	say := func(command openwire.Command) error {
		frame, err := encoder.Append(nil, command)
		if err == nil {
			_, err = socket.Write(frame)
		}
		return err
	}
	id := ownClientID + "-" + rand.Text()
	asking := openwire.Header{ResponseRequired: true}
	err = cmp.Or(
		say(&openwire.BrokerInfo{
			BrokerID:          openwire.BrokerID(id),
			BrokerName:        ownClientID,
			BrokerURL:         "tcp://" + c.address.hostPort,
			NetworkConnection: true,
			NetworkProperties: "name=" + id + "\nsyncDurableSubs=true\nconsumerTTL=-1\ndynamicallyIncludedDestinations=[topic://>]\n",
		}),
		say(&openwire.ConnectionInfo{
			Header:       asking,
			ConnectionID: openwire.ConnectionID(id),
			ClientID:     id,
			UserName:     c.login.User,
			Password:     c.login.Password,
		}))
	// Old versions send the list at the introduction, and new ones at the login.
	var list *openwire.BrokerSubscriptionInfo
	for loggedIn := false; err == nil && !loggedIn; {
		var command openwire.Command
		command, err = r.Read()
		switch command := command.(type) {
		case *openwire.BrokerSubscriptionInfo:
			list = command
		case *openwire.ExceptionResponse:
			err = fmt.Errorf("refused: %w", command.Exception)
		case *openwire.Response:
			loggedIn = true
		}
	}
	if err != nil {
		return cmp.Or(ctx.Err(), err)
	}
	if list == nil {
		return errors.New("it sent no list")
	}
	// Without a goodbye, Classic logs a failure.
	_ = cmp.Or(say(&openwire.RemoveInfo{
		ObjectID: openwire.ConnectionID(id), LastDeliveredSequenceID: -1,
	}), say(&openwire.ShutdownInfo{}))

	for _, s := range list.SubscriptionInfos {
		if s != nil && s.SubscriptionName != "" {
			inv.backlogs = append(inv.backlogs, backlog{
				destination:  s.Destination,
				clientID:     s.ClientID,
				subscription: s.SubscriptionName,
				selector:     s.Selector,
				noLocal:      s.NoLocal,
			})
		}
	}
	return nil
}
