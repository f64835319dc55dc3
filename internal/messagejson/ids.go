package messagejson

import (
	"cmp"
	"encoding/hex"
	"fmt"
	"strconv"
	"strings"

	"github.com/amqd/amqd/openwire"
)

// ParseID returns an id whose JMSMessageID is text. Unless text is a producer's id and a
// number, the id has only a TextView, and begins with "ID:" whether or not text does.
func ParseID(text string) openwire.MessageID {
	rest, sequence, ok := cutNumber(text)
	if producer, err := parseProducer(rest); ok && err == nil {
		return openwire.MessageID{ProducerID: producer, ProducerSequenceID: sequence}
	}
	return openwire.MessageID{TextView: text}
}

// cutNumber cuts off the colon and the number that end text, if that number is written as Java writes it.
func cutNumber(text string) (rest string, n int64, ok bool) {
	colon := strings.LastIndexByte(text, ':')
	n, _ = strconv.ParseInt(text[colon+1:], 10, 64)
	if colon < 0 || strconv.FormatInt(n, 10) != text[colon+1:] {
		return "", 0, false
	}
	return text[:colon], n, true
}

func parseProducer(text string) (openwire.ProducerID, error) {
	rest, value, _ := cutNumber(text)
	connection, session, ok := cutNumber(rest)
	if !ok {
		return openwire.ProducerID{}, fmt.Errorf("%.80q is not CONNECTION:SESSION:NUMBER", text)
	}
	return openwire.ProducerID{ConnectionID: openwire.ConnectionID(connection), SessionID: session, Value: value}, nil
}

// transactionText does not use an XA id's own text, which different ids can share.
func transactionText(id openwire.TransactionID) string {
	if xid, isXA := id.(openwire.XATransactionID); isXA {
		return fmt.Sprintf("XID:%d:%x:%x", xid.FormatID, xid.GlobalID, xid.BranchQualifier)
	}
	return id.String()
}

func parseTransaction(text string) (openwire.TransactionID, error) {
	if local, isLocal := strings.CutPrefix(text, "TX:"); isLocal {
		if connection, n, ok := cutNumber(local); ok {
			return openwire.LocalTransactionID{ConnectionID: openwire.ConnectionID(connection), Value: n}, nil
		}
	}
	if parts := strings.Split(text, ":"); len(parts) == 4 && parts[0] == "XID" {
		format, formatErr := strconv.ParseInt(parts[1], 10, 32)
		global, globalErr := hex.DecodeString(parts[2])
		branch, branchErr := hex.DecodeString(parts[3])
		if cmp.Or(formatErr, globalErr, branchErr) == nil {
			return openwire.XATransactionID{FormatID: int32(format), GlobalID: string(global), BranchQualifier: string(branch)}, nil
		}
	}
	return nil, fmt.Errorf("%.80q is not TX:CONNECTION:NUMBER or XID:FORMAT:HEX:HEX", text)
}

// destinationText has the prefix even for a composite, whose kind its own text leaves out.
func destinationText(d openwire.Destination) string {
	return openwire.Destination{Kind: d.Kind}.String() + d.Name
}
