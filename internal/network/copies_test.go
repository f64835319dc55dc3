package network_test

import (
	"testing"
	"time"

	"github.com/amqd/amqd/openwire"
)

const keepingComposite = "composites: [{queue: inbox, keep_original: true, forward_to: [{queue: archive}]}]"

var compositeSource, compositeTarget = openwire.Queue("inbox"), openwire.Queue("archive")

func TestThePeersCopyStaysAwayFromTheBrokerThatMadeTheFirst(t *testing.T) {
	check := func(a, b *node, source, target openwire.Destination) {
		copies, originals := a.user().consume(target), b.user().consume(source)
		a.user().send(source, "m1")
		pass(time.Minute)
		originals.want("m1")
		copies.want("m1")
		b.wantDepth(target, 1)
	}
	inEachForm(t, nil, []string{keepingComposite}, func(_ *world, a, b *node) {
		check(a, b, compositeSource, compositeTarget)
	})
	inEachForm(t, nil, nil, func(_ *world, a, b *node) {
		check(a, b, openwire.Topic("VirtualTopic.news"), openwire.Queue("Consumer.x.VirtualTopic.news"))
	})
}

func TestAMessageThatComesBackIsNotCopiedAgain(t *testing.T) {
	inEachForm(t, nil, []string{keepingComposite}, func(_ *world, a, b *node) {
		a.user().send(compositeSource, "m1")
		for range 2 {
			for _, n := range []*node{b, a} {
				in := n.user().stall(compositeSource)
				pass(time.Second)
				n.wantDepth(compositeSource, 1)
				in.close()
			}
		}
		a.wantDepth(compositeTarget, 1)
		b.wantDepth(compositeTarget, 1)
	})
}

func TestTheFirstCopyFollowsItsConsumerBack(t *testing.T) {
	inEachForm(t, nil, []string{keepingComposite}, func(_ *world, a, b *node) {
		in := b.user().stall(compositeTarget)
		a.user().send(compositeSource, "m1")
		b.wantDepth(compositeTarget, 1)
		in.close()
		a.user().stall(compositeTarget)
		pass(time.Second)
		a.wantDepth(compositeTarget, 1)
	})
}

func TestThePeersCopyGoesBackIfItIsTheOnlyOne(t *testing.T) {
	inWorld(t, func(w *world) {
		b := w.start("b", keepingComposite)
		a := w.start("a", bridgeTo("b", duplex))
		copies := a.user().consume(compositeTarget)
		b.user().consume(compositeSource)
		a.user().send(compositeSource, "m1")
		pass(time.Second)
		copies.want("m1")
	})
}
