package chaos_test

import (
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
)

// step is a moment in a volume's life, just after which the manager may be killed.
type step struct {
	// name is what such a kill is counted as.
	name string
	// cause makes a volume come to the step, and count grows with each that has.
	cause func()
	count func() int
}

func (w *world) volumeSteps() []step {
	addVolume := func() { w.addRivals(w.nextCloud()) }
	onClouds := func(measure func(volume) int) func() int {
		return func() int {
			sum := 0
			for _, v := range w.clouds.volumes() {
				sum += measure(v)
			}
			return sum
		}
	}
	loadOf := func(count *atomic.Int64) func() int {
		return func() int { return int(count.Load()) }
	}
	return []step{
		{"kill at a created volume", addVolume, onClouds(func(volume) int { return 1 })},
		{"kill at a bound volume", addVolume, loadOf(&w.volumeWrites.bound)},
		{"kill at a deleted volume", w.removeOldestJobs, onClouds(volume.deletions)},
		{"kill at a reserved volume", addVolume, loadOf(&w.volumeWrites.reserved)},
		{"kill at an attached volume", addVolume, onClouds(func(v volume) int { return len(v.Uses) })},
		{"kill at a recorded volume", addVolume, loadOf(&w.volumeWrites.recorded)},
	}
}

// removeOldestJobs spares the StatefulSets, which are the likeliest to have a machine when a fault needs one.
func (w *world) removeOldestJobs() {
	for _, g := range w.liveGroups() {
		if g.kind != stateful && !g.retained {
			w.removeGroup(g)
			return
		}
	}
}

// awaitVolumeStep returns just as a volume has come to a step, or gives up. A step that was missed has its next turn sooner.
func (w *world) awaitVolumeStep() {
	turns := func(s step) int { return 3*w.done[s.name] + w.done["missed "+s.name] }
	next := slices.MinFunc(w.volumeSteps(), func(a, b step) int { return turns(a) - turns(b) })
	before := next.count()
	next.cause()

	deadline := time.Now().Add(6 * time.Second)
	for time.Now().Before(deadline) {
		if next.count() > before {
			w.done[next.name]++
			return
		}
		w.pause(time.Millisecond)
	}
	w.done["missed "+next.name]++
}

// volumeWrites counts the manager's writes of PersistentVolumes, by the step that each stands for.
type volumeWrites struct {
	reserved atomic.Int64
	recorded atomic.Int64
	bound    atomic.Int64
}

// countIn returns a way to the API server that counts each such write once it is made, and before the manager has the reply.
func (v *volumeWrites) countIn(next http.RoundTripper) http.RoundTripper {
	return roundTripper(func(r *http.Request) (*http.Response, error) {
		if r.Body == nil || !strings.HasPrefix(r.URL.Path, "/api/v1/persistentvolumes") {
			return next.RoundTrip(r)
		}
		body, err := peek(r)
		if err != nil {
			return nil, err
		}
		response, err := next.RoundTrip(r)
		if err == nil && response.StatusCode < http.StatusMultipleChoices {
			v.count(r.Method, string(body))
		}
		return response, err
	})
}

func (v *volumeWrites) count(method, body string) {
	switch {
	case method == http.MethodPost:
		v.reserved.Add(1)
	case strings.Contains(body, v1alpha1.VolumeIDAnnotation):
		v.recorded.Add(1)
	case strings.Contains(body, "claimRef"):
		v.bound.Add(1)
	}
}
