package main

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coordinationv1 "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
)

// lead runs work once this is the cluster's one manager, and gives the lease up only
// when that has returned. The caller must hold the lock on dataDir: a restart on the
// same host and folder is then surely alone, and need not wait its own lease out.
func lead(ctx context.Context, config *rest.Config, dataDir string, work func(context.Context) error) error {
	config = rest.CopyConfig(config)
	// So that one call which hangs does not lose the lease.
	config.Timeout = 10 * time.Second
	leases, clientErr := coordinationv1.NewForConfig(config)
	host, hostErr := os.Hostname()
	dataDir, dirErr := filepath.Abs(dataDir)
	if err := errors.Join(clientErr, hostErr, dirErr); err != nil {
		return err
	}
	elected, released := make(chan context.Context, 1), make(chan struct{})
	elector, err := leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
		Lock: &resourcelock.LeaseLock{
			Client: leases, LeaseMeta: metav1.ObjectMeta{Namespace: v1alpha1.Namespace, Name: v1alpha1.LeaseName},
			LockConfig: resourcelock.ResourceLockConfig{Identity: host + ":" + dataDir},
		},
		LeaseDuration: time.Minute, RenewDeadline: 30 * time.Second, RetryPeriod: 5 * time.Second, ReleaseOnCancel: true,
		Callbacks: leaderelection.LeaderCallbacks{OnStartedLeading: func(term context.Context) { elected <- term }, OnStoppedLeading: func() {}},
	})
	if err != nil {
		return err
	}
	campaign, resign := context.WithCancel(context.WithoutCancel(ctx))
	go func() { elector.Run(campaign); close(released) }()
	defer func() { resign(); <-released }()

	select {
	case <-ctx.Done():
		return nil
	case term := <-elected:
		working, stop := context.WithCancel(ctx)
		defer stop()
		context.AfterFunc(term, stop)
		if err = work(working); term.Err() != nil {
			return errors.New("the lease was lost, so another manager may be running")
		} else if ctx.Err() != nil && errors.Is(err, context.Canceled) {
			return nil
		}
		return err
	}
}
