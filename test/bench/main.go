// Bench measures what Nebula adds to a real control plane, with the fake provider.
// It prints each figure beside its target, and fails only if it cannot measure.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/nebula-gitops/nebula/test/internal/rig"
	"github.com/nebula-gitops/nebula/test/internal/stack"
)

// options are the command's flags.
type options struct {
	podCounts []int
	// only selects the scenarios to run, by name.
	only     *regexp.Regexp
	profiler profiler
}

// scenario is one part of the bench. Each starts its own clusters and prints its own figures.
type scenario struct {
	name    string
	measure func(context.Context) error
}

// figure is one measurement, which meets its target if it is not above it.
type figure struct {
	name   string
	value  float64
	unit   string
	target float64
	note   string
}

func main() {
	rig.Manager{}.Main()
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "bench failed:", err)
		os.Exit(1)
	}
}

func run() error {
	opts, err := parseFlags()
	if err != nil {
		return err
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()

	for _, s := range scenarios(opts) {
		if !opts.only.MatchString(s.name) {
			continue
		}
		if err := s.measure(ctx); err != nil {
			return fmt.Errorf("%s: %w", s.name, err)
		}
	}
	return nil
}

func parseFlags() (options, error) {
	pods := flag.String("pods", "1000", "the Pod counts")
	only := flag.String("only", ".*", "a pattern for the whole names of the parts to run: burst, rest, files, ledger, sweep, latency, bystanders, budgets, bill, restore, sync, links")
	profiles := flag.String("profiles", "", "a folder to write the manager's CPU and heap profiles to")
	flag.Parse()

	var podCounts []int
	for text := range strings.FieldsSeq(strings.ReplaceAll(*pods, ",", " ")) {
		count, err := strconv.Atoi(text)
		if err != nil || count < 1 {
			return options{}, fmt.Errorf("%q is not a number of Pods", text)
		}
		podCounts = append(podCounts, count)
	}

	pattern, err := regexp.Compile("^(" + *only + ")$")
	if err != nil || len(podCounts) == 0 {
		return options{}, fmt.Errorf("-pods needs a count, and -only a pattern: %w", err)
	}
	return options{podCounts: podCounts, only: pattern, profiler: profiler{dir: *profiles}}, nil
}

// scenarios runs the first five for each Pod count, and the next two by the largest count. The others have one size.
func scenarios(opts options) []scenario {
	largest := slices.Max(opts.podCounts)
	atEachSize := func(measure func(context.Context, size, *stopwatch) error) func(context.Context) error {
		return func(ctx context.Context) error { return measureGrowth(ctx, opts.podCounts, measure) }
	}
	return []scenario{
		{"burst", func(ctx context.Context) error { return measureBursts(ctx, opts.profiler, opts.podCounts) }},
		{"rest", atEachSize(func(ctx context.Context, s size, watch *stopwatch) error {
			return measureAtRest(ctx, opts.profiler, s, watch)
		})},
		{"files", atEachSize(timeFileCommands)},
		{"ledger", atEachSize(timeLedgerCommands)},
		{"sweep", atEachSize(timeSweep)},
		{"latency", func(ctx context.Context) error { return measureLatency(ctx, opts.profiler, max(largest/2, 1)) }},
		{"bystanders", func(ctx context.Context) error { return measureBystanders(ctx, 2*largest) }},
		{"budgets", measureBudgets},
		{"bill", measureBill},
		{"restore", measureRestores},
		{"sync", measureSync},
		{"links", measureLinks},
	}
}

func show(f figure) { stack.ShowFigure(f.name, f.value, f.unit, f.target, f.note) }
