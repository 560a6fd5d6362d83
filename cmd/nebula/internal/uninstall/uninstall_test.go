package uninstall

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
)

var errInterrupted = errors.New("interrupted")

// world is an install with one claimed machine, seven orphans and a volume. Its manager takes a step at each wait.
type world struct {
	*testing.T
	*clocktesting.FakeClock
	cluster client.WithWatch

	machines int
	orphans  int
	// saved means that a copy of the ledger has every run.
	saved bool
	// writesLeft counts down to an interruption.
	writesLeft int
	// onSave runs once, after the ledger was saved.
	onSave func()

	deployment *appsv1.Deployment
	lease      *coordinationv1.Lease
	node       *corev1.Node
	volume     *corev1.PersistentVolume
	role       *rbacv1.ClusterRole
	namespace  *corev1.Namespace
}

func inSystem(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: v1alpha1.Namespace, Name: name}
}

func newWorld(t *testing.T) *world {
	w := &world{T: t, FakeClock: clocktesting.NewFakeClock(time.Now()), orphans: 7, writesLeft: -1}
	w.deployment = &appsv1.Deployment{ObjectMeta: inSystem("nebula-manager"), Spec: appsv1.DeploymentSpec{Replicas: new(int32(1))}}
	w.deployment.Spec.Template.Spec.Containers = []corev1.Container{{Name: "manager", Env: []corev1.EnvVar{{Name: "NEBULA_PROVIDERS", Value: "modal"}}}}
	w.lease = &coordinationv1.Lease{ObjectMeta: inSystem(v1alpha1.LeaseName)}
	w.node = &corev1.Node{ObjectMeta: metav1.ObjectMeta{
		Name: "nebula-modal", Labels: map[string]string{v1alpha1.ProviderLabel: "modal"}, Finalizers: []string{v1alpha1.NodeFinalizer},
	}}
	w.volume = &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: "data", Finalizers: []string{v1alpha1.VolumeFinalizer}}}
	w.volume.Annotations = map[string]string{v1alpha1.ProviderAnnotation: "modal", v1alpha1.VolumeIDAnnotation: "vo-1"}
	w.volume.Spec.CSI = &corev1.CSIPersistentVolumeSource{Driver: v1alpha1.VolumeDriver}
	w.role = &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: "nebula-manager"}}
	w.namespace = &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: v1alpha1.Namespace}}
	marker := &corev1.ConfigMap{ObjectMeta: inSystem("nebula-ledger"), Data: map[string]string{"id": "1"}}
	pool := &v1alpha1.NodePool{ObjectMeta: metav1.ObjectMeta{Name: "training"}}

	scheme := runtime.NewScheme()
	w.ok(errors.Join(clientgoscheme.AddToScheme(scheme), v1alpha1.AddToScheme(scheme)))
	w.cluster = fake.NewClientBuilder().WithScheme(scheme).
		WithObjects(w.deployment, w.lease, w.node, w.volume, w.role, w.namespace, marker, pool).Build()
	w.launch()
	w.holdLease(true)
	return w
}

func (w *world) ok(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w *world) has(object client.Object) bool {
	err := w.cluster.Get(w.Context(), client.ObjectKeyFromObject(object), object)
	w.ok(client.IgnoreNotFound(err))
	return err == nil
}

func (w *world) launch() {
	claim := &v1alpha1.NodeClaim{ObjectMeta: metav1.ObjectMeta{GenerateName: "claim-", Finalizers: []string{v1alpha1.TerminateFinalizer}}}
	claim.Spec.Provider = "modal"
	w.ok(w.cluster.Create(w.Context(), claim))
	w.machines++
	w.saved = false
}

func (w *world) holdLease(held bool) {
	w.has(w.lease)
	w.lease.Spec = coordinationv1.LeaseSpec{}
	if held {
		w.lease.Spec = coordinationv1.LeaseSpec{HolderIdentity: new("manager"), RenewTime: new(metav1.NewMicroTime(w.Now()))}
	}
	w.ok(w.cluster.Update(w.Context(), w.lease))
}

func (w *world) managerRuns() bool { return w.has(w.deployment) && *w.deployment.Spec.Replicas > 0 }

