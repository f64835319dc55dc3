package api

import (
	"cmp"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/internal/admin/service"
	"github.com/amqd/amqd/openwire"
)

// ScheduledMessage is a job, and what it will send.
type ScheduledMessage struct {
	Job     broker.JobView  `json:"job"`
	Message service.Message `json:"message"`
}

func (c *call) listJobs() (any, error) {
	after := c.query.position("after")
	var only string
	if text := c.query.text("destination"); text != "" {
		name, err := parseDestination(text, openwire.KindQueue)
		c.query.fail(err)
		only = name.String()
	}
	result := CursorPage[broker.JobView]{Items: []broker.JobView{}, limit: c.query.limit()}
	if err := c.query.done(); err != nil {
		return nil, err
	}
	err := c.Jobs(c.r.Context(), after, func(job broker.JobView) bool {
		switch {
		case job.Destination != cmp.Or(only, job.Destination):
		case result.isFull():
			result.setNext()
			return false
		default:
			result.add(job, job.Position)
		}
		return true
	})
	return result, err
}

func (c *call) getJob() (any, error) {
	maxBody, withTypes := c.query.maxBody(), c.query.flag("types")
	if err := c.query.done(); err != nil {
		return nil, err
	}
	job, m, err := c.Job(c.r.Context(), c.r.PathValue("id"))
	if err != nil {
		return nil, err
	}
	described := service.Describe(m, maxBody)
	if withTypes {
		described.AddTypes(m)
	}
	return ScheduledMessage{job, described}, nil
}

func (c *call) deleteJob() (any, error) { return nil, c.DeleteJob(c.r.Context(), c.r.PathValue("id")) }
