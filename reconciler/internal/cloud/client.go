// Package cloud is the manager's link to its providers. It makes the calls, and
// remembers what this process has heard. All that it remembers is safe to lose.
package cloud

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"k8s.io/apimachinery/pkg/types"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/providers"
	"github.com/nebula-gitops/nebula/reconciler/internal/lifecycle"
)

// Metrics are the series about provider calls. All providers share one.
type Metrics struct {
	calls    *prometheus.CounterVec
	launches *prometheus.CounterVec
	up       *prometheus.GaugeVec
}

// NewMetrics registers the series.
func NewMetrics(registry prometheus.Registerer) Metrics {
	factory := promauto.With(registry)
	return Metrics{
		calls: factory.NewCounterVec(prometheus.CounterOpts{
			Name: "nebula_provider_calls_total",
			Help: "Calls of a provider's adapter, each of which may be several requests.",
		}, []string{"provider", "call"}),
		launches: factory.NewCounterVec(prometheus.CounterOpts{
			Name: "nebula_launches_total",
			Help: "Attempts that were sent to a provider.",
		}, []string{"provider"}),
		up: factory.NewGaugeVec(prometheus.GaugeOpts{
			Name: "nebula_provider_up",
			Help: "1 while the provider's instances can be listed.",
		}, []string{"provider"}),
	}
}

// Client is one provider, as one install uses it. Each call has a deadline, and is counted.
type Client struct {
	provider     providers.Provider
	capabilities providers.Capabilities
	install      string
	metrics      Metrics
	recalled     recalled
}

// NewClient takes the id of the install whose instances the client may touch.
func NewClient(provider providers.Provider, install string, metrics Metrics) *Client {
	// The series starts at zero, or a rate would miss the first launch.
	metrics.launches.WithLabelValues(provider.Name())
	return &Client{
		provider:     provider,
		capabilities: provider.Capabilities(),
		install:      install,
		metrics:      metrics,
		recalled:     recalled{byClaim: map[types.UID]providers.Instance{}, booked: map[types.UID]bool{}},
	}
}

// Name is the provider's.
func (c *Client) Name() string { return c.provider.Name() }

// Capabilities are the provider's.
func (c *Client) Capabilities() providers.Capabilities { return c.capabilities }

// Account is the one that the provider's credentials are for. It may be unknown.
func (c *Client) Account() string { return providers.AccountOf(c.provider) }

// Ref identifies a claim's instance.
func (c *Client) Ref(claim *v1alpha1.NodeClaim) providers.Ref {
	return lifecycle.InstanceRef(c.install, claim)
}

// Install is the id that the client's instances carry.
func (c *Client) Install() string { return c.install }

// begin counts a call, and gives it its deadline.
func (c *Client) begin(ctx context.Context, call string) (context.Context, context.CancelFunc) {
	c.metrics.calls.WithLabelValues(c.Name(), call).Inc()
	return context.WithTimeout(ctx, c.capabilities.CallTimeout)
}

func (c *Client) launch(ctx context.Context, ref providers.Ref, workload providers.Workload) (providers.Instance, error) {
	ctx, cancel := c.begin(ctx, "launch")
	defer cancel()
	return c.provider.Launch(ctx, ref, workload)
}

// Get returns the record of one instance, or providers.ErrNotFound.
func (c *Client) Get(ctx context.Context, ref providers.Ref) (providers.Instance, error) {
	ctx, cancel := c.begin(ctx, "get")
	defer cancel()
	return c.provider.Get(ctx, ref)
}

// List returns the install's instances. With an error, they are of use only if Usable says so.
func (c *Client) List(ctx context.Context) ([]providers.Instance, error) {
	ctx, cancel := c.begin(ctx, "list")
	defer cancel()
	instances, err := c.provider.List(ctx, c.install)
	// A fault in an adapter must not hand another cluster's machines to the sweep.
	foreign := func(instance providers.Instance) bool { return instance.Install != c.install }
	return slices.DeleteFunc(instances, foreign), err
}

// Usable reports whether a list can be used despite its error. One that lacks
// some regions can, as nothing follows from an instance being left out.
func Usable(listErr error) bool {
	_, partial := errors.AsType[providers.Gaps](listErr)
	return listErr == nil || partial
}

// Terminate asks for an instance's end. An instance that is not found is no error.
func (c *Client) Terminate(ctx context.Context, ref providers.Ref, grace time.Duration) error {
	ctx, cancel := c.begin(ctx, "terminate")
	defer cancel()
	err := c.provider.Terminate(ctx, ref, grace)
	if errors.Is(err, providers.ErrNotFound) {
		return nil
	}
	return err
}

// Forget drops what the provider keeps of an ended instance, if it keeps anything.
func (c *Client) Forget(ctx context.Context, ref providers.Ref) error {
	forgetter, keeps := c.provider.(providers.Forgetter)
	if !keeps {
		return nil
	}
	ctx, cancel := c.begin(ctx, "forget")
	defer cancel()
	return forgetter.Forget(ctx, ref)
}

// Kept returns the claims for which the provider stores something that List does not show.
func (c *Client) Kept(ctx context.Context) ([]providers.Ref, error) {
	keeper, keeps := c.provider.(providers.Keeper)
	if !keeps {
		return nil, nil
	}
	ctx, cancel := c.begin(ctx, "kept")
	defer cancel()
	return keeper.Kept(ctx, c.install)
}
