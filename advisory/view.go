package advisory

import (
	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/openwire"
)

// viewOf returns what keeps an advisory's subject from those who may not read it, or nil if all may.
func viewOf(subject openwire.DataStructure) broker.View {
	switch subject := subject.(type) {
	case *openwire.Message:
		return messageView{subject.Destination}
	case *openwire.ConsumerInfo:
		if subject.Selector != "" {
			return selectorView{subject}
		}
	}
	return nil
}

// A messageView shows an advisory that carries a message only to those who could have consumed it.
type messageView struct{ source openwire.Destination }

func (v messageView) Show(to *broker.Connection, advisory *openwire.Message) *openwire.Message {
	if to == nil || !to.MayRead(v.source) {
		return nil
	}
	return advisory
}

// A selectorView tells those who may not see a consumer's selector that it has none.
type selectorView struct{ info *openwire.ConsumerInfo }

func (v selectorView) Show(to *broker.Connection, advisory *openwire.Message) *openwire.Message {
	if to != nil && to.MaySeeSelectors(v.info.Destination) {
		return advisory
	}
	m, info := *advisory, *v.info
	info.Selector = ""
	m.DataStructure = &info
	return &m
}
