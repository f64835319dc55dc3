package api

import (
	"path"
	"slices"
	"strings"
	"time"

	"github.com/amqd/amqd/internal/admin/service"
	"github.com/amqd/amqd/openwire"
)

// explainTimeout is how long an explanation looks at messages.
const explainTimeout = 2 * time.Second

func (c *call) aboutQueues() bool { return strings.HasPrefix(c.r.URL.Path, "/queues") }

// verb returns the last segment of the route.
func (c *call) verb() string { return path.Base(c.r.Pattern) }

// destination reads the name in the path.
func (c *call) destination() (openwire.Destination, error) {
	kind := openwire.KindTopic
	if c.aboutQueues() {
		kind = openwire.KindQueue
	}
	name, err := parseDestination(c.r.PathValue("name"), kind)
	if err == nil && name.IsQueue() != c.aboutQueues() {
		err = invalid("%s is no %s", name, strings.ToLower(kind.String()))
	}
	return name, err
}

func parseDestination(text string, fallback openwire.DestinationKind) (openwire.Destination, error) {
	name, err := openwire.ParseDestination(text, fallback)
	switch {
	case err != nil:
		return name, invalid("%w", err)
	case strings.Contains(text, "?"): // cutting it off would name another destination
		return name, invalid("destination name %.100q contains '?'", text)
	}
	return name, nil
}

// withDestination runs do on the destination in the path.
func (c *call) withDestination(do func(openwire.Destination) error) (any, error) {
	name, err := c.destination()
	if err != nil {
		return nil, err
	}
	return nil, do(name)
}

func (c *call) listDestinations() (any, error) {
	measure, deadLetters := c.query.flag("measure"), c.query.flag("dead_letters")
	return page(c.query, func() []service.Destination {
		all := c.Destinations(c.r.Context(), c.aboutQueues(), measure)
		return slices.DeleteFunc(all, func(d service.Destination) bool { return deadLetters && !d.DeadLetters })
	}, "name")
}

func (c *call) getDestination() (any, error) {
	name, err := c.destination()
	if err != nil {
		return nil, err
	}
	return c.Destination(name)
}

func (c *call) createDestination() (any, error) {
	return c.withDestination(func(name openwire.Destination) error { return c.Create(c.r.Context(), name) })
}

func (c *call) deleteDestination() (any, error) {
	return c.withDestination(func(name openwire.Destination) error { return c.Delete(c.r.Context(), name) })
}

// PauseOrder is the body of a pause or a resume. Empty, it means the queue of
// exactly that name if there is one, and otherwise takes the name as a pattern.
type PauseOrder struct {
	Literal bool `json:"literal,omitempty"` // the name is one queue's, even if it looks like a pattern
	Pattern bool `json:"pattern,omitempty"` // the name is a pattern, even if a queue has it
}

func (c *call) pause() (any, error) {
	var given PauseOrder
	if err := ReadJSON(c.r, &given); err != nil {
		return nil, err
	}
	if given.Literal && given.Pattern {
		return nil, invalid("give literal or pattern, and not both")
	}
	return c.withDestination(func(name openwire.Destination) error {
		setPaused := c.SetPaused
		if given.Literal || !given.Pattern && c.exists(name) {
			setPaused = c.SetQueuePaused
		}
		return setPaused(c.r.Context(), name, c.verb() == "pause")
	})
}

func (c *call) exists(name openwire.Destination) bool {
	_, err := c.Stat(name)
	return err == nil
}

func (c *call) explain() (any, error) {
	name, err := c.destination()
	if err != nil {
		return nil, err
	}
	return c.Explain(c.r.Context(), name, explainTimeout)
}
