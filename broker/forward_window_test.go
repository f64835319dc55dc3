package broker_test

import (
	"errors"
	"testing"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/broker/policy"
	"github.com/amqd/amqd/openwire"
)

func TestBranchMayNotTakeTheIDOfABridgesRecord(t *testing.T) {
	const invalid = -5 // XAER_INVAL
	p := newRig(t, policy.Set{}, nil).connect()
	err := p.Begin(openwire.XATransactionID{FormatID: -1, GlobalID: "amqd bridge NC/west", BranchQualifier: "1"})
	if refusal, ok := errors.AsType[*broker.XAError](err); !ok || refusal.Code != invalid {
		t.Errorf("Begin returned %v, want XAER_INVAL", err)
	}
	p.must(p.Begin(openwire.XATransactionID{FormatID: 1, GlobalID: "amqd bridge NC/west", BranchQualifier: "1"}))
	p.must(p.Begin(openwire.XATransactionID{FormatID: -1, GlobalID: "other", BranchQualifier: "1"}))
}
