package uninstall

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/clusters"
	"github.com/nebula-gitops/nebula/internal/kube"
)

// stopManager returns once no manager runs, and none has launched anything since the providers were asked.
func (u *Uninstaller) stopManager(ctx context.Context) error {
	return u.await(ctx, func(ctx context.Context) error {
		state, err := u.readState(ctx)
		switch {
		case err != nil:
			return err
		case len(state.claims) > 0:
			return u.takeBack(ctx, state)
		case state.deployment != nil && !state.stoppedByUninstall():
			return u.scaleDown(ctx, state)
		case state.managerRuns && state.deployment == nil:
			return pendingf("the standalone manager to stop: end its process now")
		case state.managerRuns:
			return pendingf("the manager to stop")
		default:
			return nil
		}
	})
}

func (u *Uninstaller) scaleDown(ctx context.Context, state state) error {
	stopped := state.deployment.DeepCopy()
	stopped.Spec.Replicas = new(int32(0))
	// Any change of a Deployment's spec or annotations raises its generation by one.
	kube.Annotate(&stopped.ObjectMeta, confirmedAnnotation, strconv.FormatInt(stopped.Generation+1, 10))
	if err := u.Cluster.Patch(ctx, stopped, kube.GuardedPatch(state.deployment)); kube.IgnoreStale(err) != nil {
		return err
	}
	return pendingf("the manager to stop")
}

// takeBack starts the manager again, for a claim that it has made at the last moment.
func (u *Uninstaller) takeBack(ctx context.Context, state state) error {
	launched := errors.New("it has made a NodeClaim since the providers were asked, so nothing is removed")
	if state.deployment == nil || ptr.Deref(state.deployment.Spec.Replicas, 1) > 0 {
		return launched
	}
	start := client.RawPatch(types.MergePatchType, []byte(`{"spec":{"replicas":1}}`))
	return errors.Join(launched, u.Cluster.Patch(ctx, state.deployment, start))
}

// remove takes the namespace last, as that has the Deployment which shows how far the uninstall has come.
func (u *Uninstaller) remove(ctx context.Context) error {
	state, err := u.readState(ctx)
	if err != nil {
		return err
	}
	for _, volume := range state.volumes {
		if err := u.retain(ctx, &volume); err != nil {
			return fmt.Errorf("keep PersistentVolume %s: %w", volume.Name, err)
		}
	}
	for _, node := range state.nodes {
		if err := u.deleteNode(ctx, &node); err != nil {
			return fmt.Errorf("delete Node %s: %w", node.Name, err)
		}
	}
	if err := accrual.DeleteMarker(ctx, u.Cluster); err != nil {
		return err
	}
	request := &certificatesv1.CertificateSigningRequest{ObjectMeta: metav1.ObjectMeta{Name: v1alpha1.KubeletCSRName}}
	if err := u.Cluster.Delete(ctx, request); client.IgnoreNotFound(err) != nil {
		return err
	}
	if err := clusters.Remove(ctx, u.Cluster); err != nil {
		return err
	}
	// The webhook has gone first, so that no Pod which replaces one of these gets a gate that nobody lifts.
	if err := u.await(ctx, u.deletePods); err != nil {
		return err
	}
	return u.await(ctx, u.deleteNamespace)
}

// retain leaves a PersistentVolume that its owner can delete with no manager, and whose data no later install deletes.
func (u *Uninstaller) retain(ctx context.Context, volume *corev1.PersistentVolume) error {
	return u.change(ctx, volume, func() {
		volume.Spec.PersistentVolumeReclaimPolicy = corev1.PersistentVolumeReclaimRetain
		controllerutil.RemoveFinalizer(volume, v1alpha1.VolumeFinalizer)
	})
}

func (u *Uninstaller) deleteNode(ctx context.Context, node *corev1.Node) error {
	if err := u.change(ctx, node, func() { controllerutil.RemoveFinalizer(node, v1alpha1.NodeFinalizer) }); err != nil {
		return err
	}
	return client.IgnoreNotFound(u.Cluster.Delete(ctx, node))
}

// change reads an object afresh, edits it, and writes it back.
func (u *Uninstaller) change(ctx context.Context, object client.Object, edit func()) error {
	return client.IgnoreNotFound(retry.RetryOnConflict(retry.DefaultRetry, func() error {
		if err := u.Cluster.Get(ctx, client.ObjectKeyFromObject(object), object); err != nil {
			return err
		}
		before := object.DeepCopyObject().(client.Object)
		edit()
		return u.Cluster.Patch(ctx, object, kube.GuardedPatch(before))
	}))
}

// pods returns those that wait for Nebula, or have been placed by it. Neither kind can run anywhere else.
func (u *Uninstaller) pods(ctx context.Context) ([]corev1.Pod, error) {
	var list corev1.PodList
	if err := u.Cluster.List(ctx, &list, client.MatchingLabels{v1alpha1.EnabledLabel: "true"}); err != nil {
		return nil, err
	}
	return slices.DeleteFunc(list.Items, func(pod corev1.Pod) bool {
		gated := slices.Contains(pod.Spec.SchedulingGates, corev1.PodSchedulingGate{Name: v1alpha1.SchedulingGate})
		placed := pod.Spec.NodeSelector[v1alpha1.ProviderLabel] != ""
		return !gated && !placed
	}), nil
}

// deletePods allows no grace period, as there is no kubelet left to confirm a deletion.
func (u *Uninstaller) deletePods(ctx context.Context) error {
	pods, err := u.pods(ctx)
	if err != nil {
		return err
	}
	deleted := 0
	for _, pod := range pods {
		// Only a finalizer of another controller keeps such a Pod.
		if pod.DeletionTimestamp != nil && ptr.Deref(pod.DeletionGracePeriodSeconds, 0) == 0 {
			continue
		}
		err := u.Cluster.Delete(ctx, &pod, client.GracePeriodSeconds(0), client.Preconditions{UID: &pod.UID})
		if kube.IgnoreStale(err) != nil {
			return err
		}
		deleted++
	}
	if deleted > 0 {
		return pendingf("the Pods to go")
	}
	return nil
}

func (u *Uninstaller) deleteNamespace(ctx context.Context) error {
	var namespace corev1.Namespace
	err := u.Cluster.Get(ctx, client.ObjectKey{Name: v1alpha1.Namespace}, &namespace)
	if apierrors.IsNotFound(err) {
		return nil
	}
	if err == nil && namespace.DeletionTimestamp == nil {
		err = clusters.DeleteGuarded(ctx, u.Cluster, &namespace)
	}
	if err != nil {
		return err
	}
	return pendingf("the namespace %s to go", v1alpha1.Namespace)
}
