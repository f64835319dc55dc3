package broker_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/broker/policy"
	"github.com/amqd/amqd/openwire"
)

func TestANameHasABoundedNumberOfSegments(t *testing.T) {
	withLoad(t, policy.Set{}, func(t *testing.T, l *load) {
		for name, refused := range map[string]bool{
			strings.Repeat("a.", 4095) + ">":   false,
			strings.Repeat("a.", 4096) + ">":   true,
			strings.Repeat("a.*,", 2048) + "b": true,
		} {
			id := openwire.ConsumerID{ConnectionID: l.id, SessionID: 1, Value: l.next()}
			_, subscribing := l.AddConsumer(&openwire.ConsumerInfo{ConsumerID: id, Destination: openwire.Topic(name)}, nil)
			creating := l.AddDestination(&openwire.DestinationInfo{Destination: openwire.Queue(strings.TrimSuffix(name, ">") + "z")})
			for _, err := range []error{subscribing, creating} {
				if refused != errors.Is(err, broker.ErrInvalidDestination) || !refused && err != nil {
					t.Errorf("%.20s, of %d bytes: %v", name, len(name), err)
				}
			}
		}
	})
}
