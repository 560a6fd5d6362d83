package volumes

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/record"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/internal/market"
	"github.com/nebula-gitops/nebula/internal/pv"
	"github.com/nebula-gitops/nebula/providers"
	"github.com/nebula-gitops/nebula/reconciler/internal/cloud"
	"github.com/nebula-gitops/nebula/reconciler/internal/waits"
)

// Sweeper compares one provider's volumes with the PersistentVolumes. It reports and books a volume that has none, and deletes nothing.
type Sweeper struct {
	Cloud cloud.Volumes
	// Client reads from the cache, and Live from the API server.
	Client      client.Reader
	Live        client.Reader
	Provisioner *Provisioner
	Catalog     *market.Catalog
	Ledger      *accrual.Ledger
	Events      record.EventRecorder
	Orphans     *prometheus.GaugeVec
	// Suspects gets the name of each PersistentVolume whose volume the provider does not show.
	Suspects chan<- event.TypedGenericEvent[string]
	Clock    clock.Clock
	Interval time.Duration
}

// NewOrphans registers the gauge that all providers' sweepers share.
func NewOrphans(registry prometheus.Registerer) *prometheus.GaugeVec {
	return promauto.With(registry).NewGaugeVec(prometheus.GaugeOpts{
		Name: "nebula_orphan_volumes",
		Help: "Volumes that this install has made, and that have no PersistentVolume.",
	}, []string{"provider"})
}

// Start sweeps until the context ends.
func (s *Sweeper) Start(ctx context.Context) error {
	failing := false
	sweep := func(ctx context.Context) {
		err := s.sweep(ctx)
		// An account that is not set up for volumes fails each time.
		if err != nil && !failing && ctx.Err() == nil {
			log.FromContext(ctx).Error(err, "The sweep of volumes failed", "provider", s.Cloud.Name())
		}
		failing = err != nil
	}
	sweep(ctx)
	// Placement goes by the cache, which needs a moment to show a PersistentVolume that was written again.
	<-s.Clock.After(moment)
	s.Provisioner.swept.Store(s.Cloud.Name(), nil)
	waits.Every(ctx, s.Clock, s.Interval, sweep)
	return nil
}

func (s *Sweeper) sweep(ctx context.Context) error {
	listed, listErr := s.Cloud.ListVolumes(ctx)
	if !cloud.Usable(listErr) {
		return listErr
	}
	records, err := ListRecords(ctx, s.Client)
	if err != nil {
		return err
	}
	s.suspectUnlisted(ctx, records, listed)

	orphans, err := s.confirm(ctx, records.without(s.Cloud.Name(), listed))
	if err != nil {
		return err
	}
	orphans, err = s.Provisioner.takeBack(ctx, s.Cloud.Name(), orphans)
	if err != nil {
		return err
	}
	s.report(ctx, orphans)
	if listErr != nil {
		// The ledger would take a volume that the list lacks for deleted.
		return listErr
	}
	return s.book(ctx, orphans)
}

// suspectUnlisted asks by id, as no list has an import.
func (s *Sweeper) suspectUnlisted(ctx context.Context, records Records, listed []providers.Volume) {
	ids := sets.New[string]()
	for _, volume := range listed {
		ids.Insert(volume.ID)
	}
	for _, volume := range records.All(s.Cloud.Name()) {
		if !isVerified(volume) || ids.Has(pv.ID(volume)) {
			continue
		}
		if _, err := s.Cloud.GetVolume(ctx, pv.Ref(s.Cloud.Install(), volume)); !errors.Is(err, providers.ErrNoVolume) {
			continue
		}
		s.Provisioner.Memory.noteMissing(volume.Name, s.Clock.Now())
		select {
		case s.Suspects <- event.TypedGenericEvent[string]{Object: volume.Name}:
		case <-ctx.Done():
		}
	}
}

// confirm has a second look, as a PersistentVolume may be too new for the cache, or have gone with its volume since the list.
func (s *Sweeper) confirm(ctx context.Context, suspects []providers.Volume) ([]providers.Volume, error) {
	if len(suspects) == 0 {
		return nil, nil
	}
	live, err := ListRecords(ctx, s.Live)
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(live.without(s.Cloud.Name(), suspects), func(volume providers.Volume) bool {
		_, err := s.Cloud.GetVolume(ctx, volume.VolumeRef)
		return errors.Is(err, providers.ErrNoVolume)
	}), nil
}

func (s *Sweeper) report(ctx context.Context, orphans []providers.Volume) {
	s.Orphans.WithLabelValues(s.Cloud.Name()).Set(float64(len(orphans)))
	var node corev1.Node
	if len(orphans) == 0 || s.Client.Get(ctx, client.ObjectKey{Name: v1alpha1.NodeName(s.Cloud.Name())}, &node) != nil {
		return
	}
	s.Events.Eventf(&node, corev1.EventTypeWarning, "OrphanVolumes",
		"volumes with no PersistentVolume: %d, such as %s. They are billed, and Nebula never deletes them: see `nebula instances --providers %s`",
		len(orphans), orphans[0].ID, s.Cloud.Name())
}

func (s *Sweeper) book(ctx context.Context, orphans []providers.Volume) error {
	prices, err := s.Catalog.Get(ctx)
	if err != nil {
		return err
	}
	var priced []accrual.OrphanVolume
	for _, orphan := range orphans {
		price := priceOf(prices, s.Cloud.Name(), orphan.Region, orphan.OtherType)
		priced = append(priced, accrual.OrphanVolume{ID: orphan.ID, Region: orphan.Region, SizeGB: orphan.SizeGB, Price: price})
	}
	return s.Ledger.BookOrphanVolumes(ctx, s.Cloud.Name(), priced, s.Clock.Now())
}
