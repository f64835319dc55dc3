package broker

import (
	"slices"
	"strings"

	"github.com/amqd/amqd/internal/wildcard"
	"github.com/amqd/amqd/openwire"
)

// VirtualSources returns the virtual topics and composites that feed name, or any part of it.
func (b *Broker) VirtualSources(name openwire.Destination) (sources []openwire.Destination) {
	add := func(d openwire.Destination) {
		if !slices.Contains(sources, d) {
			sources = append(sources, d)
		}
	}
	for _, fed := range name.Members() {
		for _, v := range b.routes.virtualTopics {
			if topic, ok := v.source(fed); ok {
				add(topic)
			}
		}
		feeds := func(d openwire.Destination) bool { return d.Kind == fed.Kind && wildcard.Overlaps(fed.Name, d.Name) }
		for _, c := range b.routes.composites {
			if slices.ContainsFunc(c.Targets, func(t CompositeTarget) bool { return slices.ContainsFunc(t.Destination.Members(), feeds) }) {
				add(c.Source)
			}
		}
	}
	return sources
}

// source returns the topic that a queue's name subscribes to.
func (v VirtualTopic) source(queue openwire.Destination) (openwire.Destination, bool) {
	segments := strings.SplitN(queue.Name, ".", strings.Count(v.Prefix, ".")+1)
	topic, ok := strings.CutSuffix(segments[len(segments)-1], v.Postfix)
	return openwire.Topic(topic), ok && queue.Kind == openwire.KindQueue &&
		wildcard.Covers(v.Pattern, topic) && wildcard.Covers(v.Prefix+topic+v.Postfix, queue.Name)
}
