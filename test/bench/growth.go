package main

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/nebula-gitops/nebula/test/internal/stack"
)

// allowedGrowth is how much dearer each unit of work may be at a larger size.
const allowedGrowth = 1.2

// size is how large an install is, in running Pods. All else that it has is in proportion.
type size int

func (s size) pods() int      { return int(s) }
func (s size) pastRuns() int  { return 100 * int(s) }
func (s size) billRows() int  { return 200 * int(s) }
func (s size) pools() int     { return max(int(s)/50, 1) }
func (s size) teams() int     { return max(int(s)/20, 1) }
func (s size) workloads() int { return max(int(s)/10, 1) }

// regions stops at what fits in a price file.
func (s size) regions() int { return min(38*int(s)/10, 38_000) }

// timing is how long one command or one pass took.
type timing struct {
	name    string
	seconds float64
}

// stopwatch collects the timings of one size.
type stopwatch struct {
	timings []timing
}

func (w *stopwatch) note(name string, seconds float64) {
	w.timings = append(w.timings, timing{name: name, seconds: seconds})
}

func (w *stopwatch) time(name string, work func() error) error {
	began := time.Now()
	if err := work(); err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	w.note(name, time.Since(began).Seconds())
	return nil
}

// timeCommands runs nebula with each line's arguments, one after the other.
func (w *stopwatch) timeCommands(ctx context.Context, programs *stack.Stack, lines ...string) error {
	for _, line := range lines {
		err := w.time(line, func() error {
			_, err := programs.Run(ctx, programs.Nebula(), strings.Fields(line)...)
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// measureGrowth takes the same timings at each size. None should grow by much more than the size does.
func measureGrowth(ctx context.Context, podCounts []int, measure func(context.Context, size, *stopwatch) error) error {
	watches := make([]stopwatch, len(podCounts))
	for i, count := range podCounts {
		if err := measure(ctx, size(count), &watches[i]); err != nil {
			return err
		}
	}

	last := len(podCounts) - 1
	for i, small := range watches[0].timings {
		large := watches[last].timings[i]
		show(figure{
			name:   small.name,
			value:  large.seconds / small.seconds,
			unit:   "times",
			target: allowedGrowth * float64(podCounts[last]) / float64(podCounts[0]),
			note:   fmt.Sprintf("%.2f s at the size of %d Pods, and %.2f s at %d", small.seconds, podCounts[0], large.seconds, podCounts[last]),
		})
	}
	return nil
}
