package accrual_test

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/catalog"
)

func TestAVolumeIsPaidForOnceAcrossARestore(t *testing.T) {
	for name, tc := range map[string]struct {
		afterLoss func(m *managed)
		want      map[string]string
	}{
		"it goes on":         {func(m *managed) { m.pass(at(9), volume("a", at(0))) }, map[string]string{"a": "9"}},
		"it is deleted":      {func(m *managed) { ok(t, m.EndVolume(t.Context(), volume("a", at(0)), at(7))) }, map[string]string{"a": "7"}},
		"it had a new owner": {func(m *managed) { m.pass(at(9), volume("b", at(3))) }, map[string]string{"a": "3", "b": "6"}},
		"it was an orphan": {func(m *managed) {
			m.sweep(at(6), "vol-1")
			m.sweep(at(8), "vol-1")
		}, map[string]string{"a": "8"}},
	} {
		t.Run(name, func(t *testing.T) {
			m := newUnstarted(t)
			m.cluster = clusterWith()
			m.start()
			m.pass(at(2), volume("a", at(0)))
			backup := m.saved()
			m.loseDisk(at(5))
			tc.afterLoss(m)

			m.restoreTwice(backup, at(10), tc.want)
		})
	}
}

// restoreTwice wants the teams to pay the same after each restore.
func (m *managed) restoreTwice(backup []byte, now time.Time, want map[string]string) {
	m.Helper()
	m.restore(backup, accrual.RestoreOptions{}, now)
	m.teamsPay(want)
	m.restore(backup, accrual.RestoreOptions{}, now.Add(time.Hour))
	m.teamsPay(want)
}

// loseHandover returns a ledger that was restored from before a's volume went to b at hour 3, and a copy from after that.
func loseHandover(t *testing.T, copyIsLonger bool) (*managed, []byte) {
	m := newUnstarted(t)
	m.cluster = clusterWith()
	m.start()
	m.pass(at(2), volume("a", at(0)))
	older := m.saved()
	m.pass(at(4), volume("b", at(3)))
	if copyIsLonger {
		m.closePeriod(accrual.PeriodAt(v1alpha1.Weekly, at(-1)))
	}
	newer := m.saved()
	m.loseDisk(at(6))
	m.restore(older, accrual.RestoreOptions{}, at(6))
	return m, newer
}

func TestAVolumeThatChangedHandsInAGapIsPaidForByEachOwner(t *testing.T) {
	orphaned := func(m *managed) {
		m.pass(at(7))
		m.sweep(at(8), "vol-1")
	}
	for name, tc := range map[string]struct {
		afterLoss func(m *managed)
		want      map[string]string
	}{
		"the new owner keeps it": {func(m *managed) { m.pass(at(9), volume("b", at(3))) }, map[string]string{"a": "3", "b": "6"}},
		"a third owner has it":   {func(m *managed) { m.pass(at(9), volume("c", at(5))) }, map[string]string{"a": "3", "b": "2", "c": "4"}},
		"it is an orphan":        {orphaned, map[string]string{"a": "3", "b": "5"}},
		"it is an orphan twice": {func(m *managed) {
			orphaned(m)
			m.sweep(at(8.5))
			m.sweep(at(9), "vol-1")
		}, map[string]string{"a": "3", "b": "6"}},
		"its PersistentVolume comes back": {func(m *managed) {
			orphaned(m)
			m.pass(at(9), volume("b", at(3)))
		}, map[string]string{"a": "3", "b": "6"}},
		"the orphan is deleted": {func(m *managed) {
			orphaned(m)
			m.sweep(at(9))
		}, map[string]string{"a": "3", "b": "5"}},
	} {
		for _, backupIsLonger := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s, and the backup is longer: %t", name, backupIsLonger), func(t *testing.T) {
				m, newer := loseHandover(t, backupIsLonger)
				tc.afterLoss(m)

				m.restoreTwice(newer, at(171), tc.want)
			})
		}
	}
}

// The twin sees the same life, and never loses its disk.
func TestAnyLifeOfAVolumeCostsEachOwnerTheSameAfterRestores(t *testing.T) {
	for seed := range uint64(8) {
		dice := rand.New(rand.NewPCG(seed, 0))
		twin := newLedger(t)
		m := newUnstarted(t)
		m.cluster = clusterWith()
		m.start()

		now := at(1)
		current := volume("first", now)
		live := func() {
			for range 1 + dice.IntN(4) {
				now = now.Add(time.Duration(1+dice.IntN(5)) * time.Hour)
				last := current
				switch dice.IntN(3) {
				case 0:
					current = volume(now.Format("02T15"), now)
				case 1:
					current = nil
				}
				ends := last != nil && last != current && dice.IntN(2) == 0
				for _, l := range []*ledger{twin, m.ledger} {
					if ends {
						ok(t, l.EndVolume(t.Context(), last, now))
					}
					l.see(now, current)
				}
			}
		}

		empty := m.saved()
		twin.see(now, current)
		m.see(now, current)
		live()
		older := m.saved()
		live()
		if dice.IntN(2) == 0 {
			// This makes the newest copy the longer side of a merge.
			m.closePeriod(accrual.PeriodAt(v1alpha1.Weekly, at(-1)))
		}
		newest := m.saved()
		m.loseDisk(now)
		live()
		backups := [][]byte{empty, older, newest, newest}
		dice.Shuffle(len(backups), func(i, j int) { backups[i], backups[j] = backups[j], backups[i] })
		for _, backup := range backups {
			m.restore(backup, accrual.RestoreOptions{}, now)
			live()
		}

		t.Log("with the seed", seed)
		m.teamsPay(twin.costsOfTeams())
	}
}

