package accrual_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"strconv"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/catalog"
	"github.com/nebula-gitops/nebula/internal/pv"
)

// volume returns a PersistentVolume of vol-1 that costs $1 an hour. Its name is also its booking's key, and its owner's team.
func volume(name string, since time.Time, edits ...func(*pv.Booking)) *corev1.PersistentVolume {
	volume := &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{
		Name: name,
		UID:  types.UID("uid-" + name),
		Annotations: map[string]string{
			v1alpha1.ProviderAnnotation: "aws",
			v1alpha1.RegionAnnotation:   "us-east-1",
			v1alpha1.VolumeIDAnnotation: "vol-1",
		},
	}}
	volume.Spec.CSI = &corev1.CSIPersistentVolumeSource{Driver: v1alpha1.VolumeDriver, VolumeHandle: name}
	booking := pv.Booking{
		Key:          types.UID(name),
		Volume:       volume.UID,
		Since:        since,
		Namespace:    "ml",
		PVC:          "data",
		Pool:         "training",
		Workload:     "Job/train",
		CostLabels:   map[string]string{"team": name},
		SizeGB:       1000,
		USDPerGBHour: "0.001",
		PriceSource:  "list",
		PriceDate:    "2020-01-01",
	}
	for _, edit := range edits {
		edit(&booking)
	}
	pv.SetBooking(volume, booking)
	return volume
}

func withID(volume *corev1.PersistentVolume, id string) *corev1.PersistentVolume {
	volume.Annotations[v1alpha1.VolumeIDAnnotation] = id
	return volume
}

func unusedSince(volume *corev1.PersistentVolume, since time.Time) *corev1.PersistentVolume {
	volume.Annotations[v1alpha1.UnusedSinceAnnotation] = since.Format(time.RFC3339)
	return volume
}

func withVolumes(t *testing.T, cluster client.Client, volumes ...*corev1.PersistentVolume) client.Client {
	for _, volume := range volumes {
		ok(t, cluster.Create(t.Context(), volume.DeepCopy()))
	}
	return cluster
}

// pass is an accrual pass on a cluster that has only these volumes.
func (l *ledger) pass(now time.Time, volumes ...*corev1.PersistentVolume) {
	l.Helper()
	_, err := l.Accrue(l.Context(), withVolumes(l.T, clusterWith(), volumes...), now)
	ok(l.T, err)
}

// sweep finds these volumes with no PersistentVolume. The catalog would price each at $5 an hour.
func (l *ledger) sweep(now time.Time, ids ...string) {
	l.Helper()
	var orphans []accrual.OrphanVolume
	for _, id := range ids {
		price := catalog.VolumePrice{Unit: catalog.Rate(catalog.Dollar / 2), Source: "list"}
		orphans = append(orphans, accrual.OrphanVolume{ID: id, SizeGB: 10, Price: price})
	}
	ok(l.T, l.BookOrphanVolumes(l.Context(), "aws", orphans, now))
}

// see finds the volume with its PersistentVolume, or with nil as an orphan.
func (l *ledger) see(now time.Time, volume *corev1.PersistentVolume) {
	if volume != nil {
		l.pass(now, volume)
		return
	}
	l.pass(now)
	l.sweep(now, "vol-1")
}

func (l *ledger) costsOfTeams() map[string]string {
	costs := map[string]string{}
	for _, group := range l.sum(accrual.AllTime(), "team").Groups() {
		costs[group.Values[0]] = group.Cost.String()
	}
	return costs
}

func (l *ledger) teamsPay(want map[string]string) {
	l.Helper()
	equal(l.T, "the teams' costs", l.costsOfTeams(), want)
	equal(l.T, "the breaches", l.breaches(), nil)
}

func TestAVolumeIsBookedOnceAndEndsForGood(t *testing.T) {
	l := newLedger(t)
	a := volume("a", at(0))
	ok(t, l.BookVolume(t.Context(), a, at(1)))
	l.costs("1")
	l.pass(at(5), a)
	ok(t, l.BookVolume(t.Context(), a, at(2)))
	l.costs("5")

	ok(t, l.EndVolume(t.Context(), a, at(4)))
	ok(t, l.EndVolume(t.Context(), a, at(6)))
	ok(t, l.BookVolume(t.Context(), a, at(7)))
	l.pass(at(8), a)
	l.costs("4")

	ok(t, l.EndVolume(t.Context(), volume("never booked", at(10)), at(12)))
	l.teamsPay(map[string]string{"a": "4", "never booked": "2"})
}

