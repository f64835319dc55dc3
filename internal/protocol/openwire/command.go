package openwire

import (
	"errors"
	"fmt"
	"io"

	"github.com/sirupsen/logrus"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/internal/auth"
	"github.com/amqd/amqd/internal/frontend"
	"github.com/amqd/amqd/openwire"
)

var errNotLoggedIn = errors.New("the connection is not open: send a ConnectionInfo first")

// handle carries out one command. An error ends the connection.
func (c *conn) handle(command openwire.Command) error {
	head := command.Head()
	switch command := command.(type) {
	case *openwire.KeepAliveInfo:
		if head.ResponseRequired {
			c.front.Send(&openwire.KeepAliveInfo{})
		}
	case *openwire.ShutdownInfo:
		return io.EOF // its RemoveInfo has waited for what was to be kept
	case *openwire.ConnectionInfo:
		err := c.login(command)
		c.reply(head)(c.work, err)
		if errors.Is(err, auth.ErrLogin) || errors.Is(err, auth.ErrUnavailable) {
			return err
		}
	case *openwire.BrokerInfo:
		return c.introduce(command)
	case *openwire.BrokerSubscriptionInfo:
		// Only the side of a bridge that forwards has a use for one.
	case *openwire.ConnectionControl, *openwire.ConnectionError, *openwire.FlushCommand:
		c.reply(head)(c.work, nil)
	case *openwire.Response:
		// A client that fails over during a commit sends its own note of that commit.
	case *openwire.RemoveInfo:
		c.remove(command, c.reply(head))
	default:
		if c.client == nil {
			c.reply(head)(c.work, errNotLoggedIn)
		} else {
			c.serve(command, c.reply(head))
		}
	}
	return nil
}

// serve carries out a command of a client that has logged in.
func (c *conn) serve(command openwire.Command, done broker.Reply) {
	var err error
	switch command := command.(type) {
	case *openwire.Message:
		if c.bridging.inbound != nil {
			c.bridging.inbound.Received(command)
		}
		if !c.client.IsBroker() {
			openwire.DropTrailer(command) // a message that an application sends on is a new one
		}
		c.client.Send(command, done)
		return
	case *openwire.MessageAck:
		err = c.client.Ack(command)
		if err == nil && command.ResponseRequired {
			c.client.SyncAcks(done)
			return
		}
	case *openwire.MessagePull:
		err = c.client.Pull(command)
	case *openwire.TransactionInfo:
		c.transact(command, done)
		return
	case *openwire.ConsumerInfo:
		c.addConsumer(command, done)
		return
	case *openwire.ProducerInfo:
		if err = c.owns(command.ProducerID.ConnectionID); err == nil {
			err = c.client.AddProducer(command)
		}
	case *openwire.SessionInfo:
		err = c.owns(command.SessionID.ConnectionID)
	case *openwire.ConsumerControl:
		c.acks.notePrefetch(command.Prefetch)
		err = c.client.SetPrefetch(command.ConsumerID, command.Prefetch)
	case *openwire.DestinationInfo:
		err = c.changeDestination(command)
		if err == nil && !command.Destination.IsTemporary() {
			c.client.Sync(done)
			return
		}
	case *openwire.RemoveSubscriptionInfo:
		if err = c.client.Unsubscribe(command.SubscriptionName); err == nil {
			c.client.Sync(done)
			return
		}
	default:
		err = fmt.Errorf("a broker takes no %T", command)
	}
	done(c.work, err)
}

func (c *conn) addConsumer(info *openwire.ConsumerInfo, done broker.Reply) {
	if err := c.owns(info.ConsumerID.ConnectionID); err != nil {
		done(c.work, err)
		return
	}
	bridge := c.bridging.inbound
	var accept func(*openwire.Message) bool
	if bridge != nil {
		accept = bridge.Accept
	}
	consumer, err := c.client.AddConsumer(info, accept)
	if err != nil {
		done(c.work, err)
		return
	}
	c.acks.notePrefetch(consumer.Info().PrefetchSize) // which a policy may have lowered
	if info.SubscriptionName != "" {
		c.client.Sync(done)
	} else {
		done(c.work, nil)
	}
	if bridge != nil {
		bridge.Listening(consumer)
	}
}