// After lets the manager work in place of the wait.
func (w *world) After(time.Duration) <-chan time.Time {
	w.holdLease(w.managerRuns())
	if w.managerRuns() {
		w.manage()
	}
	over := make(chan time.Time)
	close(over)
	return over
}

func (w *world) manage() {
	var claims v1alpha1.NodeClaimList
	w.ok(w.cluster.List(w.Context(), &claims))
	for _, claim := range claims.Items {
		if claim.DeletionTimestamp != nil {
			claim.Finalizers = nil
			w.ok(w.cluster.Update(w.Context(), &claim))
			w.machines--
		}
	}
	var pools v1alpha1.NodePoolList
	w.ok(w.cluster.List(w.Context(), &pools))
	if !v1alpha1.Paused(pools.Items[0].Annotations) {
		w.launch()
	}
	if w.has(w.node) && w.node.Annotations[v1alpha1.ApproveSweepAnnotation] == strconv.Itoa(w.orphans) {
		w.orphans = 0
	}
}

// write fails the test if anything but a claim is removed too early.
func (w *world) write(object client.Object, removes bool) error {
	if w.writesLeft == 0 {
		return errInterrupted
	}
	w.writesLeft--
	if _, isClaim := object.(*v1alpha1.NodeClaim); removes && !isClaim && (w.machines+w.orphans > 0 || !w.saved || w.managerRuns()) {
		w.Fatalf("%T %s was removed with %d machines and %d orphans; saved: %t", object, object.GetName(), w.machines, w.orphans, w.saved)
	}
	return nil
}

func (w *world) uninstaller(out *strings.Builder) *Uninstaller {
	return &Uninstaller{
		Cluster: interceptor.NewClient(w.cluster, interceptor.Funcs{
			Delete: func(ctx context.Context, c client.WithWatch, object client.Object, options ...client.DeleteOption) error {
				if err := w.write(object, true); err != nil {
					return err
				}
				return c.Delete(ctx, object, options...)
			},
			Patch: func(ctx context.Context, c client.WithWatch, object client.Object, patch client.Patch, options ...client.PatchOption) error {
				if err := w.write(object, false); err != nil {
					return err
				}
				if err := c.Patch(ctx, object, patch, options...); err != nil || object.GetName() != w.deployment.Name {
					return err
				}
				// The API server does this.
				object.SetGeneration(object.GetGeneration() + 1)
				return c.Update(ctx, object)
			},
		}),
		List: func(context.Context, string) (Holdings, error) {
			if !w.managerRuns() {
				return Holdings{}, errors.New("no Pod")
			}
			return Holdings{Machines: slices.Repeat([]Resource{{Provider: "modal", ID: "sb-1"}}, w.machines+w.orphans)}, nil
		},
		SaveLedger: func(context.Context) (string, error) {
			w.saved = w.machines+w.orphans == 0
			if w.onSave != nil {
				w.onSave()
				w.onSave = nil
			}
			return "ledger.db", nil
		},
		NeedsManager: true,
		Out:          out,
		Clock:        w,
	}
}

// run plans and then uninstalls, as the command does.
func (w *world) run() (string, error) {
	var out strings.Builder
	uninstaller := w.uninstaller(&out)
	plan, err := uninstaller.Plan(w.Context())
	w.ok(err)
	if err := errors.Join(plan.Obstacles...); err != nil {
		return "", err
	}
	err = uninstaller.Run(w.Context())
	return out.String(), err
}

func (w *world) finishes() {
	w.Helper()
	w.writesLeft = -1
	output, err := w.run()
	w.ok(err)
	if !strings.Contains(output, "vo-1") || w.has(w.node) || w.has(w.role) || w.has(w.namespace) {
		w.Fatalf("the volume is not listed, or something is left:\n%s", output)
	}
	if !w.has(w.volume) || len(w.volume.Finalizers) > 0 || w.volume.Spec.PersistentVolumeReclaimPolicy != corev1.PersistentVolumeReclaimRetain {
		w.Fatalf("the volume is not left to its owner: %+v", w.volume)
	}
}