func TestAnInterruptedBookingGoesOnOnlyIfItIsSeenAgain(t *testing.T) {
	l := newLedger(t)
	a := volume("a", at(0))
	ok(t, l.InterruptVolume(t.Context(), a, at(4)))
	ok(t, l.InterruptVolume(t.Context(), a, at(6)))
	l.costs("4")
	equal(t, "the rows", len(l.allCharges()), 1)

	l.pass(at(8), a)
	l.costs("8")
}

func TestOnlyOurVolumesWithABookingAreBooked(t *testing.T) {
	l := newLedger(t)
	foreign := volume("foreign", at(0))
	foreign.Spec.CSI.Driver = "ebs.csi.aws.com"
	copied := volume("copied", at(0))
	copied.UID = "another"

	l.pass(at(1), foreign, copied)
	ok(t, l.BookVolume(t.Context(), copied, at(1)))
	ok(t, l.EndVolume(t.Context(), copied, at(1)))
	equal(t, "the rows", len(l.allCharges()), 0)
}

func TestAVolumeIsNoRun(t *testing.T) {
	l := newLedger(t)
	l.pass(at(72), volume("a", at(0)))
	l.sweep(at(72), "stray")
	l.pass(at(72.1))

	equal(t, "the total", l.sum(accrual.AllTime()).Total, accrual.Total{Cost: 72 * catalog.Dollar, VolumeCost: 72 * catalog.Dollar, GBMonths: 100})
	equal(t, "stale", l.allCharges()[0].Stale(), false)

	unclaimed, unclaimedErr := l.Unclaimed(t.Context(), "aws")
	orphans, orphansErr := l.OpenOrphans(t.Context(), "aws")
	ofPod, podErr := l.RunsOfPod(t.Context(), "")
	ofClaim, claimErr := l.RunOfClaim(t.Context(), "a")
	ok(t, errors.Join(unclaimedErr, orphansErr, podErr, claimErr))
	equal(t, "the machines found", len(unclaimed)+len(orphans)+len(ofPod)+len(ofClaim.Claim), 0)
}

