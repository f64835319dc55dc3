package api

func (c *call) brokerSamples() (any, error) { return c.BrokerSamples(), c.query.done() }

func (c *call) destinationSamples() (any, error) {
	name, err := c.destination()
	if err != nil {
		return nil, err
	}
	if err := c.query.done(); err != nil {
		return nil, err
	}
	return c.DestinationSamples(name)
}
