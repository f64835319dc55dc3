package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
)

// A checklist prints figures as they are taken, and keeps them for a Markdown table.
type checklist struct {
	lines  [][]string
	missed int
}

// A part is one independent group of measurements.
type part func(context.Context, *rig, *checklist) error

func (l *checklist) note(what, figure string) { l.add(what, figure, "") }

func (l *checklist) check(what, figure, target string, ok bool) {
	outcome := met
	if !ok {
		outcome = "**" + missed + "**"
		l.missed++
	}
	l.add(what, figure, target+": "+outcome)
}

func (l *checklist) atMost(what string, value, limit float64, format func(float64) string) {
	l.check(what, format(value), "at most "+format(limit), value <= limit)
}

func (l *checklist) add(what, figure, target string) {
	fmt.Printf("%-66s %-32s %s\n", what, figure, target)
	l.lines = append(l.lines, []string{what, figure, target})
}

// runParts runs the named parts, even after one has failed, and saves their figures in file.
func (r *rig) runParts(ctx context.Context, names []string, parts map[string]part, file string) (err error) {
	l := &checklist{lines: [][]string{{"What", "Figure", "Target"}}}
	for _, name := range names {
		failure := parts[name](ctx, r, l)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if failure != nil {
			l.note(name, "failed: "+failure.Error())
			err = errors.Join(err, fmt.Errorf("%s: %w", name, failure))
		}
	}
	file = filepath.Join(r.Out, file)
	fmt.Printf("Targets missed: %d. The table is in %s.\n", l.missed, file)
	return errors.Join(err, os.WriteFile(file, []byte(table(l.lines)), 0o644))
}
