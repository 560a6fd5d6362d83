package lifecycle_test

import (
	"cmp"
	"fmt"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/fluxcd/pkg/apis/meta"
	"github.com/fluxcd/pkg/runtime/conditions"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/providers"
	"github.com/nebula-gitops/nebula/test/internal/check"
	"github.com/nebula-gitops/nebula/test/internal/rig"
	"github.com/nebula-gitops/nebula/test/internal/stack"
)

const (
	queued  = providers.Queued
	running = providers.Running
	ended   = providers.Ended

	priceHeader = "accelerator_type,capacity_type,price_per_hour,region\n"
)

// world is a new manager with two new clouds, alpha and beta, and a pool that tries them in
// that order. At the end it checks that nothing leaked, ran twice or was booked wrongly.
type world struct {
	*check.T
	alpha *cloud
	beta  *cloud
	// urls has the address of alpha, then that of beta.
	urls    []string
	manager *stack.Manager
	dataDir string
	// image is the manager's --image.
	image string
	// accrueEvery is zero for an hour.
	accrueEvery time.Duration
	pool        *v1alpha1.NodePool
	prices      *corev1.ConfigMap
	// journal is a file to which each run of a container under the agent adds its name.
	journal string
	// kept has the ids of the volumes that alpha must still have at the end.
	kept []string
	// afterDrain may be set to a further check for when every Pod and claim has gone.
	afterDrain func()
	// restartable says of each Pod whether its policy lets it run again.
	restartable map[types.UID]bool
}

// newWorld makes the test a parallel one. It calls each setup before the manager is started or anything is created.
func newWorld(t *testing.T, setups ...func(*world)) *world {
	t.Parallel()
	return newSerialWorld(t, setups...)
}

// newSerialWorld is newWorld for a test that must run alone, because a busy machine would make it miss a short window.
func newSerialWorld(t *testing.T, setups ...func(*world)) *world {
	w := &world{
		T:           check.New(t, controlPlanes.borrow(t)),
		alpha:       newCloud("alpha"),
		beta:        newCloud("beta"),
		dataDir:     t.TempDir(),
		restartable: map[types.UID]bool{},
	}
	w.pool = w.NewPool("alpha", "beta")
	w.prices = &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: v1alpha1.Namespace,
			Name:      w.Namespace,
			Labels:    map[string]string{v1alpha1.CatalogLabel: "true"},
		},
		Data: map[string]string{
			"alpha.csv": priceHeader + "H100,OnDemand,4,\n",
			"beta.csv":  priceHeader + "H100,OnDemand,3,\n",
		},
	}
	for _, setup := range setups {
		setup(w)
	}

	w.startManager()
	t.Cleanup(w.tearDown)
	w.Create(w.prices, w.pool)
	t.Cleanup(w.drain)

	// The manager's cache must have them all, or a first Pod could skip a cloud.
	w.Until("the Nodes and the pool", w.checkNodesAndPool)
	return w
}

func (w *world) startManager() {
	for _, c := range w.clouds() {
		server := httptest.NewServer(c)
		w.Cleanup(server.Close)
		w.urls = append(w.urls, server.URL)
	}
	self, err := os.Executable()
	w.OK(err)
	w.manager, err = w.StartManager(w.Context(), self, rig.Command, "--data-dir="+w.dataDir, "--image="+w.image, "--clouds="+strings.Join(w.urls, ","), "--accrue="+cmp.Or(w.accrueEvery, time.Hour).String())
	w.OK(err)
}

// checkNodesAndPool returns nil once the manager has seen the pool, and each Node is in service.
func (w *world) checkNodesAndPool() error {
	for _, c := range w.clouds() {
		node := w.node(c.name)
		if err := w.Refresh(node); err != nil {
			return err
		}
		if !stack.InService(node) {
			return fmt.Errorf("%s has the taints %v and the capacity %v", node.Name, node.Spec.Taints, node.Status.Allocatable)
		}
	}
	if err := w.Refresh(w.pool); err != nil {
		return err
	}
	return check.Want(w.pool.Status.ObservedGeneration > 0, w.pool.Status)
}

// tearDown ends the manager, and leaves the control plane fit for the next test.
func (w *world) tearDown() {
	w.manager.Kill()
	if w.Failed() {
		w.Log("the end of the manager's log:\n" + w.manager.Tail())
	}
	w.Delete(w.prices)
	w.OK(client.IgnoreNotFound(w.Client.Delete(w.Ctx(), w.pool)))
	w.ForgetLedger()
}

func (w *world) clouds() []*cloud { return []*cloud{w.alpha, w.beta} }

func (w *world) node(provider string) *corev1.Node {
	return &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: v1alpha1.NodeName(provider)}}
}

