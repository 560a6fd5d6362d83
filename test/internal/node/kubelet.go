package node

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula-gitops/nebula/test/internal/stack"
)

// kubeletConfig takes the path of the cluster's CA.
const kubeletConfig = `
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix://` + containerdSocket + `
authentication: {x509: {clientCAFile: %q}}
volumePluginDir: ` + runDir + `/volume-plugins
# There is no DNS.
resolvConf: ""

# The kubelet is a guest on this machine, and manages none of its resources.
cgroupDriver: cgroupfs
cgroupsPerQOS: false
enforceNodeAllocatable: []
failSwapOn: false
oomScoreAdj: 0
featureGates: {KubeletInUserNamespace: true}

# A full disk on the host must cost no image, which could not be pulled again, and no Pod.
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: 1Mi}
`

// tool returns the path of one of Kubernetes' node programs.
func (n *Node) tool(name string) string {
	return filepath.Join(n.Root, ".tools/node/bin", name)
}

// startKubelet returns once the scheduler can put Pods on the node.
func (n *Node) startKubelet(ctx context.Context) error {
	config := filepath.Join(runDir, "kubelet.yaml")
	if err := os.WriteFile(config, fmt.Appendf(nil, kubeletConfig, n.Keys().CA), 0o644); err != nil {
		return err
	}

	var err error
	n.kubelet, err = n.Start(ctx, n.tool("kubelet"),
		"--config="+config,
		"--kubeconfig="+n.Kubeconfig,
		"--hostname-override="+Name,
		"--node-ip="+address,
	)
	if err != nil {
		return err
	}
	return n.kubelet.Await(ctx, n.checkSchedulable)
}

func (n *Node) checkSchedulable(ctx context.Context) error {
	var node corev1.Node
	if err := n.Client.Get(ctx, client.ObjectKey{Name: Name}, &node); err != nil {
		return err
	}

	ready := slices.ContainsFunc(node.Status.Conditions, func(condition corev1.NodeCondition) bool {
		return condition.Type == corev1.NodeReady && condition.Status == corev1.ConditionTrue
	})
	if !ready || len(node.Spec.Taints) > 0 {
		return fmt.Errorf("the node has the conditions %v and the taints %v", node.Status.Conditions, node.Spec.Taints)
	}
	return nil
}

// startKubeProxy returns once kube-proxy is healthy.
func (n *Node) startKubeProxy(ctx context.Context) error {
	const healthAddress = "127.0.0.1:10256"

	var err error
	n.kubeProxy, err = n.Start(ctx, n.tool("kube-proxy"),
		"--kubeconfig="+n.Kubeconfig,
		"--hostname-override="+Name,
		"--cluster-cidr="+podRange,
		"--healthz-bind-address="+healthAddress,
		// With these at zero, kube-proxy leaves the kernel's settings alone.
		"--conntrack-max-per-core=0",
		"--conntrack-tcp-timeout-established=0",
		"--conntrack-tcp-timeout-close-wait=0",
		"--oom-score-adj=0",
	)
	if err != nil {
		return err
	}
	return n.kubeProxy.Await(ctx, func(ctx context.Context) error {
		_, err := stack.Get(ctx, http.DefaultClient, "http://"+healthAddress+"/healthz")
		return err
	})
}
