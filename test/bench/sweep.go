package main

import (
	"context"
	"errors"
	"fmt"
	"net/http/httptest"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/internal/kube"
	"github.com/nebula-gitops/nebula/providers"
	"github.com/nebula-gitops/nebula/test/internal/stack"
)

// timeSweep times the sweep at its worst: the cluster has lost every claim, and half of their machines still run.
func timeSweep(ctx context.Context, s size, watch *stopwatch) error {
	cloud := &processCloud{instances: map[types.UID]providers.Instance{}}
	server := httptest.NewServer(cloud)
	defer server.Close()

	setup := func(ctx context.Context, c *cluster) error {
		if err := c.loseClaims(ctx, s.pods(), cloud); err != nil {
			return err
		}
		return c.startRig(ctx, server.URL)
	}
	return inNewCluster(ctx, setup, func(ctx context.Context, c *cluster) error {
		err := stack.Until(ctx, "the sweep to ask for approval", func(ctx context.Context) error {
			var events corev1.EventList
			err := c.Client.List(ctx, &events, client.MatchingFields{"reason": "SweepNeedsApproval"})
			if len(events.Items) == 0 {
				return errors.Join(err, errors.New("there is no such Event"))
			}
			return nil
		})
		if err != nil {
			return err
		}
		watch.note("a sweep, with every claim lost", time.Since(cloud.firstAsked()).Seconds())
		return c.checkOrphansBooked(ctx, s.pods()/2)
	})
}

// loseClaims books runs that no claim stands for, and gives every second one a machine.
func (c *cluster) loseClaims(ctx context.Context, count int, cloud *processCloud) error {
	install, err := kube.InstallID(ctx, c.Client)
	if err != nil {
		return err
	}
	start := time.Now().Add(-time.Hour)
	claims := make([]v1alpha1.NodeClaim, count)
	for n := range claims {
		claim := pastClaim(n, teamName(0), start)
		claim.Status = v1alpha1.NodeClaimStatus{Phase: v1alpha1.Bound, InstanceID: claim.Status.InstanceID, StartedAt: claim.Status.StartedAt}
		claims[n] = claim
		if n%2 == 1 {
			ref := providers.Ref{Install: install, Claim: claim.UID, ID: claim.Status.InstanceID}
			cloud.instances[claim.UID] = providers.Instance{Ref: ref, State: providers.Running, CreatedAt: start, StartedAt: start}
		}
	}

	ledger, err := accrual.Create(ctx, c.DataDir())
	if err != nil {
		return err
	}
	defer ledger.Close()
	_, err = ledger.Book(ctx, start.Add(time.Minute), claims...)
	return err
}

func (c *cluster) checkOrphansBooked(ctx context.Context, want int) error {
	ledger, err := accrual.Open(ctx, c.DataDir())
	if err != nil {
		return err
	}
	defer ledger.Close()
	booked, err := ledger.OpenOrphans(ctx, "fake")
	if err == nil && len(booked) != want {
		return fmt.Errorf("the ledger has %d of %d orphans", len(booked), want)
	}
	return err
}
