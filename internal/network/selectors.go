package network

import (
	"sync"

	"github.com/amqd/amqd/openwire"
	"github.com/amqd/amqd/selector"
)

// selectors is the union of some subscribers' selectors. With none, it matches all.
type selectors struct {
	mu     sync.RWMutex // no other lock is taken under it
	byText map[string]*countedSelector
}

type countedSelector struct {
	*selector.Selector
	count int
}

func (s *selectors) add(text string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.byText == nil {
		s.byText = map[string]*countedSelector{}
	}
	if s.byText[text] == nil {
		parsed, _ := selector.Parse(text) // one that only the peer understands is left to the peer
		s.byText[text] = &countedSelector{Selector: parsed}
	}
	s.byText[text].count++
}

func (s *selectors) remove(text string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.byText[text].count--
	if s.byText[text].count == 0 {
		delete(s.byText, text)
	}
}

func (s *selectors) match(m *openwire.Message) bool {
	s.mu.RLock()
	defer s.mu.RUnlock()
	for _, each := range s.byText {
		if matches, _ := each.Match(m); matches {
			return true
		}
	}
	return len(s.byText) == 0
}
