package service

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/openwire"
)

func TestMeterShowsTheRecentRateHoweverSeldomItIsRead(t *testing.T) {
	for _, every := range []time.Duration{time.Second, 20 * time.Second, 40 * time.Second} {
		synctest.Test(t, func(t *testing.T) {
			var m meter[string]
			began := time.Now()
			count := func() int64 { // 100 a second for 25 seconds, and then 1
				seconds := int64(time.Since(began) / time.Second)
				return seconds + 99*min(seconds, 25)
			}
			read := func() *float64 {
				return m.baseline(func() map[string]int64 { return map[string]int64{"a": count()} }).rate("a", count())
			}
			got := read()
			if got != nil {
				t.Errorf("the first reading is %v", *got)
			}
			for time.Since(began) < 40*time.Second {
				time.Sleep(every)
				got = read()
				if time.Since(began) <= 25*time.Second && *got != 100 {
					t.Errorf("read every %v, it shows %v at first", every, *got)
				}
			}
			if *got != 1 {
				t.Errorf("read every %v, it shows %v, want 1", every, *got)
			}
			time.Sleep(meterMemory + meterPeriod + time.Second)
			if got := read(); got != nil {
				t.Errorf("a stale sample gave %v", *got)
			}
		})
	}
}

func TestFeedKeepsTroubleAndOnlyWatchedRoutine(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var f Feed
		created := broker.DestinationEvent{Info: &openwire.DestinationInfo{Destination: openwire.Queue("q")}}
		f.Observe(nil, created)
		for range 1000 {
			for _, kind := range []broker.MessageEventKind{broker.DeadLettered, broker.Expired, broker.Dispatched} {
				f.Observe(nil, broker.MessageEvent{Kind: kind, Message: new(openwire.Message), Destination: openwire.Queue("q")})
			}
		}
		if got := f.Since(0); len(got) != 2 || got[0].Kind != "MessageDLQd" || got[1].Count != 1000 {
			t.Fatalf("got %+v", got)
		}
		for range feedLength + 10 {
			f.Observe(nil, created)
		}
		all := f.Since(0)
		if len(all) != feedLength || all[0].Number != 13 || all[feedLength-1].Number != feedLength+12 {
			t.Fatalf("got %d events from %+v", len(all), all[0])
		}
		time.Sleep(feedLinger + time.Second)
		f.Observe(nil, created)
		if got := f.Since(feedLength + 12); len(got) != 0 {
			t.Errorf("unwatched, it recorded %+v", got)
		}
	})
}
