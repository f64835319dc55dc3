package service

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/internal/trouble"
	"github.com/amqd/amqd/openwire"
)

func TestFeedKeepsTroubleAndOnlyWatchedRoutine(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var f Feed
		record := trouble.NewRecord()
		f.Follow(record)
		expire := func() { record.Add(trouble.Event{Kind: trouble.Expired}, func() string { return "" }) }
		created := broker.DestinationEvent{Info: &openwire.DestinationInfo{Destination: openwire.Queue("q")}}
		f.Observe(nil, created)
		expire()
		if got := f.Since(0); len(got) != 1 || !got[0].Trouble {
			t.Fatalf("got %+v", got)
		}
		for range feedLength + 10 {
			f.Observe(nil, created)
		}
		all := f.Since(0)
		if len(all) != feedLength+1 || all[0].Kind != trouble.Expired || all[1].Number != 12 {
			t.Fatalf("got %d events from %+v", len(all), all[:2])
		}
		time.Sleep(feedLinger + time.Second)
		f.Observe(nil, created)
		expire()
		if got := f.Since(all[feedLength].Number); len(got) != 1 || got[0].Count != 2 {
			t.Errorf("unwatched, it recorded %+v", got)
		}
	})
}
