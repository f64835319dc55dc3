package explain

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/amqd/amqd/internal/trouble"
)

func TestHistory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := trouble.NewRecord()
		happen := func(times int, kind trouble.Kind, client, reason string, then time.Duration) {
			for range times {
				r.Add(trouble.Event{Kind: kind, Reason: reason, Client: trouble.Client{ID: client}}, func() string { return "" })
			}
			time.Sleep(then)
		}
		happen(1, trouble.SlowConsumer, "forgotten", "rate", 24*time.Hour)
		happen(1, trouble.SlowConsumer, "billing-7", "rate", 0)
		happen(2, trouble.Full, "shop", "memory", 3*time.Hour)
		happen(1, trouble.SlowConsumer, "billing-7", "rate", 20*time.Minute)
		happen(1, trouble.SlowConsumer, "billing-7", "ack", 20*time.Minute)
		happen(1, trouble.SlowConsumer, "billing-7", "ack", time.Minute)
		happen(1200, trouble.Expired, "shop", "", time.Minute)
		happen(1, trouble.DeadLettered, "billing-2", "rejected", 3*time.Minute)
		want := []string{
			"billing-7 has been slow three times in the last hour, most recently 5 minutes ago.",
			"billing-2 has rejected 1 message in the last hour, most recently 3 minutes ago.",
			"1,200 messages of shop expired in the last hour, most recently 4 minutes ago.",
			"shop has run out of memory space twice in the last day, most recently 3 hours ago.",
		}
		if got := Of(Facts{Trouble: r.Entries()}, false).History; !slices.Equal(got, want) {
			t.Errorf("got %q", got)
		}
	})
}
