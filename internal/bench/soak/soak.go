// Package soak keeps a broker under mixed traffic, through restarts, and judges the outcome.
//
// A soak passes if every confirmed message arrives, no client meets an error while the broker is
// up, the broker ends empty, and what it takes from the machine stays level. The traffic is paced,
// so a soak says nothing of speed.
//
// [Stress] uses the same clients and accounts for short, unpaced mixes that press on the broker's
// limits. In both, the broker's process is the caller's concern.
package soak

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"
)

const (
	// Shortest is the least duration in which every part of a soak has its turn.
	Shortest = 2 * time.Minute
	// shortestJudged gives the broker's caches time to fill before they could pass for a leak.
	shortestJudged = 30 * time.Minute
	// brokerTimeout bounds every wait for the broker. It allows for a machine that is very busy.
	brokerTimeout = 2 * time.Minute
)

// A Process is a broker under test. It keeps its data from one start to the next.
type Process interface {
	Start(context.Context) error
	Kill() // does nothing to one that has ended
	Terminate() error
}

// A Broker is the process of a soak.
type Broker interface {
	Process
	DiskBytes() float64
}

// A soak has 60 steps, which in an hour are minutes. The broker is restarted after these, by
// SIGKILL (true) or SIGTERM.
var restarts = map[int]bool{2: true, 4: false, 6: true, 48: true, 51: false, 54: true, 57: false}

const (
	steps          = 60
	samplesPerStep = 12
)

// The windows that are compared, in steps: the middle and last thirds of the broker's longest
// life, whose first third is warm-up, and the short lives after it.
var middle, late, after = window{20, 34}, window{34, 48}, window{48, 60}

// Run soaks b, which must be set up with ports.Config, and writes its progress and report to out.
func Run(ctx context.Context, b Broker, ports Ports, duration time.Duration, out io.Writer) error {
	if err := b.Start(ctx); err != nil {
		return err
	}
	defer b.Kill()
	t := newTraffic(ctx, ports, out)
	defer t.stop()
	if err := t.start(ctx); err != nil {
		return fmt.Errorf("start the traffic: %w", err)
	}
	samples, err := sampleAndRestart(ctx, b, t, duration)
	if err != nil {
		return err
	}
	unfinished := t.finish(ctx)
	fmt.Fprintln(out)
	accountsErr := t.accounts.report(out)
	fmt.Fprintln(out)
	eventsErr := t.report(out, expected...)
	fmt.Fprintln(out)
	grown := checkGrowth(out, samples.within(middle), samples.within(late), samples.within(after))
	if duration < shortestJudged {
		fmt.Fprintf(out, "Growth is not judged in under %v, as the broker's caches are still filling.\n", shortestJudged)
		grown = nil
	}
	return errors.Join(unfinished, accountsErr, eventsErr, grown, b.Terminate())
}

// sampleAndRestart samples the broker and restarts it on schedule.
func sampleAndRestart(ctx context.Context, b Broker, t *traffic, duration time.Duration) (history, error) {
	var samples history
	began := time.Now()
	interval := duration / (steps * samplesPerStep)
	for step := 1; step <= steps; step++ {
		for range samplesPerStep {
			sleep(ctx, time.Until(began.Add(interval*time.Duration(len(samples)+1))))
			s, err := takeSample(ctx, t.api, b)
			if err != nil {
				return nil, fmt.Errorf("sample the broker: %w", err)
			}
			samples = append(samples, s)
		}
		sum := t.accounts.total()
		fmt.Fprintf(t.out, "%7v  %v; %d confirmed, %d on their way\n", time.Since(began).Round(time.Second),
			samples.within(window{step - 1, step}), sum.confirmed, sum.missing)
		if kill, ok := restarts[step]; ok {
			if err := t.restart(ctx, b, kill, time.Now()); err != nil {
				return nil, err
			}
		}
	}
	return samples, nil
}

// restart excuses the non-persistent messages that a stop at the given time would have put at risk, and all since.
func (t *traffic) restart(ctx context.Context, b Process, kill bool, stopped time.Time) error {
	t.outages.Add(1)
	defer t.outages.Add(1)
	if kill {
		b.Kill()
		t.countEvent("SIGKILLs")
	} else {
		if err := b.Terminate(); err != nil {
			return err
		}
		t.countEvent("clean restarts")
	}
	t.accounts.brokerStopped(stopped)
	return b.Start(ctx)
}

// sleep waits for d, or less if ctx ends.
func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}
