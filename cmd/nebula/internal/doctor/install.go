package doctor

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/clusters"
)

func (d *Doctor) reachable(ctx context.Context) error {
	return d.Cluster.Get(ctx, client.ObjectKey{Name: metav1.NamespaceSystem}, &corev1.Namespace{})
}

func (d *Doctor) crds(ctx context.Context) error {
	// Reading embedded files cannot fail.
	names, _ := fs.Glob(v1alpha1.CRDs(), "crds/*.yaml")
	for _, name := range names {
		data, _ := fs.ReadFile(v1alpha1.CRDs(), name)
		objects, err := clusters.Objects(data)
		if err != nil {
			return err
		}
		live := objects[0].DeepCopy()
		if err := d.Cluster.Get(ctx, client.ObjectKeyFromObject(live), live); err != nil {
			return err
		}
		ours, _, _ := unstructured.NestedSlice(objects[0].Object, "spec", "versions")
		theirs, _, _ := unstructured.NestedSlice(live.Object, "spec", "versions")
		if !equality.Semantic.DeepEqual(ours, theirs) {
			return fmt.Errorf("%s is of another version of Nebula", live.GetName())
		}
	}
	return nil
}

// webhook tries a Pod that any Pod Security level admits, and a quota can count.
func (d *Doctor) webhook(ctx context.Context) error {
	little := corev1.ResourceRequirements{Limits: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("100m"), corev1.ResourceMemory: resource.MustParse("64Mi")}}
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: metav1.NamespaceDefault, GenerateName: "nebula-doctor-", Labels: map[string]string{v1alpha1.EnabledLabel: "true", v1alpha1.NodePoolLabel: "none"},
		},
		Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "none", Image: clusters.Image, Resources: little, SecurityContext: &corev1.SecurityContext{
			RunAsNonRoot: new(true), AllowPrivilegeEscalation: new(false), Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
			SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
		}}}},
	}
	if err := d.Cluster.Create(ctx, pod, client.DryRunAll); err != nil || len(pod.Spec.SchedulingGates) > 0 {
		return err
	}
	return errors.New("a Pod that opts in is not gated, so the MutatingWebhookConfiguration nebula is missing; `nebula install` adds it")
}

func (d *Doctor) manager(ctx context.Context) error {
	var lease coordinationv1.Lease
	if err := d.Cluster.Get(ctx, client.ObjectKey{Namespace: v1alpha1.Namespace, Name: v1alpha1.LeaseName}, &lease); client.IgnoreNotFound(err) != nil {
		return err
	}
	if ptr.Deref(lease.Spec.HolderIdentity, "") == "" || lease.Spec.RenewTime == nil || d.Clock.Since(lease.Spec.RenewTime.Time) > time.Minute {
		return errors.New("none is running")
	}
	return nil
}

func (d *Doctor) ledger(ctx context.Context) {
	const exec = "kubectl -n nebula-system exec deploy/nebula-manager -- nebula ledger "
	witness, err := accrual.ReadWitness(ctx, d.Cluster)
	if err == nil && witness.AccruedAt.IsZero() {
		err = errors.New("it has never been written")
	} else if age := d.Clock.Since(witness.AccruedAt); err == nil && age > 15*time.Minute {
		err = fmt.Errorf("it was last written %s ago", age.Round(time.Minute))
	}
	if d.note("the ledger", err, "kubectl -n nebula-system logs deploy/nebula-manager; its volume may be full") && witness.Gaps > 0 {
		d.note("the ledger's history", errors.New("the file was lost or restored, so pools with a budget hold"), "restore a backup if there is a newer one, and then: "+exec+"acknowledge")
	}
	if d.DataDir != "" {
		d.note("the ledger's file", d.verify(ctx), "`nebula ledger verify` lists the faults; restore a backup")
	}
}

func (d *Doctor) verify(ctx context.Context) error {
	ledger, err := accrual.Open(ctx, d.DataDir)
	if err != nil {
		return err
	}
	defer ledger.Close()
	return ledger.Read(ctx, func(v accrual.View) error {
		breaches, err := v.Verify()
		if len(breaches) > 0 {
			return errors.New(breaches[0])
		}
		return err
	})
}