func (w *world) refuses(cause string) {
	w.Helper()
	if _, err := w.run(); !strings.Contains(fmt.Sprint(err), cause) {
		w.Fatalf("got %v, want %q", err, cause)
	}
}

func TestItCanBeRunAgainAfterAnInterruption(t *testing.T) {
	// The later writes are the deletions of the manifests' objects, which are all alike.
	const distinctWrites = 12
	for writes := 0; ; writes += 1 + 8*(writes/distinctWrites) {
		w := newWorld(t)
		w.writesLeft = writes
		_, err := w.run()
		if err != nil && !errors.Is(err, errInterrupted) {
			t.Fatal(err)
		}
		w.finishes()
		if err == nil {
			return
		}
	}
}

func TestALaunchAtTheLastMomentStopsTheRemoval(t *testing.T) {
	w := newWorld(t)
	w.onSave = w.launch
	w.refuses("has made a NodeClaim since the providers were asked")
	w.finishes()
}

func TestAManagerThatHasRunAgainVoidsTheConfirmation(t *testing.T) {
	w := newWorld(t)
	w.writesLeft = 4
	w.refuses("interrupted")
	if w.managerRuns() {
		t.Fatal("the manager was not stopped")
	}

	// Someone has started the manager, and later stopped it again.
	w.deployment.Generation += 2
	w.ok(w.cluster.Update(t.Context(), w.deployment))
	w.saved = false
	w.refuses("no manager is running")
}

func TestItWaitsUntilFluxLetsGo(t *testing.T) {
	const group = "kustomize.toolkit.fluxcd.io"
	w := newWorld(t)
	w.deployment.Labels = map[string]string{group + "/name": "nebula", group + "/namespace": "flux-system"}
	w.ok(w.cluster.Update(t.Context(), w.deployment))
	owner := &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": group + "/v1",
		"kind":       "Kustomization",
		"metadata":   map[string]any{"namespace": "flux-system", "name": "nebula"},
	}}
	w.ok(w.cluster.Create(t.Context(), owner))
	w.refuses("first remove its Kustomization flux-system/nebula from Git")

	owner.Object["spec"] = map[string]any{"suspend": true}
	w.ok(w.cluster.Update(t.Context(), owner))
	w.finishes()
}

func TestItEndsNothingIfAProviderWithMachinesIsNotEnabled(t *testing.T) {
	w := newWorld(t)
	w.deployment.Spec.Template.Spec.Containers[0].Env[0].Value = "aws"
	w.ok(w.cluster.Update(t.Context(), w.deployment))
	w.refuses("modal has machines, and the manager cannot end them")
}

func TestAVolumeThatNoManagerHasOpenedIsNotTakenForEmpty(t *testing.T) {
	w := newWorld(t)
	pvc := &corev1.PersistentVolumeClaim{ObjectMeta: inSystem("nebula-data"), Spec: corev1.PersistentVolumeClaimSpec{VolumeName: "disk"}}
	w.cluster = fake.NewClientBuilder().WithScheme(w.cluster.Scheme()).WithObjects(w.namespace, pvc).Build()
	w.refuses("may hold a ledger from elsewhere")

	w.ok(w.cluster.Delete(t.Context(), pvc))
	plan, err := w.uninstaller(&strings.Builder{}).Plan(t.Context())
	w.ok(errors.Join(append(plan.Obstacles, err)...))
}

func TestASkippedProviderIsNotAskedThoughItsClaimsMustEnd(t *testing.T) {
	w := newWorld(t)
	w.orphans = 0
	uninstaller := w.uninstaller(&strings.Builder{})
	uninstaller.List = func(context.Context, string) (Holdings, error) {
		return Holdings{}, errors.New("the account is closed")
	}
	plan, err := uninstaller.Plan(t.Context())
	w.ok(err)
	if !strings.Contains(fmt.Sprint(plan.Obstacles), "add --skip-providers modal") {
		t.Fatalf("the obstacles are %v", plan.Obstacles)
	}

	uninstaller.Skipped = []string{"modal"}
	w.ok(uninstaller.Run(t.Context()))
	if w.machines > 0 || w.has(w.namespace) {
		t.Errorf("%d machines or the namespace are left", w.machines)
	}
}
