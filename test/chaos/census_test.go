package chaos_test

import (
	"encoding/json"
	"maps"
	"net/http"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
)

// podRecord is what the test had asked for with a Pod.
type podRecord struct {
	name    string
	created time.Time
	// workload is the kind and the name of the Pod's Job, Deployment or StatefulSet.
	workload string
	pool     string
	team     string
	hasPort  bool
}

// census remembers Pods, so that the audit can tell whose a machine was without asking the ledger.
type census struct {
	mu   sync.Mutex
	pods map[types.UID]podRecord
}

// takeIn returns a way to the API server that reads each Pod just before its claim is made. A watch could miss one that lives briefly.
func (c *census) takeIn(cluster client.Reader, next http.RoundTripper) http.RoundTripper {
	return roundTripper(func(r *http.Request) (*http.Response, error) {
		if r.Method != http.MethodPost || !strings.HasSuffix(r.URL.Path, "/nodeclaims") {
			return next.RoundTrip(r)
		}
		body, err := peek(r)
		if err != nil {
			return nil, err
		}
		var claim v1alpha1.NodeClaim
		if err := json.Unmarshal(body, &claim); err != nil {
			return nil, err
		}

		var pod corev1.Pod
		err = cluster.Get(r.Context(), client.ObjectKey{Namespace: claim.Spec.PodRef.Namespace, Name: claim.Spec.PodRef.Name}, &pod)
		if client.IgnoreNotFound(err) != nil {
			return nil, err
		}
		if err == nil {
			c.add(&pod)
		}
		return next.RoundTrip(r)
	})
}

func (c *census) add(pod *corev1.Pod) {
	kind := "Deployment"
	if owner := metav1.GetControllerOf(pod); owner != nil && owner.Kind != "ReplicaSet" {
		kind = owner.Kind
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	if c.pods == nil {
		c.pods = map[types.UID]podRecord{}
	}
	c.pods[pod.UID] = podRecord{
		name:     pod.Name,
		created:  pod.CreationTimestamp.Time,
		workload: kind + "/" + pod.Labels["app"],
		pool:     pod.Labels[v1alpha1.NodePoolLabel],
		team:     pod.Labels[teamLabel],
		hasPort:  hasPort(pod),
	}
}

func (c *census) all() map[types.UID]podRecord {
	c.mu.Lock()
	defer c.mu.Unlock()
	return maps.Clone(c.pods)
}
