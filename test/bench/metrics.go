package main

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/client-go/rest"

	"github.com/nebula-gitops/nebula/test/internal/stack"
)

const (
	// managerProgram is the manager's name in the stack's CPU times.
	managerProgram = "nebula"
	// liveHeapProfile collects garbage before it is taken.
	liveHeapProfile = "heap?gc=1"
	// smallestListedShare keeps rare kinds of request out of the output.
	smallestListedShare = 0.03
)

// requestSeries matches the API server's request counters, apart from dry runs.
var requestSeries = regexp.MustCompile(`(?m)^apiserver_request_total\{` +
	`code="(?P<code>\d+)".*dry_run="".*,resource="(?P<resource>\w+)".*subresource="(?P<subresource>\w*)",` +
	`verb="(?P<verb>POST|PUT|PATCH|APPLY|DELETE|GET|LIST|WATCH)".* (?P<count>\S+)$`)

// requestCounts has the number of API requests of each kind, such as "PATCH pods/status 200".
type requestCounts map[string]float64

// countRequests returns all that the API server has served so far, including what it refused.
func (c *cluster) countRequests(ctx context.Context) (requestCounts, error) {
	page, err := c.apiServerPage(ctx, "/metrics")
	if err != nil {
		return nil, err
	}

	counts := requestCounts{}
	for _, match := range requestSeries.FindAllStringSubmatch(page, -1) {
		group := func(name string) string { return match[requestSeries.SubexpIndex(name)] }
		resource := strings.TrimSuffix(group("resource")+"/"+group("subresource"), "/")
		count, _ := strconv.ParseFloat(group("count"), 64)
		counts[group("verb")+" "+resource+" "+group("code")] += count
	}
	return counts, nil
}

// traffic is the API requests of some span of time, for each Pod or for each second.
type traffic struct {
	writes float64
	// breakdown has a line for each of the main kinds of request, including reads.
	breakdown string
}

// since returns the requests that were made after an earlier count, divided by a number of Pods or seconds.
func (counts requestCounts) since(earlier requestCounts, divisor float64) traffic {
	var result traffic
	for _, kind := range slices.Sorted(maps.Keys(counts)) {
		share := (counts[kind] - earlier[kind]) / divisor
		verb, _, _ := strings.Cut(kind, " ")
		if verb != "GET" && verb != "LIST" && verb != "WATCH" {
			result.writes += share
		}
		if share >= smallestListedShare {
			result.breakdown += fmt.Sprintf("\n    %5.2f %s", share, kind)
		}
	}
	return result
}

func (c *cluster) apiServerPage(ctx context.Context, path string) (string, error) {
	admin, err := rest.HTTPClientFor(c.Config)
	if err != nil {
		return "", err
	}
	return stack.Get(ctx, admin, c.Config.Host+path)
}

// managerMetric returns the sum of all the series of one of the manager's metrics.
func (c *cluster) managerMetric(ctx context.Context, name string) (float64, error) {
	page, err := c.manager.Page(ctx, "/metrics")
	return stack.Sum(page, name), err
}

func (c *cluster) awaitMetric(ctx context.Context, name string, want int) error {
	return stack.Until(ctx, fmt.Sprint(name, " to be ", want), func(ctx context.Context) error {
		value, err := c.managerMetric(ctx, name)
		if err == nil && int(value) != want {
			return fmt.Errorf("it is %.0f", value)
		}
		return err
	})
}

// managerCPU returns the CPU time that the manager has used since it started.
func (c *cluster) managerCPU() time.Duration {
	return c.CPU()[managerProgram]
}

func percentOfCore(used, window time.Duration) float64 {
	return 100 * used.Seconds() / window.Seconds()
}

// pageGetter fetches a path from the API server or from the manager.
type pageGetter func(ctx context.Context, path string) (string, error)

// profiler saves Go profiles to a folder. With no folder, it does nothing.
type profiler struct {
	dir string
}

// save fetches a profile, and writes it as name.pprof. For a CPU profile, it blocks while that is recorded.
func (p profiler) save(ctx context.Context, get pageGetter, name, profile string) error {
	if p.dir == "" {
		return nil
	}
	page, err := get(ctx, "/debug/pprof/"+profile)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(p.dir, 0o700); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(p.dir, name+".pprof"), []byte(page), 0o600)
}
