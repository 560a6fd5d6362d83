package main

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coordinationv1 "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/internal/kube"
)

// lead runs work once this is the cluster's one manager, and gives the lease up only when work has returned.
// controller-runtime's own election has no step between the lease and the controllers, where the ledger must be checked.
func lead(ctx context.Context, lease resourcelock.Interface, work func(context.Context) error) error {
	elected := make(chan context.Context, 1)
	elector, err := leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
		Lock:            lease,
		LeaseDuration:   kube.LeaseDuration,
		RenewDeadline:   30 * time.Second,
		RetryPeriod:     5 * time.Second,
		ReleaseOnCancel: true,
		Callbacks: leaderelection.LeaderCallbacks{
			OnStartedLeading: func(term context.Context) { elected <- term },
			OnStoppedLeading: func() {},
		},
	})
	if err != nil {
		return err
	}

	// The election outlasts a signal, so that the lease is renewed while the manager shuts down.
	campaign, resign := context.WithCancel(context.WithoutCancel(ctx))
	var election sync.WaitGroup
	election.Go(func() { elector.Run(campaign) })
	defer election.Wait()
	defer resign()

	select {
	case <-ctx.Done():
		return nil
	case term := <-elected:
		return workDuring(ctx, term, work)
	}
}

// workDuring returns as soon as the term ends, which means that the lease was lost. It does not wait
// for work to shut down, as another manager may take over before that is done. The process must then exit.
func workDuring(ctx, term context.Context, work func(context.Context) error) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	done := make(chan error, 1)
	go func() { done <- work(ctx) }()

	select {
	case err := <-done:
		return err
	case <-term.Done():
		return errors.New("the lease was lost, so another manager may be running")
	}
}

// newLease names the holder by its host and its data folder. The caller must have the lock on that
// folder: a restart on the same host is then surely alone, and need not wait for its own lease to expire.
func newLease(config *rest.Config, dataDir string) (resourcelock.Interface, error) {
	host, err := os.Hostname()
	if err != nil {
		return nil, err
	}
	dataDir, err = filepath.Abs(dataDir)
	if err != nil {
		return nil, err
	}

	config = rest.CopyConfig(config)
	// One call that hangs must not lose the lease.
	config.Timeout = 10 * time.Second
	leases, err := coordinationv1.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	return &resourcelock.LeaseLock{
		Client:     leases,
		LeaseMeta:  metav1.ObjectMeta{Namespace: v1alpha1.Namespace, Name: v1alpha1.LeaseName},
		LockConfig: resourcelock.ResourceLockConfig{Identity: host + ":" + dataDir},
	}, nil
}
