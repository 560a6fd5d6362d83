// Package workloads finds who pays for a Pod's runs: the last in its chain of controllers, and its cost labels.
package workloads

import (
	"cmp"
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula-gitops/nebula/internal/inert"
)

const (
	// maxChain ends a chain of owners that is a loop.
	maxChain = 8
	// maxAnswers is how many of the API server's answers are remembered, and the two durations say for how long.
	maxAnswers   = 4096
	keepAnswer   = time.Minute
	keepAPIError = 5 * time.Second
)

// followed has the kinds that other controllers are known to create. An owner of any
// other kind ends the chain. The manager's ClusterRole must let it read each of these.
var followed = map[schema.GroupKind]bool{
	{Kind: "Pod"}:                                             true,
	{Kind: "ReplicationController"}:                           true,
	{Group: "apps", Kind: "ReplicaSet"}:                       true,
	{Group: "apps", Kind: "Deployment"}:                       true,
	{Group: "apps", Kind: "StatefulSet"}:                      true,
	{Group: "batch", Kind: "Job"}:                             true,
	{Group: "batch", Kind: "CronJob"}:                         true,
	{Group: "argoproj.io", Kind: "Workflow"}:                  true,
	{Group: "jobset.x-k8s.io", Kind: "JobSet"}:                true,
	{Group: "ray.io", Kind: "RayCluster"}:                     true,
	{Group: "serving.knative.dev", Kind: "Revision"}:          true,
	{Group: "sparkoperator.k8s.io", Kind: "SparkApplication"}: true,
}

// Finder follows Pods' owners. It is safe for concurrent use.
type Finder struct {
	// cached may lack any owner, and live is then asked.
	cached client.Reader
	live   client.Reader
	// costLabels are the keys that runs are attributed by.
	costLabels []string
	// answers has an answer for each ownerKey that live was asked about.
	answers *cache.LRUExpireCache
}

// ownerKey is all that an answer depends on, so that a false reference in one Pod cannot mislead about another.
type ownerKey struct {
	kind schema.GroupVersionKind
	name client.ObjectKey
	uid  types.UID
}

// answer is what an owner says of itself. It is zero if the owner is gone, or is of a kind that is not followed.
type answer struct {
	// controller is nil if the chain ends here.
	controller *metav1.OwnerReference
	costLabels map[string]string
	err        error
}

// NewFinder returns a Finder that asks one reader, and then the other for what the first lacks.
func NewFinder(cached, live client.Reader, costLabels []string, clock clock.PassiveClock) *Finder {
	return &Finder{cached: cached, live: live, costLabels: costLabels, answers: cache.NewLRUExpireCacheWithClock(maxAnswers, clock)}
}

// Payer is who a Pod's runs are booked to.
type Payer struct {
	// Workload is as in Deployment/web.
	Workload string
	// CostLabels are the Pod's, or else those of its nearest owner that has them, or else its namespace's.
	CostLabels      map[string]string
	NamespaceLabels map[string]string
}

// Of finds who pays for a Pod. It fails rather than guess, because a run keeps its payer for good.
func (f *Finder) Of(ctx context.Context, pod *corev1.Pod, namespace *corev1.Namespace) (Payer, error) {
	payer := Payer{
		Workload:        "Pod/" + pod.Name,
		CostLabels:      Pick(pod.Labels, f.costLabels),
		NamespaceLabels: Pick(namespace.Labels, f.costLabels),
	}
	owner := metav1.GetControllerOf(pod)
	for length := 0; owner != nil && length < maxChain; length++ {
		found := f.lookUp(ctx, pod.Namespace, owner)
		if found.err != nil {
			return Payer{}, fmt.Errorf("read the owner %s: %w", nameOf(owner), found.err)
		}
		payer.Workload = nameOf(owner)
		payer.fallBackOn(found.costLabels)
		owner = found.controller
	}
	payer.fallBackOn(payer.NamespaceLabels)
	return payer, nil
}

func (p *Payer) fallBackOn(labels map[string]string) {
	for key, value := range labels {
		p.CostLabels[key] = cmp.Or(p.CostLabels[key], value)
	}
}

// Pick returns those of an object's labels that have one of the keys, and a value.
func Pick(labels map[string]string, keys []string) map[string]string {
	picked := map[string]string{}
	for _, key := range keys {
		if value := labels[key]; value != "" {
			picked[key] = value
		}
	}
	return picked
}

// nameOf cannot trust the reference: the API server checks only that its fields are not empty.
func nameOf(owner *metav1.OwnerReference) string {
	return inert.Name(owner.Kind + "/" + owner.Name)
}

func (f *Finder) lookUp(ctx context.Context, namespace string, owner *metav1.OwnerReference) answer {
	key := ownerKey{
		kind: schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind),
		name: client.ObjectKey{Namespace: namespace, Name: owner.Name},
		uid:  owner.UID,
	}
	if !followed[key.kind.GroupKind()] || !canExist(owner.Name) {
		return answer{}
	}
	if known, found := f.answers.Get(key); found {
		return known.(answer)
	}

	object, err := read(ctx, f.cached, key)
	if err == nil && object.UID == key.uid {
		return f.answerOf(object)
	}

	fresh := f.ask(ctx, key)
	keep := keepAnswer
	if fresh.err != nil {
		keep = keepAPIError
	}
	f.answers.Add(key, fresh, keep)
	return fresh
}

func (f *Finder) answerOf(owner *metav1.PartialObjectMetadata) answer {
	return answer{controller: metav1.GetControllerOf(owner), costLabels: Pick(owner.Labels, f.costLabels)}
}

// canExist spares the API server a name that it would answer with an error other than "not found".
func canExist(name string) bool {
	return len(validation.IsDNS1123Subdomain(name)) == 0
}

// ask reads an owner from the API server.
func (f *Finder) ask(ctx context.Context, key ownerKey) answer {
	object, err := read(ctx, f.live, key)
	switch {
	case apierrors.IsNotFound(err) || apimeta.IsNoMatchError(err):
		return answer{}
	case err != nil:
		return answer{err: err}
	case object.UID != key.uid:
		// The owner is gone, and another object has its name.
		return answer{}
	default:
		return f.answerOf(object)
	}
}

func read(ctx context.Context, reader client.Reader, key ownerKey) (*metav1.PartialObjectMetadata, error) {
	object := &metav1.PartialObjectMetadata{}
	object.SetGroupVersionKind(key.kind)
	return object, reader.Get(ctx, key.name, object)
}
