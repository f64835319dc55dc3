package explain

import (
	"context"
	"fmt"
	"time"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/openwire"
)

// jobsTimeout leaves most of an explanation's time to the queue's own messages.
const jobsTimeout = 500 * time.Millisecond

// Delayed is the messages that the scheduler holds for a queue, and that are not in its depth.
type Delayed struct {
	Redeliveries, Scheduled int64
	NextRedelivery          time.Time
	JobsExamined            int64
	JobsCutShort            bool // time ran out before the last job
}

func gatherDelayed(ctx context.Context, op broker.Operator, queue openwire.Destination) (d Delayed, err error) {
	ctx, cancel := context.WithTimeout(ctx, jobsTimeout)
	defer cancel()
	name := queue.String()
	err = op.Jobs(ctx, 0, func(job broker.JobView) bool {
		d.JobsExamined++
		switch {
		case job.Destination != name:
		case job.Redelivery:
			d.Redeliveries++
			if d.NextRedelivery.IsZero() || job.Due.Before(d.NextRedelivery) {
				d.NextRedelivery = job.Due
			}
		default:
			d.Scheduled++
		}
		return true
	})
	if err != nil && ctx.Err() != nil {
		d.JobsCutShort = d.JobsExamined < op.JobCount()
		return d, nil
	}
	return d, err
}

func (q *inquiry) redeliveryDelay() *Finding {
	if q.Redeliveries == 0 {
		return nil
	}
	return &Finding{
		Cause:   RedeliveryDelay,
		Text:    fmt.Sprintf("The broker holds %s that consumers rejected, and that will return after a redelivery delay.", count(q.Redeliveries, "message")),
		Details: []string{"The next is due in " + span(q.NextRedelivery.Sub(q.now))},
		Remedy:  "The consumers' logs say why they failed. The delay is the queue's redelivery setting. To list the messages, run: amqd jobs --destination=" + shellWord(q.Queue),
	}
}

// delayedSummary is what the summary adds about them, if anything.
func (q *inquiry) delayedSummary() (text string) {
	if q.Redeliveries > 0 {
		text += fmt.Sprintf(" That leaves out %s waiting for redelivery.", count(q.Redeliveries, "message"))
	}
	if q.Scheduled > 0 {
		text += fmt.Sprintf(" The scheduler holds %s for later.", count(q.Scheduled, "message"))
	}
	if q.JobsCutShort {
		text += fmt.Sprintf(" There was time to look at only %s of the broker's scheduled messages, so others may be for this queue.", number(q.JobsExamined))
	}
	return text
}