// login may be called again after a logout, as a resource adapter does.
func (c *conn) login(info *openwire.ConnectionInfo) (err error) {
	if c.client != nil {
		return c.owns(info.ConnectionID)
	}
	opts := frontend.LoginOptions{Info: info, FromBroker: c.wire.Peer != nil, Format: c.wire.Format, OnLogout: c.beforeLogout}
	if c.client, err = c.front.Login(info.UserName, info.Password, opts); err != nil {
		return err
	}
	if c.wire.Peer != nil {
		c.client.NamePeer(c.wire.Peer.BrokerName)
	}
	c.history = c.shared.histories.restore(c.client)
	if err := c.joinNetwork(); err != nil {
		c.logout(broker.NoneDelivered)
		return err
	}
	c.wire.Reader.SetLimit(0)
	return nil
}

func (c *conn) beforeLogout() {
	c.bridging.leave()
	if c.history != nil {
		c.shared.histories.save(c.history)
		c.history = nil
	}
}

func (c *conn) logout(lastDelivered int64) {
	c.front.Logout(lastDelivered)
	c.client = nil
}

// owns keeps a client from speaking for another, whose ids are public in advisories.
func (c *conn) owns(id openwire.ConnectionID) error {
	if own := c.client.Info().ConnectionID; id != own {
		return fmt.Errorf("connection %.200q is not open on this socket, which carries %.200q", id, own)
	}
	return nil
}

func (c *conn) changeDestination(info *openwire.DestinationInfo) error {
	switch info.OperationType {
	case openwire.DestinationAdd:
		return c.client.AddDestination(info)
	case openwire.DestinationRemove:
		return c.client.RemoveDestination(info)
	}
	return fmt.Errorf("DestinationInfo has the unknown operation %d", info.OperationType)
}

// remove ignores what is not open: a resource adapter closes things after their connection.
func (c *conn) remove(info *openwire.RemoveInfo, done broker.Reply) {
	client := c.client
	last := info.LastDeliveredSequenceID
	if client == nil {
		done(c.work, nil)
		return
	}
	var err error
	own := client.Info().ConnectionID
	switch id := info.ObjectID.(type) {
	case openwire.ConsumerID:
		if id.ConnectionID == own {
			err = client.RemoveConsumer(id, last)
		}
	case openwire.ProducerID:
		if id.ConnectionID == own {
			err = client.RemoveProducer(id)
		}
	case openwire.SessionID:
		if id.ConnectionID == own {
			err = client.RemoveSession(id, last)
		}
	case openwire.ConnectionID:
		if id == own {
			// After close(), a program counts on its async sends and acks being safe.
			c.logout(last)
			client.Sync(done)
			return
		}
	default:
		err = fmt.Errorf("RemoveInfo cannot remove a %T", id)
	}
	done(c.work, err)
}

// reply returns what answers a command, on whichever goroutine learns its outcome.
func (c *conn) reply(head *openwire.Header) broker.Reply {
	if !head.ResponseRequired {
		return c.noResponse
	}
	id := head.CommandID
	return func(work *broker.Deferred, err error) {
		if err == nil {
			c.front.Reply(work, &openwire.Response{CorrelationID: id}, nil)
		} else {
			c.front.Reply(work, &openwire.ExceptionResponse{CorrelationID: id, Exception: c.wire.Exception(err)}, err)
		}
	}
}

// reportFailure tells the client's exception listener, and the log, of a command that nobody waits for.
func (c *conn) reportFailure(work *broker.Deferred, err error) {
	if err == nil {
		return
	}
	c.front.Reply(work, &openwire.ConnectionError{Exception: c.wire.Exception(err)}, err)
	if !errors.Is(err, broker.ErrUnknownOutcome) {
		c.shared.refusals.Warn(c.front.Logger(), "refusing a command that asked for no response", logrus.Fields{"error": err})
	}
}
