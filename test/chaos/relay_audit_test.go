package chaos_test

import (
	"context"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
)

// The rules for relays, as a breach begins.
const (
	relayLate     = "a machine bought before its relay ran"
	unguarded     = "a relay that serves with no mirror"
	addressReused = "a relay deleted while its Pod had its address"
)

// relayEvidence is what the relays' node has seen.
type relayEvidence struct {
	// relayRan has when a claim's first relay began to run, by the claim's UID.
	relayRan map[types.UID]time.Time
	// unguarded has the relays that were told of their machine while they had no mirror.
	unguarded []string
	// deletedInUse has those that the manager deleted while their Pod showed their address.
	deletedInUse []string
}

func (k *kubelet) evidence() relayEvidence {
	k.mu.Lock()
	defer k.mu.Unlock()
	return relayEvidence{relayRan: maps.Clone(k.seen.relayRan), unguarded: slices.Clone(k.seen.unguarded), deletedInUse: slices.Clone(k.seen.deletedInUse)}
}

// guard returns a way to the API server that looks at the cluster just before the manager changes a relay.
func (k *kubelet) guard(next http.RoundTripper) http.RoundTripper {
	return roundTripper(func(r *http.Request) (*http.Response, error) {
		name, isRelay := strings.CutPrefix(r.URL.Path, "/api/v1/namespaces/"+v1alpha1.Namespace+"/pods/")
		key := client.ObjectKey{Namespace: v1alpha1.Namespace, Name: name}
		var list *[]string
		switch {
		case isRelay && r.Method == http.MethodPatch && k.lacksMirror(r.Context(), key):
			list = &k.seen.unguarded
		case isRelay && r.Method == http.MethodDelete && k.isInUse(r.Context(), key):
			list = &k.seen.deletedInUse
		}

		response, err := next.RoundTrip(r)
		if list != nil && err == nil && response.StatusCode == http.StatusOK {
			k.mu.Lock()
			defer k.mu.Unlock()
			*list = append(*list, name+" at "+time.Now().UTC().Format(instant))
		}
		return response, err
	})
}

func (k *kubelet) lacksMirror(ctx context.Context, relay client.ObjectKey) bool {
	return apierrors.IsNotFound(k.cluster.Get(ctx, relay, &networkingv1.NetworkPolicy{}))
}

func (k *kubelet) isInUse(ctx context.Context, key client.ObjectKey) bool {
	var relay corev1.Pod
	if err := k.cluster.Get(ctx, key, &relay); err != nil || relay.Status.Phase != corev1.PodRunning {
		return false
	}
	namespace, nameAndUID, _ := strings.Cut(relay.Annotations[v1alpha1.RelayPodAnnotation], "/")
	name, _, _ := strings.Cut(nameAndUID, "/")
	var pod corev1.Pod
	err := k.cluster.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, &pod)
	return err == nil && pod.Status.PodIP == relay.Status.PodIP
}

func (e evidence) hasRelay(m machine) bool { return m.hasAgent && e.census[m.pod].hasPort }

func (a *auditor) checkRelays() {
	for _, m := range a.machines {
		ran := a.relayRan[m.claim]
		a.must(!a.hasRelay(m) || !ran.IsZero() && ran.Before(m.created), relayLate, "%v, whose relay ran from %s", m, ran.UTC().Format(instant))
	}
	a.must(len(a.unguarded) == 0, unguarded, "%q", a.unguarded)
	a.must(len(a.deletedInUse) == 0, addressReused, "%q", a.deletedInUse)
}
