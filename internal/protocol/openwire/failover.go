package openwire

import (
	"math"
	"slices"
	"sync"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/internal/recent"
	"github.com/amqd/amqd/openwire"
)

// A client of the failover transport that reconnects replays the beginning and the
// sends of its open transactions, but no acknowledgement. It checks for itself that
// its messages were redelivered. If the socket breaks after that check, the commit
// would leave the messages that it consumed in their queues.
//
// Replayed commands keep their numbers, so a lost one leaves a gap. What the last
// socket carried explains most gaps. One that stays unexplained, as after a
// restart, makes the transaction rollback-only if it could hide an acknowledgement.

// These bound what is kept of closed sockets. Forgetting one costs only needless rollbacks.
const (
	historiesPerGeneration = 1024
	maxEarlierAcked        = 64
)

// A commandHistory is what a failover client has sent, on this socket and its
// earlier ones. The connection's reader owns it.
type commandHistory struct {
	client   *broker.Connection // nil while it is saved
	user     string
	received commandIDs
	// earlierAcks counts the messages that open transactions had acknowledged on earlier sockets.
	earlierAcks map[openwire.TransactionID]int64

	restored   bool // from an earlier socket
	replayOver bool
	replayed   map[openwire.TransactionID]*replayedTx
}

// replayedTx is a transaction that may have begun on an earlier socket.
type replayedTx struct {
	// checkedAfter is the id of a command that came before the client's own check: the
	// transaction's begin, or a send after the replay.
	checkedAfter int64
	lastSend     int64
	session      int64
	knowsSession bool
	acksSingly   bool // it acknowledges each message as it receives it
	acksAtEnd    bool // it acknowledges in ranges, after its last send
}

// note must see each command before it is carried out.
func (h *commandHistory) note(command openwire.Command) {
	id := int64(command.Head().CommandID)
	h.received.add(id)
	if h.replayOver && len(h.replayed) == 0 {
		return
	}
	switch command := command.(type) {
	case *openwire.TransactionInfo:
		h.noteTransactionInfo(command, id)
	case *openwire.Message:
		h.noteSend(command, id)
	case *openwire.MessageAck:
		h.replayOver = true
		if replayed := h.replayed[command.TransactionID]; replayed != nil {
			replayed.acksSingly = replayed.acksSingly || command.AckType == openwire.AckIndividual
			replayed.acksAtEnd = replayed.acksAtEnd || command.AckType == openwire.AckStandard
		}
	case *openwire.MessagePull, *openwire.ConsumerControl:
		h.replayOver = true
	case *openwire.SessionInfo, *openwire.ConsumerInfo: // which are replayed before transactions
		h.replayOver = h.replayOver || len(h.replayed) > 0
	}
}

func (h *commandHistory) noteSend(m *openwire.Message, id int64) {
	h.replayOver = h.replayOver || m.TransactionID == nil
	replayed := h.replayed[m.TransactionID]
	if replayed == nil {
		return
	}
	replayed.lastSend = id
	replayed.session, replayed.knowsSession = m.ProducerID.SessionID, true
	if h.replayOver {
		replayed.checkedAfter = id
	}
}

func (h *commandHistory) noteTransactionInfo(info *openwire.TransactionInfo, id int64) {
	tx := info.TransactionID
	replayed := h.replayed[tx]
	if info.Type == openwire.TxBegin {
		if replayed == nil && !h.replayOver && len(h.replayed) < broker.MaxTransactions {
			h.replayed[tx] = &replayedTx{checkedAfter: id, lastSend: id}
		}
		return
	}
	if replayed != nil && (info.Type == openwire.TxEnd || info.Type == openwire.TxCommitOnePhase) {
		h.setRollbackOnlyIfAcksLost(tx, replayed, id)
	}
	h.replayOver = h.replayOver || info.Type == openwire.TxCommitOnePhase
	delete(h.replayed, tx)
	delete(h.earlierAcks, tx)
}

