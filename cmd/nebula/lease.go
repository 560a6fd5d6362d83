package main

import (
	"os"
	"path/filepath"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coordinationv1 "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/leaderelection/resourcelock"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
)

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