func TestAVolumeIsNeverBookedTwiceForOneTime(t *testing.T) {
	a := volume("a", at(0))
	b := volume("b", at(10))
	for name, tc := range map[string]struct {
		play func(*ledger)
		want map[string]string
	}{
		"the owner changes": {
			play: func(l *ledger) {
				l.pass(at(11), a)
				ok(l.T, l.EndVolume(l.Context(), a, at(10)))
				l.pass(at(12), a)
				l.pass(at(13), b)
			},
			want: map[string]string{"a": "10", "b": "3"},
		},
		"two PersistentVolumes name it, and the later one goes": {
			play: func(l *ledger) {
				l.pass(at(11), a, b)
				l.pass(at(12), a, b)
				ok(l.T, l.EndVolume(l.Context(), b, at(13)))
				l.pass(at(14), a)
				l.pass(at(15), a)
			},
			want: map[string]string{"a": "12", "b": "3"},
		},
		"it is kept, and imported again": {
			play: func(l *ledger) {
				ok(l.T, l.EndVolume(l.Context(), a, at(2)))
				l.sweep(at(5), "vol-1")
				l.sweep(at(6), "vol-1", "vol-1")
				l.pass(at(11), b)
				l.sweep(at(12))
			},
			want: map[string]string{"a": "10", "b": "1"},
		},
		"a sweep's list is from before the import": {
			play: func(l *ledger) {
				ok(l.T, l.EndVolume(l.Context(), a, at(2)))
				l.sweep(at(11), "vol-1")
				l.pass(at(12), b)
				l.sweep(at(13), "vol-1")
				l.pass(at(14), b)
			},
			want: map[string]string{"a": "11", "b": "3"},
		},
		"removed by force, with its data": {
			play: func(l *ledger) {
				l.pass(at(3), a)
				l.pass(at(4))
				l.pass(at(5))
				equal(l.T, "the outcome", l.allCharges()[0].Result(), "Interrupted")
			},
			want: map[string]string{"a": "3"},
		},
		"removed by force, found by the sweep, and deleted by hand": {
			play: func(l *ledger) {
				l.pass(at(3), a)
				l.pass(at(4))
				l.sweep(at(4.01), "vol-1")
				l.sweep(at(6), "vol-1")
				l.sweep(at(7))
				l.sweep(at(8))
			},
			want: map[string]string{"a": "6"},
		},
		"removed by force, and restored with etcd": {
			play: func(l *ledger) {
				l.pass(at(3), a)
				l.pass(at(4))
				l.sweep(at(5), "vol-1")
				l.pass(at(7), a)
				l.pass(at(8), a)
				ok(l.T, l.EndVolume(l.Context(), a, at(9)))
				l.pass(at(10), a)
			},
			want: map[string]string{"a": "9"},
		},
		"a restore of etcd loses its booking, and it gets a new one": {
			play: func(l *ledger) {
				l.pass(at(3), a)
				l.pass(at(3.01), volume("again", at(0)))
				l.pass(at(3.02), volume("again", at(0)))
			},
			want: map[string]string{"a": "3", "again": "0.02"},
		},
		"it is deleted before a pass has missed the lost booking": {
			play: func(l *ledger) {
				l.pass(at(3), a)
				ok(l.T, l.EndVolume(l.Context(), volume("again", at(0)), at(4)))
				l.pass(at(5))
			},
			want: map[string]string{"a": "3", "again": "1"},
		},
		"the ledger has never seen it": {
			play: func(l *ledger) {
				l.sweep(at(1), "vol-1")
				ok(l.T, l.BookOrphanVolumes(l.Context(), "runpod", nil, at(2)))
				l.sweep(at(3), "vol-1")
			},
			want: map[string]string{accrual.Unallocated: "10"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			l := newLedger(t)
			tc.play(l)
			l.teamsPay(tc.want)
		})
	}
}

func TestAnyLifeOfAVolumeCostsItsWholeTimeAndItsPeriodsAddUp(t *testing.T) {
	for seed := range uint64(5) {
		l := newLedger(t)
		dice := rand.New(rand.NewPCG(seed, 0))
		week := accrual.PeriodAt(v1alpha1.Weekly, at(0))
		current := volume("first", at(0))
		l.pass(at(0), current)

		now := at(0)
		for step := range 60 {
			now = now.Add(time.Duration(1+dice.IntN(20)) * time.Hour)
			if !now.Before(week.To) {
				l.closePeriod(week)
				week = week.Next()
			}
			switch choice := dice.IntN(5); {
			case choice == 0 && current != nil:
				ok(t, l.EndVolume(t.Context(), current, now))
				current = nil
			case choice == 1:
				current = nil
			case choice == 2:
				current = volume(strconv.Itoa(step), now)
			}
			l.see(now, current)
		}
		l.costs(strconv.Itoa(int(now.Sub(at(0)).Hours())))
		equal(t, "the breaches", l.breaches(), nil)
	}
}

// withoutVolumes is a cluster that refuses to list PersistentVolumes.
type withoutVolumes struct{ client.Reader }

func (c withoutVolumes) List(ctx context.Context, list client.ObjectList, options ...client.ListOption) error {
	if _, volumes := list.(*corev1.PersistentVolumeList); volumes {
		return errors.New("forbidden")
	}
	return c.Reader.List(ctx, list, options...)
}

func TestOneFaultKeepsNothingElseOutOfTheLedger(t *testing.T) {
	l := newLedger(t)
	garbled := withID(volume("garbled", at(0), func(b *pv.Booking) { b.USDPerGBHour = "cheap" }), "vol-2")
	huge := withID(volume("huge", at(0), func(b *pv.Booking) { b.USDPerGBHour = "999999999" }), "vol-3")
	cluster := withVolumes(t, clusterWith(running("run", "10", at(0))), garbled, huge, volume("sound", at(0)))

	_, err := l.Accrue(t.Context(), cluster, at(1))
	refused(t, err, "PersistentVolume garbled")
	refused(t, err, "PersistentVolume huge")
	l.costs("11")

	for _, hour := range []float64{2, 3} {
		_, err = l.Accrue(t.Context(), withoutVolumes{cluster}, at(hour))
		refused(t, err, "list PersistentVolumes: forbidden")
	}
	l.costs("31")
	equal(t, "the volume's outcome", l.allCharges()[1].Outcome, "")

	_, err = l.Accrue(t.Context(), withVolumes(t, clusterWith(running("bad", "dear", at(0))), volume("sound", at(0))), at(4))
	refused(t, err, "NodeClaim bad")
	l.costs("34")

	ok(t, l.EndVolume(t.Context(), garbled, at(4)))
	equal(t, "the unpriced volumes", l.sum(accrual.AllTime()).UnpricedVolumes, 1)
}

