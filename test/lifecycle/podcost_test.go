package lifecycle_test

import (
	"cmp"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/catalog"
	"github.com/nebula-gitops/nebula/internal/kube"
	"github.com/nebula-gitops/nebula/test/internal/check"
	"github.com/nebula-gitops/nebula/test/internal/stack"
)

func TestAPodShowsItsPriceAndTheCostOfAllItsAttempts(t *testing.T) {
	w := newWorld(t, dear)
	pod := w.running("train", policy(corev1.RestartPolicyOnFailure))
	check.Equal(w.T, "its price and cost", []string{pod.Annotations[v1alpha1.PriceAnnotation], pod.Annotations[v1alpha1.CostAnnotation]}, []string{"900", ""})
	runsAgain := func(restarts int32) {
		w.Await(pod, "to run again", func() bool { return check.Restarts(pod) == restarts && stack.Holds(pod, corev1.PodReady) })
	}

	w.alpha.edit(0, exits(1))
	runsAgain(1)
	t.Log("someone deletes the claim that carries the sum so far")
	w.Delete(w.claimOf(1))
	runsAgain(2)
	w.restart()
	w.alpha.edit(2, exits(0))
	w.Ended(pod, corev1.PodSucceeded)

	var billed catalog.Money
	for _, m := range w.alpha.all() {
		billed += w.bill(w.alpha, m)
	}
	check.Equal(w.T, "its cost", pod.Annotations[v1alpha1.CostAnnotation], billed.String())
}

func TestThePriceAndTheCostTakeNoWriteOfTheirOwn(t *testing.T) {
	w := newWorld(t)
	cluster, err := kube.NewClient(w.Config)
	w.OK(err)
	fromTheCache := &client.ListOptions{Namespace: w.Namespace, Raw: &metav1.ListOptions{ResourceVersion: "0"}}
	changes, err := cluster.Watch(w.Ctx(), &corev1.PodList{}, fromTheCache)
	w.OK(err)
	defer changes.Stop()

	pod := w.running("train")
	w.alpha.edit(0, exits(0))
	w.Ended(pod, corev1.PodSucceeded)

	// Each is the first version of the Pod of which its name is true.
	first := map[string]string{}
	for change := range changes.ResultChan() {
		seen := change.Object.(*corev1.Pod)
		for what, holds := range map[string]bool{
			"ungated": len(seen.Spec.SchedulingGates) == 0,
			"priced":  seen.Annotations[v1alpha1.PriceAnnotation] == "4",
			"ended":   seen.Status.Phase == corev1.PodSucceeded,
			"costed":  seen.Annotations[v1alpha1.CostAnnotation] != "",
		} {
			if holds {
				first[what] = cmp.Or(first[what], seen.ResourceVersion)
			}
		}
		if first["ended"] != "" {
			break
		}
	}
	check.Equal(w.T, "the writes with the price and the cost", []string{first["priced"], first["costed"]}, []string{first["ungated"], first["ended"]})
}
