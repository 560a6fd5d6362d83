package main

import (
	"context"
	"errors"
	"io"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"
	fakeclient "sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/providers"
	"github.com/nebula-gitops/nebula/providers/fake"
)

// unreachableProvider fails to list its instances.
type unreachableProvider struct {
	providers.Provider
}

func (unreachableProvider) Name() string { return "modal" }

func (unreachableProvider) List(context.Context, string) ([]providers.Instance, error) {
	return nil, errors.New("timed out")
}

// providerWithInstances has three instances, launched an hour apart: one that has a
// claim, an orphan, and one of another install. Its clock is not in UTC.
func providerWithInstances(t *testing.T) providers.Provider {
	t.Helper()
	clock := clocktesting.NewFakeClock(december(25, 8, 0).In(time.FixedZone("CET", 3600)))
	provider := fake.New(clock)

	for _, ref := range []providers.Ref{
		{Install: "ours", Claim: "train"},
		{Install: "ours", Claim: "gone"},
		{Install: "theirs", Claim: "other"},
	} {
		_, err := provider.Launch(t.Context(), ref, providers.Workload{})
		ok(t, err)
		clock.Step(time.Hour)
	}
	return provider
}

// clusterWithClaim is the install "ours", and has the claim "train".
func clusterWithClaim(t *testing.T) client.Reader {
	t.Helper()
	scheme := runtime.NewScheme()
	ok(t, corev1.AddToScheme(scheme))
	ok(t, v1alpha1.AddToScheme(scheme))

	system := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: metav1.NamespaceSystem, UID: "ours"}}
	claim := &v1alpha1.NodeClaim{
		ObjectMeta: metav1.ObjectMeta{Name: "train-1", UID: "train"},
		Spec:       v1alpha1.NodeClaimSpec{PodRef: v1alpha1.PodRef{Namespace: "ml", Name: "train"}, PriceUSDPerHour: "4"},
		Status:     v1alpha1.NodeClaimStatus{Phase: v1alpha1.Bound, InstanceID: "fake-train"},
	}
	return fakeclient.NewClientBuilder().WithScheme(scheme).WithObjects(system, claim).Build()
}

func listInstances(t *testing.T, format string, cluster client.Reader, enabled ...providers.Provider) outcome {
	t.Helper()
	return capture(func(stdout, stderr io.Writer) error {
		return printInstances(t.Context(), stdout, stderr, &outputFormat{name: format}, cluster, enabled)
	})
}

func TestInstancesNamesEachOwnerAndOrphan(t *testing.T) {
	cluster := clusterWithClaim(t)
	provider := providerWithInstances(t)

	expect(t, listInstances(t, formatTable, cluster, provider), outcome{Stdout: `
PROVIDER   ID           STATE     CREATED                USD_PER_HOUR   OWNER
fake       fake-train   Running   2026-12-25T08:00:00Z   4              ml/train
fake       fake-gone    Running   2026-12-25T09:00:00Z   -              none (an orphan)
`})
	expect(t, listInstances(t, formatJSON, cluster, provider), outcome{Stdout: `
[
  {
    "provider": "fake",
    "id": "fake-train",
    "state": "Running",
    "createdAt": "2026-12-25T08:00:00Z",
    "install": "ours",
    "pod": "ml/train",
    "nodeClaim": "train-1",
    "usdPerHour": "4"
  },
  {
    "provider": "fake",
    "id": "fake-gone",
    "state": "Running",
    "createdAt": "2026-12-25T09:00:00Z",
    "install": "ours",
    "orphan": true
  }
]
`})
}

func TestWithNoClusterInstancesNamesTheInstallAndNoOrphan(t *testing.T) {
	expect(t, listInstances(t, formatCSV, nil, providerWithInstances(t)), outcome{Stdout: `
provider,id,state,created,usd_per_hour,owner
fake,fake-train,Running,2026-12-25T08:00:00Z,,install ours
fake,fake-gone,Running,2026-12-25T09:00:00Z,,install ours
fake,fake-other,Running,2026-12-25T10:00:00Z,,install theirs
`})
	expect(t, nebula(t, "instances --all --providers fake -o json"), outcome{Stdout: "[]\n"})
}

func TestAProviderThatFailsHidesNoOtherAndNeverLooksEmpty(t *testing.T) {
	cluster := clusterWithClaim(t)
	working := providerWithInstances(t)
	failing := unreachableProvider{Provider: working}

	const failure = "list the instances of modal: timed out"
	expect(t, listInstances(t, formatJSON, cluster, failing), outcome{Err: failure})
	expect(t, listInstances(t, formatCSV, cluster, failing, working), outcome{Err: failure, Stdout: `
provider,id,state,created,usd_per_hour,owner
fake,fake-train,Running,2026-12-25T08:00:00Z,4,ml/train
fake,fake-gone,Running,2026-12-25T09:00:00Z,,none (an orphan)
`})
}

// providerWithVolumes lists one volume of the install "ours", or fails to.
type providerWithVolumes struct {
	providers.Provider
	providers.VolumeStore

	err error
}

func (p providerWithVolumes) ListVolumes(context.Context, string) ([]providers.Volume, error) {
	if p.err != nil {
		return nil, p.err
	}
	return []providers.Volume{{VolumeRef: providers.VolumeRef{Install: "ours", Handle: "lost", ID: "vol-1"}}}, nil
}

func TestInstancesListsVolumesAndNeedsNoRightToThem(t *testing.T) {
	cluster := clusterWithClaim(t)
	provider := providerWithVolumes{Provider: fake.New(clocktesting.NewFakeClock(december(25, 8, 0)))}
	expect(t, listInstances(t, formatCSV, cluster, provider), outcome{Stdout: `
provider,id,state,created,usd_per_hour,owner
fake,vol-1,Volume,,,none (an orphan)
`})

	provider.err = providers.Gaps{"us-east-1": &providers.Refusal{Kind: providers.Unauthorized}}
	expect(t, listInstances(t, formatJSON, cluster, provider), outcome{
		Stdout: "[]\n",
		Stderr: "warning: the credentials for fake may not list volumes, so any that it has are left out.\n",
	})
	provider.err = errors.New("timed out")
	expect(t, listInstances(t, formatJSON, cluster, provider), outcome{Err: "list the volumes of fake: timed out"})
}
