package placement

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/catalog"
	"github.com/nebula-gitops/nebula/internal/market"
	"github.com/nebula-gitops/nebula/internal/ranking"
	"github.com/nebula-gitops/nebula/reconciler/internal/lifecycle"
	"github.com/nebula-gitops/nebula/reconciler/internal/podspec"
)

// hold is why a Pod waits. It becomes an Event on the Pod.
type hold struct{ reason, message string }

func (h hold) Error() string { return h.message }

const limitReached = "LimitReached"

// notFirst holds a Pod that lacks only its turn.
var notFirst = hold{message: "another Pod is ahead of this one"}

// inLine reports whether the Pod waits in its pool's line. With no reason, it is told nothing.
func (h hold) inLine() bool {
	return slices.Contains([]string{"", limitReached, v1alpha1.BudgetExhaustedReason, v1alpha1.LedgerUnavailableReason}, h.reason)
}

// survey is a Pod's request with all that the cluster says about it. The
// controller makes it from its cache, and Explain from the API server.
type survey struct {
	request   ranking.Request
	pool      v1alpha1.NodePool
	namespace corev1.Namespace
	prices    *catalog.Catalog
	providers map[string]ranking.Provider
}

// newSurvey returns a hold if the Pod has no pool that it may use.
func newSurvey(ctx context.Context, reader client.Reader, prices *market.Catalog, pod *corev1.Pod, last *v1alpha1.NodeClaim) (*survey, error) {
	poolName, shape, err := podspec.Request(pod)
	if last != nil && pod.Spec.NodeName != "" {
		// Labels can change, and a restart must not.
		poolName = last.Spec.PoolRef
		shape, err = catalog.ShapeOf(last.Spec)
	}
	if err != nil {
		return nil, hold{"InvalidRequest", strings.ReplaceAll(err.Error(), "\n", "; ")}
	}
	s := &survey{request: ranking.Request{Shape: shape, Features: podspec.Features(pod), Seed: string(pod.UID)}}
	if err := reader.Get(ctx, client.ObjectKey{Name: poolName}, &s.pool, client.UnsafeDisableDeepCopy); apierrors.IsNotFound(err) {
		return nil, hold{"PoolNotFound", fmt.Sprintf("NodePool %q does not exist; the Pod starts when it does", poolName)}
	} else if err != nil {
		return nil, err
	}
	if err := reader.Get(ctx, client.ObjectKey{Name: pod.Namespace}, &s.namespace, client.UnsafeDisableDeepCopy); err != nil {
		return nil, err
	}
	if err := s.checkNamespace(); err != nil {
		return nil, err
	}
	if v1alpha1.Paused(s.pool.Annotations) {
		return nil, hold{"PoolPaused", fmt.Sprintf("NodePool %q is paused by its annotation %s", poolName, v1alpha1.PausedAnnotation)}
	}
	if s.prices, err = prices.Get(ctx); err != nil {
		return nil, err
	}
	return s, s.readNodes(ctx, reader, pod)
}

func (s *survey) checkNamespace() error {
	if s.pool.Spec.NamespaceSelector == nil {
		return nil
	}
	selector, err := metav1.LabelSelectorAsSelector(s.pool.Spec.NamespaceSelector)
	if err != nil {
		return hold{"InvalidPool", fmt.Sprintf("NodePool %q has an invalid namespaceSelector: %v", s.pool.Name, err)}
	}
	if !selector.Matches(labels.Set(s.namespace.Labels)) {
		return hold{"NamespaceNotAllowed", fmt.Sprintf("the namespaceSelector of NodePool %q (%s) does not match namespace %q",
			s.pool.Name, selector, s.namespace.Name)}
	}
	return nil
}

// readNodes learns of each provider from its virtual Node.
func (s *survey) readNodes(ctx context.Context, reader client.Reader, pod *corev1.Pod) error {
	s.providers = map[string]ranking.Provider{}
	for _, provider := range s.pool.Spec.Providers {
		var node corev1.Node
		if err := reader.Get(ctx, client.ObjectKey{Name: v1alpha1.NodeName(provider.Name)}, &node, client.UnsafeDisableDeepCopy); apierrors.IsNotFound(err) {
			continue
		} else if err != nil {
			return err
		}
		standing := market.ProviderOf(&node)
		if pod.Spec.NodeName == "" {
			standing.Obstacle = lifecycle.Obstacle(pod, &node)
		} else if pod.Spec.NodeName != node.Name {
			standing.Obstacle = "the Pod is bound to Node " + pod.Spec.NodeName
		}
		s.providers[provider.Name] = standing
	}
	return nil
}

func (s *survey) rank(blocks []v1alpha1.Block, used ranking.Usage) []ranking.Candidate {
	return ranking.Rank(s.request, s.pool.Spec, s.prices, ranking.State{Providers: s.providers, Blocks: blocks, Used: used})
}

// noCandidate is the short answer, for an Event. Explain has the long one.
func noCandidate(pool string, candidates []ranking.Candidate) hold {
	const shown = 4
	var reasons []string
	for _, c := range candidates[:min(shown, len(candidates))] {
		reasons = append(reasons, c.String()+": "+c.Rejection)
	}
	if len(candidates) > shown {
		reasons = append(reasons, fmt.Sprintf("and %d more (see nebula explain)", len(candidates)-shown))
	}
	return hold{"NoCandidate", fmt.Sprintf("NodePool %q has no candidate: %s", pool, strings.Join(reasons, "; "))}
}

// noRoom returns a hold if room is all that some candidate lacks.
func noRoom(pool string, candidates []ranking.Candidate) error {
	for _, c := range candidates {
		if c.NoRoom {
			return hold{limitReached, fmt.Sprintf("NodePool %q: %s; Pods start by priority, then age", pool, c.Rejection)}
		}
	}
	return nil
}
