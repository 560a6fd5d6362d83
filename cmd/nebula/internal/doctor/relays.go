package doctor

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/clusters"
)

// relayPatience is how long a relay may take to start, or to link up, before that is a fault.
const relayPatience = 2 * time.Minute

func (d *Doctor) checkRelays(ctx context.Context) {
	const fix = "kubectl -n nebula-system describe pods -l app.kubernetes.io/name=nebula-relay; " +
		"real nodes need room for relays, and a way to the machines"

	var relays corev1.PodList
	fault := d.Cluster.List(ctx, &relays, client.InNamespace(v1alpha1.Namespace), client.HasLabels{v1alpha1.RelayClaimLabel})
	if fault == nil {
		fault = relaysFault(d.claims, relays.Items, d.Clock.Now())
	}
	if fault == nil {
		fault = d.relayAdmissionFault(ctx)
	}
	d.record("the relays", fault, fix)
}

// relaysFault expects a running relay for each claim that waits for one, and a ready relay for each workload that runs.
func relaysFault(claims []v1alpha1.NodeClaim, relays []corev1.Pod, now time.Time) error {
	byClaim := map[string][]corev1.Pod{}
	for _, relay := range relays {
		claim := relay.Labels[v1alpha1.RelayClaimLabel]
		byClaim[claim] = append(byClaim[claim], relay)
	}

	var pods []string
	for _, claim := range claims {
		own := byClaim[string(claim.UID)]
		status := claim.Status
		waits := status.State == v1alpha1.StatePending && now.Sub(claim.CreationTimestamp.Time) > relayPatience
		started := cmp.Or(status.Workload.StartedAt, status.StartedAt)
		serves := status.State == v1alpha1.StateRunning && status.Workload.State == v1alpha1.WorkloadStarted &&
			started != nil && now.Sub(started.Time) > relayPatience
		lacks := waits && !slices.ContainsFunc(own, isRunning) || serves && !slices.ContainsFunc(own, isPodReady)
		if claim.Spec.HasRelay() && lacks {
			pods = append(pods, podOf(&claim))
		}
	}
	return faultIfAny("these Pods have no relay that works", pods)
}

func isRunning(pod corev1.Pod) bool { return pod.Status.Phase == corev1.PodRunning }

func isPodReady(pod corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(condition corev1.PodCondition) bool {
		return condition.Type == corev1.PodReady && condition.Status == corev1.ConditionTrue
	})
}

// relayAdmissionFault creates a Pod like a relay in a dry run, which meets the cluster's quotas and policies.
func (d *Doctor) relayAdmissionFault(ctx context.Context) error {
	installed, _, err := clusters.Installed(ctx, d.Cluster)
	if err != nil {
		return err
	}
	pod := dryRunPod()
	pod.Namespace = v1alpha1.Namespace
	pod.Labels = nil
	pod.Spec.ServiceAccountName = v1alpha1.RelayName
	pod.Spec.Containers[0].Image = cmp.Or(installed.Image, clusters.Image)
	pod.Spec.SecurityContext = &corev1.PodSecurityContext{Sysctls: []corev1.Sysctl{{Name: v1alpha1.RelaySysctl, Value: "0"}}}
	if err := d.Cluster.Create(ctx, pod, client.DryRunAll); err != nil {
		return fmt.Errorf("the cluster would refuse one: %w", err)
	}
	return nil
}
