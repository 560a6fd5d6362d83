package relay

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
)

func TestWhatAClaimsRelaysMean(t *testing.T) {
	relay := func(metadata, phase string, number int, more string) string {
		return fmt.Sprintf(`{metadata: {name: r%[3]d, %[1]s}, status: {phase: %[2]s, podIP: 10.0.0.%[3]d, podIPs: [{ip: 10.0.0.%[3]d}], %[4]s}}`, metadata, phase, number, more)
	}
	const (
		evicted = `deletionTimestamp: "2026-12-21T09:00:00Z"`
		linked  = `conditions: [{type: Ready, status: "True"}]`
	)
	for name, tc := range map[string]struct {
		relays  []string
		address string
		running bool
		// unready is a part of the reason, or empty for a view that is ready.
		unready string
	}{
		"none": {nil, "", false, "does not run"},
		"unschedulable": {[]string{`status: {conditions: [{type: PodScheduled, status: "False", message: Insufficient cpu}]}`},
			"", false, "it cannot be scheduled: Insufficient cpu"},
		"no image": {[]string{relay("", "Pending", 1, `containerStatuses: [{state: {waiting: {reason: ImagePullBackOff, message: not found}}}]`)},
			"10.0.0.1", false, "it cannot start: ImagePullBackOff: not found"},
		"crashing": {[]string{relay("", "Running", 1, `containerStatuses: [{state: {waiting: {reason: CrashLoopBackOff}}}]`)},
			"10.0.0.1", false, "it cannot start: CrashLoopBackOff"},
		"turned away by its node":          {[]string{relay("", "Failed", 1, linked+", message: low on memory")}, "", false, "it has ended: low on memory"},
		"with no link":                     {[]string{relay("", "Running", 1, "")}, "10.0.0.1", true, "`kubectl -n nebula-system logs r1` says why"},
		"linked":                           {[]string{relay("", "Running", 1, linked)}, "10.0.0.1", true, ""},
		"evicted, and still serving":       {[]string{relay(evicted, "Running", 1, linked)}, "10.0.0.1", false, ""},
		"evicted, and no longer serving":   {[]string{relay(evicted, "Running", 1, "")}, "", false, "does not run"},
		"evicted, beside a new one":        {[]string{relay("", "Running", 1, ""), relay(evicted, "Running", 2, linked)}, "10.0.0.2", true, ""},
		"evicted, beside a new one linked": {[]string{relay(evicted, "Running", 1, linked), relay("", "Running", 2, linked)}, "10.0.0.2", true, ""},
	} {
		t.Run(name, func(t *testing.T) {
			var relays []corev1.Pod
			for _, text := range tc.relays {
				relays = append(relays, parse[corev1.Pod](t, text))
			}
			view := NewView(relays...)
			address := ""
			for _, ip := range view.Addresses() {
				address += ip.IP
			}
			why := view.WhyUnready()
			if address != tc.address || view.Running() != tc.running || !strings.Contains(why, tc.unready) || view.Ready() != (tc.unready == "") {
				t.Errorf("got the address %q, running %t, and the fault %q", address, view.Running(), why)
			}
		})
	}
}

func TestARelayThatHangsWhileItStartsIsNamed(t *testing.T) {
	relay := parse[corev1.Pod](t, `{metadata: {name: r1, creationTimestamp: "2026-12-21T09:00:00Z"},
  status: {phase: Pending, containerStatuses: [{state: {waiting: {reason: ContainerCreating}}}]}}`)
	view := NewView(relay)
	if said := view.Obstacle() + view.Overdue(relay.CreationTimestamp.Add(10*time.Second)); said != "" {
		t.Errorf("a usual start got %q", said)
	}
	if said := view.Overdue(relay.CreationTimestamp.Add(2 * time.Minute)); !strings.Contains(said, "describe pod r1") {
		t.Errorf("a slow start got %q", said)
	}
}
