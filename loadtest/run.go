package loadtest

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/amqd/amqd/internal/mqttclient"
	"github.com/amqd/amqd/internal/stompclient"
	"github.com/amqd/amqd/internal/uri"
	"github.com/amqd/amqd/openwire"
	"github.com/amqd/amqd/openwire/client"
)

// Run plays one workload. What the broker gets wrong is counted in the report's Faults; an error
// means that the run could not be finished. Cancelling ctx ends it at once.
func Run(ctx context.Context, o Options) (Report, error) {
	r, err := newRun(ctx, o)
	if err != nil {
		return Report{}, err
	}
	defer r.close()
	r.report(Progress{Phase: Preparing})
	if err := r.waitWhileMoving(Preparing, func() error { return r.workload.start(r) }); err != nil {
		return Report{}, err
	}
	return r.measureAndDrain()
}

func (r *run) measureAndDrain() (Report, error) {
	report := r.measure()
	r.report(Progress{Phase: Draining})
	if err := r.waitWhileMoving(Draining, r.finish); err != nil {
		return Report{}, err
	}
	if r.flow != nil {
		r.flow.awaitDeliveries()
	}
	if err := r.waitWhileMoving(Draining, r.flush); err != nil {
		return Report{}, err
	}
	if r.flow != nil {
		r.faults.lost.Store(r.flow.window.outstanding())
	}
	report.Latency = r.meters.latency()
	report.Overdue = r.overdue.Load()
	report.Faults = r.faults.total()
	return report, nil
}

// A run is one workload under way. One goroutine at a time prepares and steers it; workers and
// receivers touch only their meters and the atomic fields.
type run struct {
	Options
	workload    workload
	destination openwire.Destination

	ctx   context.Context
	fail  context.CancelCauseFunc // the first cause is the run's error
	epoch time.Time

	connections      []*client.Conn
	stompConnections []*stompclient.Conn
	mqttConnections  []*mqttclient.Conn
	workers          []worker
	flow             *flow // nil unless the workload moves messages
	stop             chan struct{}
	working          sync.WaitGroup

	meters   *meters
	prepared atomic.Int64 // connections, consumers and stored messages so far
	overdue  atomic.Int64
	faults   faultCounts
}

// A worker repeats one operation on one connection.
type worker struct {
	// acquire, if set, waits until the operation may begin, or reports that the run is over.
	acquire func() bool
	// operate is given the time from which its latency counts.
	operate func(from time.Duration) error
	meter   *meter
}

type faultCounts struct {
	lost, duplicated, reordered, foreign, missed atomic.Int64
}

func (f *faultCounts) total() Faults {
	return Faults{f.lost.Load(), f.duplicated.Load(), f.reordered.Load(), f.foreign.Load(), f.missed.Load()}
}

func newRun(ctx context.Context, o Options) (*run, error) {
	o, w, err := o.resolve()
	if err != nil {
		return nil, err
	}
	r := &run{Options: o, workload: w, epoch: time.Now(), stop: make(chan struct{}), meters: newMeters()}
	r.ctx, r.fail = context.WithCancelCause(ctx)
	r.destination = openwire.Destination{Kind: w.kind(), Name: cmp.Or(o.Destination, "loadtest."+w.name+"."+rand.Text()[:8])}
	return r, nil
}

func (r *run) now() time.Duration { return time.Since(r.epoch) }

func (r *run) measure() Report {
	for i, w := range r.workers {
		var pace *pacer
		if r.Rate > 0 {
			pace = newPacer(r.epoch, r.Rate, i, len(r.workers))
		}
		r.working.Go(func() { r.work(w, pace) })
	}
	if r.WarmUp > 0 {
		r.runPhase(WarmingUp, r.WarmUp)
	}
	elapsed, operations := r.runPhase(Measuring, r.Duration)
	shown := r.Options
	shown.Brokers = nil
	for _, address := range r.Brokers {
		shown.Brokers = append(shown.Brokers, uri.Redact(address))
	}
	return Report{Options: shown, Elapsed: elapsed, Operations: operations, Rate: float64(operations) / elapsed.Seconds()}
}

// runPhase lets the workers run for length, and returns the time that passed and what they did in it.
func (r *run) runPhase(phase Phase, length time.Duration) (time.Duration, int64) {
	r.report(Progress{Phase: phase})
	r.meters.forgetLatencies()
	began, before := time.Now(), r.meters.operations()
	for next := time.Second; next < length; next += time.Second {
		if slept := sleep(next-time.Since(began), r.ctx.Done()); !slept {
			break
		}
		r.report(Progress{phase, time.Since(began), r.meters.operations() - before})
	}
	sleep(length-time.Since(began), r.ctx.Done())
	return time.Since(began), r.meters.operations() - before
}

func (r *run) report(p Progress) {
	if r.Progress != nil && r.ctx.Err() == nil {
		r.Progress(p)
	}
}

func (r *run) work(w worker, pace *pacer) {
	for r.running() {
		var from time.Duration
		if pace != nil {
			var ok bool
			from, ok = pace.wait(r.stop)
			if !ok {
				break
			}
		}
		if w.acquire != nil && !w.acquire() {
			break
		}
		if pace != nil {
			pace.begun++
		} else {
			from = r.now()
		}
		if err := w.operate(from); err != nil {
			r.fail(err)
			return
		}
		if pace == nil && r.Pause > 0 {
			sleep(r.Pause, r.stop)
		}
	}
	if pace != nil {
		r.overdue.Add(pace.recordOverdue(w.meter))
	}
}

func (r *run) running() bool {
	select {
	case <-r.stop:
		return false
	default:
		return true
	}
}

// finish lets each worker end the operation that it has begun.
func (r *run) finish() error {
	close(r.stop)
	if r.flow != nil {
		r.flow.window.close()
	}
	r.working.Wait()
	return nil
}

// waitWhileMoving waits for job for as long as the broker keeps it moving. If not, it fails the run,
// which ends every wait for the broker.
func (r *run) waitWhileMoving(phase Phase, job func() error) error {
	count := func() int64 { return r.prepared.Load() + r.meters.operations() }
	began, before := time.Now(), count()
	done := make(chan error, 1)
	go func() { done <- job() }()

	ticker := time.NewTicker(min(time.Second, r.Timeout))
	defer ticker.Stop()
	for moved, last := began, before; ; {
		select {
		case err := <-done:
			return cmp.Or(context.Cause(r.ctx), err)
		case now := <-ticker.C:
			if latest := count(); latest != last {
				moved, last = now, latest
			} else if now.Sub(moved) >= r.Timeout {
				r.fail(fmt.Errorf("%s: the broker has not answered for %v", phase, r.Timeout))
			}
			r.report(Progress{phase, now.Sub(began), last - before})
		}
	}
}