// drain deletes the test's workloads, waits for their claims to go, and audits what happened.
func (w *world) drain() {
	for _, c := range w.clouds() {
		c.onAll(nil)
	}
	background := client.PropagationPolicy(metav1.DeletePropagationBackground)
	for _, kind := range []client.Object{&appsv1.Deployment{}, &appsv1.DaemonSet{}, &appsv1.StatefulSet{}, &batchv1.Job{}, &corev1.Pod{}} {
		w.OK(w.Client.DeleteAllOf(w.Ctx(), kind, client.InNamespace(w.Namespace), background))
	}
	w.Until("every Pod and claim to go", func() error {
		var claims v1alpha1.NodeClaimList
		if err := w.Client.List(w.Ctx(), &claims); err != nil {
			return err
		}
		if len(claims.Items) > 0 {
			return fmt.Errorf("found %+v", claims.Items)
		}
		pods := w.Pods()
		return check.Want(len(pods) == 0, pods)
	})
	w.audit()
	if w.afterDrain != nil {
		w.afterDrain()
	}
}

// runs has the ledger's rows of machines.
func (w *world) runs() []accrual.Charge {
	return slices.DeleteFunc(w.charges(), accrual.Charge.IsVolume)
}

func (w *world) charges() (runs []accrual.Charge) {
	ledger, err := accrual.Open(w.Ctx(), w.dataDir)
	w.OK(err)
	defer ledger.Close()
	w.OK(ledger.Charges(w.Ctx(), accrual.AllTime(), func(c accrual.Charge) { runs = append(runs, c) }))
	return runs
}

func (w *world) restart(flags ...string) {
	w.Helper()
	w.OK(w.manager.Restart(w.Ctx(), flags...))
}

// pod creates a Pod.
func (w *world) pod(name string, changes ...func(*corev1.Pod)) *corev1.Pod {
	w.Helper()
	pod := w.NewPod(name, "train")
	for _, change := range changes {
		change(pod)
	}
	w.Create(pod)
	w.restartable[pod.UID] = pod.Spec.RestartPolicy != corev1.RestartPolicyNever
	return pod
}

// running creates a Pod, and waits until it is Ready.
func (w *world) running(name string, changes ...func(*corev1.Pod)) *corev1.Pod {
	w.Helper()
	pod := w.pod(name, changes...)
	w.Ready(pod)
	return pod
}

func (w *world) readyOn(pod *corev1.Pod, c *cloud) {
	w.Helper()
	w.Ready(pod)
	check.Equal(w.T, "the Pod's Node", pod.Spec.NodeName, v1alpha1.NodeName(c.name))
}

func policy(p corev1.RestartPolicy) func(*corev1.Pod) {
	return func(pod *corev1.Pod) { pod.Spec.RestartPolicy = p }
}

func failover(launchTimeout, blocklistTTL time.Duration) func(*world) {
	return func(w *world) {
		w.pool.Spec.Failover = v1alpha1.Failover{
			LaunchTimeout: &metav1.Duration{Duration: launchTimeout},
			BlocklistTTL:  &metav1.Duration{Duration: blocklistTTL},
		}
	}
}

// has checks the state of every machine that the cloud ever made.
func (w *world) has(c *cloud, states ...providers.State) {
	w.Helper()
	check.Equal(w.T, "the machines of "+c.name, c.states(), states)
}

func (w *world) awaitStates(c *cloud, states ...providers.State) {
	w.Helper()
	w.Until("the machines of "+c.name, func() error { return check.Want(slices.Equal(c.states(), states), c.states()) })
}

// awaitCalls waits for n more calls, which is how a test lets the manager have its chance.
func (w *world) awaitCalls(c *cloud, method string, n int) {
	w.Helper()
	n += len(c.received(method))
	w.awaitTotal(c, method, n)
}

func (w *world) awaitTotal(c *cloud, method string, n int) {
	w.Helper()
	w.Until(method+" calls", func() error {
		got := len(c.received(method))
		return check.Want(got >= n, got)
	})
}

// says waits for a text in the message of an object's Ready condition.
func (w *world) says(object conditions.Getter, text string) {
	w.Helper()
	w.Until(object.GetName()+" to say "+text, func() error {
		if err := w.Refresh(object); err != nil {
			return err
		}
		message := conditions.GetMessage(object, meta.ReadyCondition)
		return check.Want(strings.Contains(message, text), message)
	})
}

// barrier returns a channel for a script to wait on, and the call that closes it.
func (w *world) barrier() (<-chan struct{}, func()) {
	c := make(chan struct{})
	open := sync.OnceFunc(func() { close(c) })
	w.Cleanup(open)
	return c, open
}
