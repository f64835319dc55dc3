package main

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/amqd/amqd/loadtest"
)

const (
	soakSamples = 10
	// levelGrowth is how much the end of a soak may cost over its start: what noise can explain.
	levelGrowth = 1.25
)

type soakChurnCommand struct {
	Duration time.Duration `default:"10m" help:"The measured time, reported in tenths."`
	Bridged  bool          `help:"Use two brokers with a duplex bridge."`
}

func (sc *soakChurnCommand) Validate() error {
	if sc.Duration < soakSamples*time.Second {
		return fmt.Errorf("a duration of %v is too short to judge; give %d s or more", sc.Duration, soakSamples)
	}
	return nil
}

func (sc *soakChurnCommand) Run(ctx context.Context, r *rig) error {
	c, err := r.start(ctx, amqd, layout{bridged: sc.Bridged})
	if err != nil {
		return err
	}
	defer c.stop()
	s := &churnSoak{meter: usageMeter{cluster: c}, interval: sc.Duration / soakSamples}
	report, err := loadtest.Run(ctx, loadtest.Options{
		Workload: "amq-4853", Brokers: c.addresses(), Progress: s.observe,
		WarmUp:   min(s.interval, 10*time.Second),
		Duration: sc.Duration + 1500*time.Millisecond, // so that a progress report falls after the last tenth
	})
	err = cmp.Or(s.meter.err, err)
	if err != nil {
		return err
	}
	fmt.Print(report)
	if report.Faults != (loadtest.Faults{}) {
		return fmt.Errorf("faults: %v", report.Faults)
	}
	if err := checkGrowth(s.samples); err != nil {
		return err
	}
	fmt.Println("CPU and memory stayed level.")
	return nil
}

type churnSoak struct {
	meter    usageMeter
	interval time.Duration
	last     loadtest.Progress
	samples  []figures
}

func (s *churnSoak) observe(p loadtest.Progress) {
	switch {
	case p.Phase != loadtest.Measuring:
	case p.Elapsed == 0:
		s.meter.begin()
	case p.Elapsed >= s.interval*time.Duration(len(s.samples)+1) && len(s.samples) < soakSamples:
		s.meter.end()
		browses := p.Operations - s.last.Operations
		took := p.Elapsed - s.last.Elapsed
		f := figures{rate: float64(browses) / took.Seconds(), cpu: s.meter.cpuEach(max(1, browses)), memory: s.meter.after.resident}
		fmt.Printf("%6v  %s  CPU %.1f%% of a core, %s a browse  resident %s\n", p.Elapsed.Round(time.Second),
			rate.format(f[rate]), 100*f[cpu]*f[rate], seconds(f[cpu]), size(f[memory]))
		s.samples = append(s.samples, f)
		s.last = p
		s.meter.before = s.meter.after
	}
}

// checkGrowth compares the last third of the samples with the first. Medians let one noisy sample pass.
func checkGrowth(samples []figures) error {
	third := len(samples) / 3
	if third == 0 {
		return fmt.Errorf("%d samples are too few to judge", len(samples))
	}
	first := &row{Runs: samples[:third]}
	last := &row{Runs: samples[len(samples)-third:]}
	for _, m := range []metric{cpu, memory, rate} {
		if before, after := first.median(m), last.median(m); after == 0 || m.advantage(before, after) > levelGrowth {
			return fmt.Errorf("%s did not stay level: %s at the start, %s at the end", m.label(), m.format(before), m.format(after))
		}
	}
	return nil
}