// setRollbackOnlyIfAcksLost checks a transaction whose work ends with the command numbered end.
func (h *commandHistory) setRollbackOnlyIfAcksLost(id openwire.TransactionID, replayed *replayedTx, end int64) {
	tx, found := h.client.Transaction(id) // if not, the command itself reports that
	if found && !tx.RepeatsCommit && h.mayLackAcks(tx, replayed, end) {
		h.client.SetRollbackOnly(id, broker.ErrAcksLost)
	}
}

func (h *commandHistory) mayLackAcks(tx broker.TransactionFacts, replayed *replayedTx, end int64) bool {
	ackedAgain := tx.RedeliverableAcks - h.earlierAcks[tx.ID]
	if ackedAgain < 0 {
		return true
	}
	inputs := h.inputConsumers(tx, replayed)
	if replayed.acksSingly {
		return len(inputs) > 0 && ackedAgain < h.received.missing(replayed.checkedAfter, end)
	}
	since := replayed.checkedAfter
	if replayed.acksAtEnd {
		since = replayed.lastSend
	}
	for _, consumer := range tx.AckedBy {
		delete(inputs, consumer)
	}
	return len(inputs) > 0 && h.received.missing(since, end) > 0
}

// inputConsumers returns the consumers that may work in tx, and whose unacknowledged messages are redelivered.
func (h *commandHistory) inputConsumers(tx broker.TransactionFacts, replayed *replayedTx) map[*broker.Consumer]struct{} {
	const connectionConsumers = -1 // their messages are handed to any session
	own, known := replayed.session, replayed.knowsSession
	if !known && len(tx.AckedBy) > 0 {
		own, known = tx.AckedBy[0].Info().ConsumerID.SessionID, true
	}
	found := map[*broker.Consumer]struct{}{}
	for _, consumer := range h.client.Consumers() {
		info := consumer.Info()
		session := info.ConsumerID.SessionID
		if info.Browser || known && session != own && session != connectionConsumers {
			continue
		}
		if info.SubscriptionName != "" || slices.ContainsFunc(info.Destination.Members(), isNonTemporaryQueue) {
			found[consumer] = struct{}{}
		}
	}
	return found
}

func isNonTemporaryQueue(d openwire.Destination) bool { return d.IsQueue() && !d.IsTemporary() }

// savedHistories holds the histories of the failover clients that may reconnect.
type savedHistories struct {
	mu   sync.Mutex
	byID recent.Map[openwire.ConnectionID, *commandHistory]
}

// restore returns the history for a client that has logged in, or nil unless it is a failover client.
func (s *savedHistories) restore(client *broker.Connection) *commandHistory {
	info := client.Info()
	if !info.FaultTolerant && !info.FailoverReconnect {
		return nil
	}
	h := &commandHistory{
		client: client, user: info.UserName, replayOver: !info.FailoverReconnect,
		earlierAcks: map[openwire.TransactionID]int64{}, replayed: map[openwire.TransactionID]*replayedTx{},
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if saved, found := s.byID.Get(info.ConnectionID); found && saved.user == info.UserName {
		h.received, h.earlierAcks, h.restored = saved.received, saved.earlierAcks, true
		s.byID.Delete(info.ConnectionID)
	}
	return h
}

// save keeps the history of a client that leaves with open transactions, or before it could replay them.
func (s *savedHistories) save(h *commandHistory) {
	transactions := h.client.Transactions()
	mayReplay := len(transactions) > 0 || h.restored && !h.replayOver
	if !mayReplay {
		return
	}
	for _, tx := range transactions {
		if tx.RollbackOnly {
			h.earlierAcks[tx.ID] = math.MaxInt64 // no replay may undo that
		} else if tx.Open && tx.RedeliverableAcks > h.earlierAcks[tx.ID] {
			h.earlierAcks[tx.ID] = tx.RedeliverableAcks
		}
	}
	if len(h.earlierAcks) > maxEarlierAcked {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.byID.CurrentLen() >= historiesPerGeneration {
		s.byID.Rotate()
	}
	s.byID.Put(h.client.Info().ConnectionID, &commandHistory{user: h.user, received: h.received, earlierAcks: h.earlierAcks})
}
