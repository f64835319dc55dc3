package service

import (
	"testing"
	"testing/synctest"
	"time"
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
