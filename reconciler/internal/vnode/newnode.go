package vnode

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
)

// newNode returns a provider's virtual Node as it should be. The package capacity gives it its capacity.
func (c *NodeController) newNode(provider string) *corev1.Node {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: v1alpha1.NodeName(provider)}}
	c.setSpec(node, provider)
	c.setStatus(node, provider)
	return node
}