func TestTheNextReportCorrectsTheOwnerOfAVolume(t *testing.T) {
	m, newer := loseHandover(t, false)
	m.pass(at(170), volume("c", at(5)))
	m.closePeriod(accrual.PeriodAt(v1alpha1.Weekly, at(0)))

	m.restore(newer, accrual.RestoreOptions{}, at(171))

	adjustments := map[string]string{}
	ok(t, m.Read(t.Context(), func(v accrual.View) error {
		statement, err := v.Statement("weekly", accrual.PeriodAt(v1alpha1.Weekly, at(170)).Span)
		for _, charge := range statement.Charges {
			if charge.Adjustment {
				adjustments[charge.Labels["team"]] = charge.Cost.String()
			}
		}
		return err
	}))
	equal(t, "the adjustments", adjustments, map[string]string{"a": "-2", "b": "2"})
}

func TestIdleTimeFromBothSidesOfALossStaysInItsHours(t *testing.T) {
	m := newUnstarted(t)
	m.cluster = clusterWith(running("a", "10", at(0)))
	m.start()
	m.accrue(at(2))
	m.sample(1, 2, 0)
	m.sample(2, 2, 2)
	backup := m.saved()
	m.loseDisk(at(3))
	m.sample(3, 2, 4)
	m.sample(4, 4, 4)
	m.accrue(at(4))

	m.restore(backup, accrual.RestoreOptions{}, at(4))
	for hour, idle := range []catalog.Money{10, 0, 0, 10} {
		equal(t, "the idle cost of an hour", m.gpuUse(float64(hour), float64(hour+1)).IdleCost, idle*catalog.Dollar)
	}
}

func TestARestoreKeepsTheBilledDaysOfBothSides(t *testing.T) {
	claim := running("i-1", "1", decemberDay(1))
	claim.Spec.Provider = "aws"
	m := newUnstarted(t)
	m.cluster = clusterWith(claim)
	m.start()
	m.accrue(decemberDay(25))
	billed{T: t, Ledger: m.Ledger}.replace(billLine("i-1", 5, 1), billLine("i-1", 6, 2))
	backup := m.saved()
	m.loseDisk(decemberDay(26))
	bill := billed{T: t, Ledger: m.Ledger}
	bill.replace(billLine("i-1", 6, 9), billLine("i-1", 7, 3))

	m.restore(backup, accrual.RestoreOptions{}, decemberDay(27))
	bill.has("5:$1 6:$2 7:$3")
	bill.replace(billLine("i-1", 7, 4), billLine("i-1", 8, 5))
	m.restore(backup, accrual.RestoreOptions{}, decemberDay(28))
	bill.has("5:$1 6:$2 7:$4 8:$5")
}

func TestARunTakesThePlaceOfItsOrphan(t *testing.T) {
	m := newManaged(t)
	older := m.saved()
	claim := ended(running("later", "100", at(1)), at(3))
	m.book(at(3), claim)
	m.accrue(at(4))
	newer := m.saved()
	m.restore(older, accrual.RestoreOptions{Exact: true}, at(4))
	ok(t, m.BookOrphan(t.Context(), accrual.Run{
		Claim:      claim.UID,
		Provider:   "modal",
		InstanceID: "later",
		Billing:    accrual.Billing{Start: at(1), Through: at(3)},
		Outcome:    v1alpha1.ReasonOrphan,
	}))

	m.restore(newer, accrual.RestoreOptions{}, at(5))
	equal(t, "the pool's cost", m.sum(accrual.AllTime(), "pool").Of("training").Cost.String(), "241")
	equal(t, "the runs", m.sum(accrual.AllTime()).Runs, 3)
}

func TestARestoreNamesThePeriodsThatItOpensAgain(t *testing.T) {
	m := newManaged(t)
	backup := m.saved()
	m.loseDisk(at(170))
	week := accrual.PeriodAt(v1alpha1.Weekly, at(0))
	equal(t, "the week with no history", m.closePeriod(week), "1680")

	equal(t, "the periods", m.restore(backup, accrual.RestoreOptions{}, at(171)).Reopened, []string{"weekly " + week.Name})
	equal(t, "the whole week", m.closePeriod(week), "1681")
}

func TestALedgerThatIsLostWithItsMarkerHasAGap(t *testing.T) {
	for name, tc := range map[string]struct {
		nodeCreated time.Time
		want        []accrual.Gap
	}{
		"an earlier manager has made the Node": {at(2), []accrual.Gap{{To: at(5)}}},
		"this manager has":                     {at(5), []accrual.Gap{}},
	} {
		t.Run(name, func(t *testing.T) {
			m := newManaged(t)
			m.cluster = clusterWith()
			ok(t, m.cluster.Create(t.Context(), &corev1.Node{ObjectMeta: metav1.ObjectMeta{
				Name:              "nebula-modal",
				Labels:            map[string]string{v1alpha1.ProviderLabel: "modal"},
				CreationTimestamp: metav1.NewTime(tc.nodeCreated),
			}}))
			m.loseDisk(at(5))
			m.accrue(at(6))
			equal(t, "the gaps", m.gaps(), tc.want)
		})
	}
}
