package network_test

import (
	"slices"
	"strconv"
	"testing"
)

// The direct link comes up while messages still wait on the longer route.
func TestAShorterRouteLosesNothingThatIsOnItsWay(t *testing.T) {
	for _, foreign := range []bool{false, true} {
		inWorld(t, func(w *world) {
			w.foreign = foreign
			a, _, c := mesh(w.start, append(slices.Clip(farReaching), "prefetch: 1"))
			in, ann := c.user().consume(prices), a.user()
			w.sever("a", "c")
			settle()
			w.mend()
			const count = 2000
			for i := range count {
				w.check(ann.Send(ctx, prices, text("m"+strconv.Itoa(i))))
			}
			redial()
			if got := len(in.take()); got != count {
				t.Fatalf("the subscriber got %d of %d messages", got, count)
			}
		})
	}
}
