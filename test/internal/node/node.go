package node

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula-gitops/nebula/test/internal/stack"
)

// Name is the name of the Node object.
const Name = "node"

// Node is a cluster with one real node. Pods can reach whatever its stack starts, such as Gitea.
type Node struct {
	*stack.Stack

	containerd *stack.Process
	kubelet    *stack.Process
	kubeProxy  *stack.Process
}

// start returns once the node can run Pods.
func (n *Node) start(ctx context.Context) error {
	n.Address = net.ParseIP(address)
	flags := stack.Flags{
		APIServer: []string{
			// Pods reach the API server through the Service kubernetes, which needs its endpoint.
			"--endpoint-reconciler-type=lease",
			// No DNS knows the node's name.
			"--kubelet-preferred-address-types=InternalIP",
		},
		// Pods check the API server's certificate against this.
		ControllerManager: []string{"--root-ca-file=" + n.Keys().CA},
	}
	if err := n.StartControlPlane(ctx, flags); err != nil {
		return err
	}
	if err := n.createStorageClass(ctx); err != nil {
		return err
	}
	if err := n.startContainerd(ctx); err != nil {
		return err
	}
	if err := n.startKubelet(ctx); err != nil {
		return err
	}
	return n.startKubeProxy(ctx)
}

// stop ends the node's containers first, while the kubelet and containerd can still clean up after them.
func (n *Node) stop() error {
	var drainErr error
	if n.kubelet != nil && n.kubelet.Running() {
		drainErr = n.drain(context.Background())
	}
	stopErr := n.Stop()
	return errors.Join(drainErr, stopErr)
}

// drain cordons the node, deletes its Pods, and waits until no container runs.
func (n *Node) drain(ctx context.Context) error {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: Name}}
	cordon := client.RawPatch(types.MergePatchType, []byte(`{"spec":{"unschedulable":true}}`))
	if err := n.Client.Patch(ctx, node, cordon); err != nil {
		return client.IgnoreNotFound(err)
	}

	return stack.Until(ctx, "the node's containers to end", func(ctx context.Context) error {
		pods, err := n.pods(ctx)
		if err != nil {
			return err
		}
		for _, pod := range pods {
			if err := n.Client.Delete(ctx, &pod, client.GracePeriodSeconds(1)); client.IgnoreNotFound(err) != nil {
				return err
			}
		}
		return n.checkNoContainerRuns(ctx)
	})
}

func (n *Node) pods(ctx context.Context) ([]corev1.Pod, error) {
	var list corev1.PodList
	err := n.Client.List(ctx, &list, client.MatchingFields{"spec.nodeName": Name})
	return list.Items, err
}

// Describe returns what helps to explain a failed test: the cluster's Pods and Events,
// and the last lines from each container and from the node's own programs.
func (n *Node) Describe(ctx context.Context) string {
	var text strings.Builder
	kubectl := func(args ...string) {
		output, err := n.Run(ctx, n.Tool("kubectl"), args...)
		fmt.Fprintf(&text, "$ kubectl %s\n%s\n", strings.Join(args, " "), output)
		if err != nil {
			fmt.Fprintln(&text, err)
		}
	}

	kubectl("get", "nodes,pods", "--all-namespaces", "--output=wide")
	kubectl("events", "--all-namespaces")
	// If the Pods cannot be listed, the first command has said why.
	pods, _ := n.pods(ctx)
	for _, pod := range pods {
		kubectl("logs", "--namespace="+pod.Namespace, pod.Name, "--all-containers", "--tail=30")
	}

	fmt.Fprintf(&text, "containerd said:\n%s\n", n.containerd.Tail())
	fmt.Fprintf(&text, "kubelet said:\n%s\n", n.kubelet.Tail())
	fmt.Fprintf(&text, "kube-proxy said:\n%s\n", n.kubeProxy.Tail())
	return text.String()
}
