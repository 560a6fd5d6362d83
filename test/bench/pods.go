package main

import (
	"context"
	"fmt"
	"sync"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/test/internal/stack"
)

const (
	// parallelCalls is how many requests the bench sends at once.
	parallelCalls = 16
	// timedNamespace holds the Pods that are timed, and backgroundNamespace those that only add load.
	timedNamespace      = metav1.NamespaceDefault
	backgroundNamespace = metav1.NamespacePublic
	// noPool is the pool of a Pod that does not opt in.
	noPool = ""
)

// newPod returns the nth Pod of a scenario, which asks for one GPU.
func newPod(namespace, pool string, n int) *corev1.Pod {
	labels := map[string]string{}
	if pool != noPool {
		labels = stack.Labels(pool, "h100")
	}
	labels["team"] = fmt.Sprint("team-", n%20)

	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: fmt.Sprint("pod-", n), Labels: labels},
		Spec:       stack.PodSpec("true"),
	}
	pod.Spec.Containers[0].Resources.Limits = corev1.ResourceList{v1alpha1.GPUResource: resource.MustParse("1")}
	return pod
}

// inParallel calls a function with each number below count.
func inParallel(count int, call func(n int) error) error {
	var group errgroup.Group
	group.SetLimit(parallelCalls)
	for n := range count {
		group.Go(func() error { return call(n) })
	}
	return group.Wait()
}

// startPods creates timed Pods, and waits until all of them are Ready.
func (c *cluster) startPods(ctx context.Context, count int, pool string) error {
	err := inParallel(count, func(n int) error {
		return c.Client.Create(ctx, newPod(timedNamespace, pool, n))
	})
	if err != nil {
		return err
	}
	return c.pods.awaitReady(ctx, count)
}

// podTracker follows the timed Pods with a watch, because polling would add load and blur the times.
type podTracker struct {
	// onUpdate is called with each version of a Pod, one call at a time. Set it before start.
	onUpdate func(*corev1.Pod)
	changed  chan struct{}

	mu sync.Mutex
	// ready has an entry for every Pod that exists, and readyCount counts those that are true.
	ready      map[string]bool
	readyCount int
}

func newPodTracker() *podTracker {
	return &podTracker{
		onUpdate: func(*corev1.Pod) {},
		changed:  make(chan struct{}, 1),
		ready:    map[string]bool{},
	}
}

// start returns once the watch has caught up. The watch runs until the context ends.
func (t *podTracker) start(ctx context.Context, config *rest.Config) error {
	pods, err := cache.New(config, cache.Options{DefaultNamespaces: map[string]cache.Config{timedNamespace: {}}})
	if err != nil {
		return err
	}
	informer, err := pods.GetInformer(ctx, &corev1.Pod{})
	if err != nil {
		return err
	}
	_, err = informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{
		AddFunc:    func(object any) { t.observe(object, true) },
		UpdateFunc: func(_, object any) { t.observe(object, true) },
		DeleteFunc: func(object any) { t.observe(object, false) },
	})
	if err != nil {
		return err
	}

	go func() { _ = pods.Start(ctx) }()
	if !pods.WaitForCacheSync(ctx) {
		return ctx.Err()
	}
	return nil
}

func (t *podTracker) observe(object any, exists bool) {
	key, _ := toolscache.DeletionHandlingMetaNamespaceKeyFunc(object)

	t.mu.Lock()
	defer t.mu.Unlock()

	if t.ready[key] {
		t.readyCount--
	}
	delete(t.ready, key)

	if exists {
		pod := object.(*corev1.Pod)
		t.ready[key] = stack.Holds(pod, corev1.PodReady)
		if t.ready[key] {
			t.readyCount++
		}
		t.onUpdate(pod)
	}

	select {
	case t.changed <- struct{}{}:
	default:
	}
}

func (t *podTracker) count() (existing, ready int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(t.ready), t.readyCount
}

// awaitReady returns as soon as exactly this many timed Pods exist, and all of them are Ready.
func (t *podTracker) awaitReady(ctx context.Context, want int) error {
	for {
		existing, ready := t.count()
		if existing == want && ready == want {
			return nil
		}
		select {
		case <-t.changed:
		case <-ctx.Done():
			return fmt.Errorf("%d of %d Pods are Ready, and %d were wanted: %w", ready, existing, want, ctx.Err())
		}
	}
}

// awaitGone returns as soon as no timed Pod exists.
func (t *podTracker) awaitGone(ctx context.Context) error {
	return t.awaitReady(ctx, 0)
}
