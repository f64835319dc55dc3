package e2e

import (
	"errors"
	"testing"
	"time"

	"github.com/amqd/amqd"
	"github.com/amqd/amqd/loadtest"
)

func TestMQTTWorkloadFindsNoFault(t *testing.T) {
	t.Parallel()
	node := embed(t, amqd.Config{Memory: true, Listen: amqd.Listen{MQTT: "127.0.0.1:0"}})
	node.eventually(func() error { // a busy machine may complete nothing in so short a time
		report, err := loadtest.Run(t.Context(), loadtest.Options{
			Workload: "mqtt", Brokers: []string{node.Addr("mqtt").String()}, Consumers: 2, Duration: 200 * time.Millisecond,
		})
		if err != nil || report.Faults != (loadtest.Faults{}) {
			t.Fatalf("got %v, %v", report, err)
		}
		if report.Operations == 0 {
			return errors.New("no message was delivered")
		}
		return nil
	})
}
