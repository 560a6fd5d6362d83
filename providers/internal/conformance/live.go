package conformance

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/uuid"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/catalog"
	"github.com/nebula-gitops/nebula/providers"
)

// liveLifetime is when the provider itself ends an instance, even if the test is killed.
const liveLifetime = 5 * time.Minute

// Live runs the suite on a real account. LIVE_AGENT is the path of the agent, and LIVE_AGENT_IMAGE an image to run it in.
func Live(t *testing.T, usualGPU string, open func(providers.AgentProgram) providers.Provider) {
	program := providers.ReadAgentProgram(os.Getenv("LIVE_AGENT"))
	if why, _ := providers.WhyNoAgent(open(program)); why != "" {
		t.Fatalf("the agent's cases cannot run: %s", why)
	}

	Capped(t, usualGPU, Subject{
		Reopen:     func() providers.Provider { return open(program) },
		Agent:      true,
		DropsTags:  true,
		AgentImage: cmp.Or(os.Getenv("LIVE_AGENT_IMAGE"), "curlimages/curl"),
		real:       true,
	})
}

// Capped runs the suite under a spending cap, on the provider that the subject reopens. LIVE_GPU names
// a GPU to use in place of usualGPU, and LIVE_CAP_USD is the most that the run may cost at list prices.
func Capped(t *testing.T, usualGPU string, subject Subject) {
	provider := subject.Reopen()
	gpu, err := catalog.ParseAccelerator(cmp.Or(os.Getenv("LIVE_GPU"), usualGPU))
	if err != nil {
		t.Fatal(err)
	}
	limit, err := catalog.ParseMoney(cmp.Or(os.Getenv("LIVE_CAP_USD"), "1"))
	if err != nil {
		t.Fatal(err)
	}
	shape := catalog.Shape{Accelerator: gpu}
	offer := onDemandOffer(t, provider.Name(), shape)

	subject.Provider = provider
	subject.Install = "live-test-" + string(uuid.NewUUID())[:8]
	subject.Timeout = liveLifetime
	subject.Base = providers.Workload{
		Image:         "busybox",
		Lifetime:      liveLifetime,
		Shape:         shape,
		AcceleratorID: offer.AcceleratorID,
		CapacityType:  offer.CapacityType,
		Region:        offer.Region,
	}
	subject.budget = &budget{left: limit, each: offer.Rate.For(liveLifetime)}

	// Bad credentials end the test here, before any launch.
	if _, err := provider.List(t.Context(), subject.Install); err != nil {
		t.Fatal(err)
	}

	t.Cleanup(func() {
		t.Logf("at most $%s was spent", (limit - subject.budget.left).Round(4))
		if err := sweep(context.WithoutCancel(t.Context()), provider, subject.Install); err != nil {
			t.Error(err)
		}
	})
	Run(t, subject)
}

// onDemandOffer returns the built-in catalog's first on-demand offer for a shape.
func onDemandOffer(t *testing.T, provider string, shape catalog.Shape) catalog.Offer {
	offers, err := catalog.New().Offers(provider, shape, nil)
	if err != nil {
		t.Fatal(err)
	}
	first := slices.IndexFunc(offers, func(offer catalog.Offer) bool { return offer.CapacityType == v1alpha1.OnDemand })
	if first < 0 {
		t.Fatalf("%s has no on-demand offer for %+v", provider, shape)
	}
	return offers[first]
}

// budget counts each launch as if it ran for its whole lifetime.
type budget struct {
	left catalog.Money
	// each is the most that one launch can cost.
	each catalog.Money
}

// spend charges for one launch, or fails if it is unpriced or could pass the cap. A nil budget has no cap.
func (b *budget) spend() error {
	if b == nil {
		return nil
	}
	if b.each == 0 || b.each > b.left {
		return fmt.Errorf("a launch may cost $%s, and $%s is left of LIVE_CAP_USD", b.each.Round(4), b.left.Round(4))
	}
	b.left -= b.each
	return nil
}

// sweep terminates any instance that the cases' own cleanup has missed, and returns an error for each.
func sweep(ctx context.Context, provider providers.Provider, install string) error {
	instances, err := provider.List(ctx, "")
	for _, instance := range instances {
		if strings.HasPrefix(instance.Install, install) && instance.State != providers.Ended {
			terminateErr := provider.Terminate(ctx, instance.Ref, 0)
			err = errors.Join(err, fmt.Errorf("%s was still running", instance.ID), terminateErr)
		}
	}
	return err
}
