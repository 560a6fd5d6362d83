package main

import (
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/test/internal/stack"
)

const (
	heartbeatInterval = 10 * time.Second
	readyPatch        = `{"status":{"phase":"Running","conditions":[{"type":"Ready","status":"True"}]}}`
)

// bareKubelet does the least that any kubelet must: it marks each bound Pod Ready, and removes
// each deleted one. A cluster with only this kubelet gives the floor, the bench's baseline.
type bareKubelet struct {
	client client.Client
	queue  *workqueue.Typed[podTask]
	// queued keeps a later version of a Pod from repeating a task.
	queued sets.Set[podTask]
}

// podTask is one write of the bare kubelet: it removes a deleted Pod, and marks any other Ready.
type podTask struct {
	name    string
	deleted bool
}

// withBareNode adds a Node that has room for any number of Pods, and a bare kubelet for it.
func withBareNode(ctx context.Context, c *cluster) error {
	kubelet := &bareKubelet{
		client: c.Client,
		queue:  workqueue.NewTyped[podTask](),
		queued: sets.New[podTask](),
	}
	context.AfterFunc(ctx, kubelet.queue.ShutDown)
	c.pods.onUpdate = kubelet.enqueue
	for range parallelCalls {
		go kubelet.work(ctx)
	}
	return kubelet.register(ctx)
}

func (k *bareKubelet) enqueue(pod *corev1.Pod) {
	task := podTask{name: pod.Name, deleted: pod.DeletionTimestamp != nil}
	if pod.Spec.NodeName == "" || k.queued.Has(task) {
		return
	}
	k.queued.Insert(task)
	k.queue.Add(task)
}

// work ignores errors, because a failed write shows as a Pod that never turns Ready or never goes.
func (k *bareKubelet) work(ctx context.Context) {
	markReady := client.RawPatch(types.StrategicMergePatchType, []byte(readyPatch))
	for {
		task, shutDown := k.queue.Get()
		if shutDown {
			return
		}

		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: timedNamespace, Name: task.name}}
		if task.deleted {
			_ = k.client.Delete(ctx, pod, client.GracePeriodSeconds(0))
		} else {
			_ = k.client.Status().Patch(ctx, pod, markReady)
		}
		k.queue.Done(task)
	}
}

// register creates the Node, starts its heartbeat, and waits until Pods can be scheduled to it.
func (k *bareKubelet) register(ctx context.Context) error {
	capacity := corev1.ResourceList{
		corev1.ResourcePods:  resource.MustParse("1M"),
		v1alpha1.GPUResource: resource.MustParse("1M"),
	}
	node := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: "bare"},
		Status:     corev1.NodeStatus{Capacity: capacity, Allocatable: capacity},
	}
	if err := k.client.Create(ctx, node); err != nil {
		return err
	}

	go k.keepReady(ctx, node.DeepCopy())

	return stack.Until(ctx, "the node to lose its taints", func(ctx context.Context) error {
		if err := k.heartbeat(ctx, node); err != nil {
			return err
		}
		if len(node.Spec.Taints) > 0 {
			return errors.New("it has some")
		}
		return nil
	})
}

func (k *bareKubelet) keepReady(ctx context.Context, node *corev1.Node) {
	for letPass(ctx, heartbeatInterval) == nil {
		_ = k.heartbeat(ctx, node)
	}
}

// heartbeat marks the Node Ready, and reads the API server's reply into it.
func (k *bareKubelet) heartbeat(ctx context.Context, node *corev1.Node) error {
	node.Status.Conditions = []corev1.NodeCondition{{
		Type:              corev1.NodeReady,
		Status:            corev1.ConditionTrue,
		LastHeartbeatTime: metav1.Now(),
	}}
	node.ResourceVersion = ""
	return k.client.Status().Update(ctx, node)
}