func TestTheTimesWithoutUseOutlastTheAnnotation(t *testing.T) {
	l := newLedger(t)
	l.pass(at(10), unusedSince(volume("a", at(0)), at(2)))
	l.pass(at(11), volume("a", at(0)))
	l.pass(at(20), unusedSince(volume("a", at(0)), at(15)))
	ok(t, l.EndVolume(t.Context(), unusedSince(volume("a", at(0)), at(15)), at(21)))
	l.sweep(at(30), "vol-1")
	l.sweep(at(40), "vol-1")

	charge := l.allCharges()[0]
	ok(t, l.Read(t.Context(), func(v accrual.View) error {
		unused, err := v.Unused(accrual.AllTime())
		equal(t, "the times", unused.Of(charge), []accrual.Span{{From: at(2), To: at(10)}, {From: at(15), To: at(40)}})
		return err
	}))
}

func TestAVolumeIsAStorageRowInFOCUS(t *testing.T) {
	l := newLedger(t)
	negotiated := func(b *pv.Booking) { b.ListUSDPerGBHour = "0.002" }
	free := func(b *pv.Booking) { b.USDPerGBHour = "" }
	// December ends at hour 264.
	l.pass(at(300), volume("a", at(192), negotiated), withID(volume("b", at(264), negotiated, free), "vol-2"))
	charges := l.allCharges()

	equal(t, "the amounts",
		focusCells(t, charges, "PricingQuantity", "PricingUnit", "ListUnitPrice", "ListCost", "ContractedUnitPrice", "BilledCost", "x_VolumeCost", "x_MachineCost"),
		[]string{
			"100.000000000000|GB-Months|1.44|144|0.72|72|72|0",
			"50.000000000000|GB-Months|1.44|72|0.72|36|36|0",
			"50.000000000000|GB-Months|1.44|72|0|0|0|0",
		})
	equal(t, "the names",
		focusCells(t, charges, "ServiceCategory", "ServiceSubcategory", "SkuId", "SkuPriceId", "ResourceId", "ResourceName", "ResourceType", "Tags")[0],
		`Storage|Block Storage|aws/volume|aws/volume/us-east-1|vol-1|data|Volume|{"team":"a"}`)
}

func TestACostLabelKeepsItsNameFromTheGroupingsOfVolumes(t *testing.T) {
	l := newLedger(t)
	claim := running("a", "10", at(0))
	claim.Spec.CostLabels = map[string]string{"kind": "research"}
	l.book(at(1), claim)

	ok(t, accrual.CheckCostLabels([]string{"kind", "volume"}))
	resolved, err := l.ResolveDimensions(t.Context(), []string{"kind", "volume", "pool"})
	ok(t, err)
	equal(t, "the dimensions", resolved, []string{"kind", accrual.ByVolume, "pool"})
}

func TestVolumesJoinTheFirstReleasesLedger(t *testing.T) {
	m := newFirstRelease(t)
	m.start()
	m.accrue(at(170))
	m.holdsTheFirstReleasesHistory()
	equal(t, "the machines' cost", m.sum(accrual.AllTime(), accrual.ByKind).Of("machine").Cost, 1711*catalog.Dollar)

	// Eight of the volume's hours are in the week that the first release closed.
	withVolumes(t, m.cluster, volume("a", at(160)))
	m.accrue(at(171))
	m.costs("1732")
	equal(t, "the next week", m.closePeriod(accrual.PeriodAt(v1alpha1.Weekly, at(168))), "41")
	equal(t, "the breaches", m.breaches(), nil)
}
