package api

import "context"

func (c *call) groupDeadLetters() (any, error) {
	if err := c.query.done(); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(c.r.Context(), browseTimeout)
	defer cancel()
	return c.DeadLetterGroups(ctx)
}
