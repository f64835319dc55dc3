package api

import "github.com/amqd/amqd/broker"

// ImportPath takes a broker.Import. Its body may be larger than others, as it
// must hold the largest message in base 64.
const ImportPath = "/import"

func (c *call) importPart() (any, error) {
	return c.Import(c.r.Context(), func(in *broker.Import) error { return ReadJSON(c.r, in) })
}
