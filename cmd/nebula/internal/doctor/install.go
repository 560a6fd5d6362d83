package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/catalog"
	"github.com/nebula-gitops/nebula/clusters"
	"github.com/nebula-gitops/nebula/internal/kube"
)

func (d *Doctor) clusterFault(ctx context.Context) error {
	return d.Cluster.Get(ctx, client.ObjectKey{Name: metav1.NamespaceSystem}, &corev1.Namespace{})
}

// crdFault compares the installed CRDs with those that are built into this program.
func (d *Doctor) crdFault(ctx context.Context) error {
	// Reading embedded files cannot fail.
	names, _ := fs.Glob(v1alpha1.CRDs(), "crds/*.yaml")
	for _, name := range names {
		manifest, _ := fs.ReadFile(v1alpha1.CRDs(), name)
		objects, err := clusters.Objects(manifest)
		if err != nil {
			return err
		}

		builtIn := objects[0]
		installed := builtIn.DeepCopy()
		if err := d.Cluster.Get(ctx, client.ObjectKeyFromObject(installed), installed); err != nil {
			return err
		}

		builtInVersions, _, _ := unstructured.NestedSlice(builtIn.Object, "spec", "versions")
		installedVersions, _, _ := unstructured.NestedSlice(installed.Object, "spec", "versions")
		if !equality.Semantic.DeepEqual(builtInVersions, installedVersions) {
			return fmt.Errorf("%s is of another version of Nebula", installed.GetName())
		}
	}
	return nil
}

// webhookFault creates a Pod in a dry run, and expects the webhook to gate it.
func (d *Doctor) webhookFault(ctx context.Context) error {
	pod := dryRunPod()
	if err := d.Cluster.Create(ctx, pod, client.DryRunAll); err != nil {
		return err
	}
	if len(pod.Spec.SchedulingGates) == 0 {
		return errors.New("a Pod that opts in is not gated, so the MutatingWebhookConfiguration nebula is missing; `nebula install` adds it")
	}
	return nil
}

// dryRunPod opts in to Nebula. Every Pod Security level admits it, and it has the limits that a ResourceQuota requires.
func dryRunPod() *corev1.Pod {
	container := corev1.Container{
		Name:  "none",
		Image: clusters.Image,
		Resources: corev1.ResourceRequirements{
			Limits: corev1.ResourceList{
				corev1.ResourceCPU:    resource.MustParse("100m"),
				corev1.ResourceMemory: resource.MustParse("64Mi"),
			},
		},
		SecurityContext: &corev1.SecurityContext{
			RunAsNonRoot:             new(true),
			AllowPrivilegeEscalation: new(false),
			Capabilities:             &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
			SeccompProfile:           &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
		},
	}

	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace:    metav1.NamespaceDefault,
			GenerateName: "nebula-doctor-",
			Labels:       map[string]string{v1alpha1.EnabledLabel: "true", v1alpha1.NodePoolLabel: "none"},
		},
		Spec: corev1.PodSpec{Containers: []corev1.Container{container}},
	}
}

// managerFault says how many machines are left to themselves while no manager runs.
func (d *Doctor) managerFault(ctx context.Context) error {
	runs, err := kube.ManagerRuns(ctx, d.Cluster, d.Clock.Now())
	if runs || err != nil {
		return err
	}

	var pods []string
	var rate catalog.Rate
	for _, claim := range d.claims {
		if claim.Status.Phase != v1alpha1.Terminated {
			// A price that cannot be read counts as none.
			price, _ := catalog.ParseRate(claim.Price())
			rate += price
			pods = append(pods, podOf(&claim))
		}
	}
	unattended := fmt.Sprintf("none is running, so nothing ends or books the machines of these Pods, at $%s an hour", rate.For(time.Hour).Round(2))
	return cmp.Or(faultIfAny(unattended, pods), errors.New("none is running"))
}

// checkGuard deletes the namespace in a dry run, and expects a refusal. The guard holds only once there is a virtual Node.
func (d *Doctor) checkGuard(ctx context.Context) {
	if len(d.nodes) == 0 {
		return
	}
	const check = "the guard against deletion"
	err := d.Cluster.Delete(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: v1alpha1.Namespace}}, client.DryRunAll)
	switch {
	case err == nil || apierrors.IsNotFound(err):
		d.record(check, errors.New("the namespace can be deleted while machines run"),
			"run `nebula install`, and remove any annotation nebula.inftyai.com/allow-deletion from the namespace")
	case strings.Contains(err.Error(), "ValidatingAdmissionPolicy 'nebula'"):
		d.record(check, nil, "")
	default:
		d.warn(check, fmt.Errorf("it could not be tried: %w", err), fixRights)
	}
}
