package accrual_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/api/v1alpha1"
)

// saved returns the bytes of a backup.
func (l *ledger) saved() []byte {
	l.Helper()
	path := filepath.Join(l.TempDir(), "backup.db")
	ok(l.T, l.Backup(l.Context(), path))
	content, err := os.ReadFile(path)
	ok(l.T, err)
	return content
}

func receive(ctx context.Context, content []byte) (*accrual.Copy, error) {
	return accrual.ReceiveCopy(ctx, func(file io.Writer) error {
		_, err := file.Write(content)
		return err
	})
}

func (l *ledger) tryRestore(ctx context.Context, content []byte, options accrual.RestoreOptions, now time.Time) (accrual.Restored, error) {
	backup, err := receive(l.Context(), content)
	ok(l.T, err)
	defer backup.Close()
	return accrual.Restore(ctx, l.dir, backup, options, now)
}

func (l *ledger) restore(content []byte, options accrual.RestoreOptions, now time.Time) accrual.Restored {
	l.Helper()
	restored, err := l.tryRestore(l.Context(), content, options, now)
	ok(l.T, err)
	return restored
}

// loseDisk starts the next manager on an empty volume.
func (m *managed) loseDisk(now time.Time) {
	ok(m.T, m.Close())
	ok(m.T, os.RemoveAll(m.dir))
	var err error
	m.Ledger, err = accrual.OpenForManager(m.Context(), m.dir, m.cluster, clocktesting.NewFakePassiveClock(now))
	ok(m.T, err)
	m.accrue(now)
}

// costOfFile opens a copy of a file that a restore has kept.
func costOfFile(t *testing.T, path string) string {
	content, err := os.ReadFile(path)
	ok(t, err)
	kept := &managed{ledger: &ledger{T: t, dir: t.TempDir()}}
	ok(t, os.WriteFile(filepath.Join(kept.dir, "ledger.db"), content, 0o600))
	return kept.command().sum(accrual.AllTime()).Cost.String()
}

func TestARestoreKeepsWhatWasBookedSinceTheLossAndLeavesOnlyTheTrueGap(t *testing.T) {
	m := newManaged(t)
	backup := m.saved()
	m.book(at(2), ended(running("lost", "100", at(1)), at(2)))
	m.accrue(at(2))
	m.loseDisk(at(3))
	m.book(at(5), ended(running("since", "1000", at(4)), at(5)))
	m.accrue(at(5))
	equal(t, "the gaps after the loss", m.gaps(), []accrual.Gap{{To: at(3)}})

	for _, now := range []time.Time{at(6), at(7)} {
		restored := m.restore(backup, accrual.RestoreOptions{}, now)
		m.costs("1051")
		equal(t, "the gaps", restored.Gaps, []accrual.Gap{{From: at(1), To: at(3)}})
	}
	equal(t, "the old file", costOfFile(t, m.path+".replaced-20261221T060000.000"), "1050")

	m.kill()
	m.start()
	m.accrue(at(8))
	m.costs("1081")
	equal(t, "the gaps under the next manager", m.gaps(), []accrual.Gap{{From: at(1), To: at(3)}})
	ok(t, m.CheckSound(t.Context()))
}

func TestTheGapEndsWhenTheLostLedgerStopped(t *testing.T) {
	for name, tc := range map[string]struct {
		lose func(m *managed) (backup []byte)
		want []accrual.Gap
	}{
		"a backup from before a clean stop": {func(m *managed) []byte {
			defer func() { ok(t, m.Stop(t.Context(), at(2))) }()
			return m.saved()
		}, []accrual.Gap{{From: at(1), To: at(2)}}},
		"a backup from after a clean stop": {func(m *managed) []byte {
			ok(t, m.Stop(t.Context(), at(2)))
			return m.saved()
		}, []accrual.Gap{}},
		"a crash after an earlier clean stop": {func(m *managed) []byte {
			ok(t, m.Stop(t.Context(), at(2)))
			m.accrue(at(3))
			return m.saved()
		}, []accrual.Gap{{From: at(3), To: at(9)}}},
		"the marker is lost too": {func(m *managed) []byte {
			m.cluster = clusterWith()
			return m.saved()
		}, []accrual.Gap{{From: at(1), To: at(9)}}},
		"a restore of etcd has brought an old clean stop back": {func(m *managed) []byte {
			ok(t, m.Stop(t.Context(), at(2)))
			marker := m.markerObject()
			m.accrue(at(3))
			marker.ResourceVersion = ""
			ok(t, m.cluster.Update(t.Context(), marker))
			return m.saved()
		}, []accrual.Gap{{From: at(3), To: at(9)}}},
	} {
		t.Run(name, func(t *testing.T) {
			m := newManaged(t)
			backup := tc.lose(m)
			m.loseDisk(at(9))
			m.restore(backup, accrual.RestoreOptions{}, at(10))
			m.accrue(at(11))
			equal(t, "the gaps", m.gaps(), tc.want)
		})
	}
}

func TestAnOldBackupTakesNothingFromASoundLedger(t *testing.T) {
	m := newManaged(t)
	backup := m.saved()
	m.book(at(2), ended(running("since", "100", at(1)), at(2)))
	m.accrue(at(200))
	week := accrual.PeriodAt(v1alpha1.Weekly, at(0))
	document := m.closePeriod(week)

	m.restore(backup, accrual.RestoreOptions{}, at(201))
	m.costs("2101")
	equal(t, "the gaps", m.gaps(), []accrual.Gap{})
	ok(t, m.Read(t.Context(), func(v accrual.View) error {
		stored, err := v.Document("weekly", week.Name)
		equal(t, "the closed week", string(stored), document)
		return err
	}))
}

func TestARestoreBringsBackClosedPeriodsAndReachesARunningTally(t *testing.T) {
	m := newManaged(t)
	m.accrue(at(170))
	week := accrual.PeriodAt(v1alpha1.Weekly, at(0))
	equal(t, "the week", m.closePeriod(week), "1681")
	ok(t, m.Stop(t.Context(), at(170)))
	backup := m.saved()
	m.loseDisk(at(171))
	m.book(at(172), ended(running("since", "100", at(171)), at(172)))
	m.accrue(at(172))

	var tally accrual.Tally
	account := accrual.Account{Span: accrual.AllTime()}
	spent := func() (sum string) {
		ok(t, m.Read(t.Context(), func(v accrual.View) error {
			reading, err := tally.Update(v, []accrual.Account{account}, nil)
			sum = reading.Spent[account.Key()].String()
			return err
		}))
		return sum
	}
	equal(t, "the spend before", spent(), "1820")
	m.restore(backup, accrual.RestoreOptions{}, at(173))
	equal(t, "the spend after", spent(), "1821")

	m.accrue(at(400))
	equal(t, "the week again", m.closePeriod(week), "1681")
	equal(t, "the next week", m.closePeriod(week.Next()), "1780")
}

func TestAMachineThatTheNewLedgerTookForAnOrphanIsPaidForOnce(t *testing.T) {
	m := newManaged(t)
	m.book(at(2), running("cut-short", "100", at(1)))
	backup := m.saved()
	m.loseDisk(at(5))
	for id, end := range map[string]time.Time{"ended": at(1), "cut-short": at(4)} {
		orphan, err := accrual.RunOf(new(ended(running(id, "7", at(0)), end)), end)
		ok(t, err)
		ok(t, m.BookOrphan(t.Context(), orphan))
	}

	m.restore(backup, accrual.RestoreOptions{}, at(6))
	m.costs("351")
	ok(t, m.CheckSound(t.Context()))
}

func TestAnExactRestoreGoesBackUnderARunningManager(t *testing.T) {
	m := newManaged(t)
	backup := m.saved()
	m.book(at(2), ended(running("since", "100", at(1)), at(2)))
	m.accrue(at(2))

	restored := m.restore(backup, accrual.RestoreOptions{Exact: true}, at(3))
	equal(t, "the old file", costOfFile(t, restored.Kept), "121")
	m.costs("11")
	m.accrue(at(4))
	m.costs("41")
	equal(t, "the gaps", m.gaps(), []accrual.Gap{{From: at(1), To: at(4)}})
}

func TestACommandSeesOneGapAfterAnExactRestore(t *testing.T) {
	m := newManaged(t)
	backup := m.saved()
	m.accrue(at(2))
	m.restore(backup, accrual.RestoreOptions{Exact: true}, at(3))

	command, err := accrual.Open(t.Context(), filepath.Dir(m.path))
	ok(t, err)
	defer command.Close()
	ok(t, command.Read(t.Context(), func(view accrual.View) error {
		gaps, err := view.UnacknowledgedGaps()
		equal(t, "the number of gaps", len(gaps), 1)
		return err
	}))
}

func TestALedgerThatCannotBeUsedIsReplacedAndKept(t *testing.T) {
	for name, tc := range map[string]struct {
		damage func(*managed)
		kept   bool
	}{
		"missing":           {func(m *managed) { ok(t, os.Remove(m.path)) }, false},
		"empty":             {func(m *managed) { ok(t, os.Truncate(m.path, 0)) }, false},
		"cut short":         {func(m *managed) { ok(t, os.Truncate(m.path, 3*4096)) }, true},
		"overwritten":       {func(m *managed) { ok(t, os.WriteFile(m.path, bytes.Repeat([]byte("junk"), 999), 0o600)) }, true},
		"of a newer schema": {func(m *managed) { m.execute("PRAGMA user_version = 99") }, true},
		"unsound":           {func(m *managed) { m.execute("UPDATE runs SET labels = 'none'") }, true},
	} {
		t.Run(name, func(t *testing.T) {
			m := newManaged(t)
			backup := m.saved()
			m.accrue(at(2))
			ok(t, m.Close())
			tc.damage(m)

			restored := m.restore(backup, accrual.RestoreOptions{}, at(3))
			_, err := os.Stat(restored.Kept)
			equal(t, "whether the old file is kept", err == nil, tc.kept)
			equal(t, "whether it has merged", restored.Merged, false)
			m.start()
			m.accrue(at(4))
			m.costs("41")
			equal(t, "the gaps", m.gaps(), []accrual.Gap{{From: at(1), To: at(4)}})
		})
	}
}

func TestABackupThatIsNotSoundIsRefused(t *testing.T) {
	changed := func(statement string) []byte {
		m := newManaged(t)
		ok(t, m.Close())
		m.execute(statement)
		return m.contents()
	}
	sound := newManaged(t).saved()
	for cause, content := range map[string][]byte{
		"it has 0 bytes":             nil,
		"cut short":                  sound[:len(sound)-100],
		"is no ledger":               []byte("pool,cost\ntraining,12\n"),
		"a database, but no ledger":  changed("DROP TABLE ledger"),
		"upgrade nebula":             changed("PRAGMA user_version = 99"),
		"twice for the same time":    changed("UPDATE runs SET instance_id = 'one'"),
		"disk image is malformed (1": bytes.Join([][]byte{sound[:2*4096], bytes.Repeat([]byte{0xee}, len(sound)-2*4096)}, nil),
	} {
		_, err := receive(t.Context(), content)
		refused(t, err, cause)
		equal(t, "whether it is for good, after "+cause, accrual.IsUnusable(err), true)
	}
}

func TestAnotherClustersBackupNeedsAMove(t *testing.T) {
	backup := newManaged(t).saved()
	rebuilt := newUnstarted(t)
	rebuilt.cluster = namedCluster("rebuilt")
	rebuilt.start()
	rebuilt.loseDisk(at(5))

	for _, exact := range []bool{false, true} {
		_, err := rebuilt.tryRestore(t.Context(), backup, accrual.RestoreOptions{Exact: exact}, at(6))
		refused(t, err, "add --move")
	}
	ok(t, rebuilt.Close())
	_, err := rebuilt.tryRestore(t.Context(), backup, accrual.RestoreOptions{Exact: true}, at(6))
	refused(t, err, "add --move")
	rebuilt.start()
	rebuilt.costs("0")

	restored := rebuilt.restore(backup, accrual.RestoreOptions{Move: true}, at(6))
	rebuilt.costs("11")
	equal(t, "the gaps", restored.Gaps, []accrual.Gap{{From: at(1), To: at(6)}})
	ok(t, rebuilt.CheckCluster(t.Context(), rebuilt.cluster))
}

// countdown is a context that ends once it has been looked at so many times.
type countdown struct {
	context.Context
	cancel context.CancelFunc
	left   atomic.Int64
}

func (c *countdown) Done() <-chan struct{} {
	if c.left.Add(-1) < 0 {
		c.cancel()
	}
	return c.Context.Done()
}

func TestARestoreThatIsInterruptedAtAnyStepChangesAllOrNothing(t *testing.T) {
	m := newManaged(t)
	backup := m.saved()
	m.loseDisk(at(3))

	for steps := int64(0); ; steps += 3 {
		ctx := &countdown{}
		ctx.Context, ctx.cancel = context.WithCancel(t.Context())
		ctx.left.Store(steps)
		_, err := m.tryRestore(ctx, backup, accrual.RestoreOptions{}, at(4))
		ctx.cancel()
		ok(t, m.CheckSound(t.Context()))
		if err == nil {
			equal(t, "whether many steps were tried", steps > 30, true)
			break
		}
		if !errors.Is(ctx.Err(), context.Canceled) || steps > 3000 {
			t.Fatal(err)
		}
		m.costs("30")
		equal(t, "the gaps", m.gaps(), []accrual.Gap{{To: at(3)}})
	}
	m.costs("31")
}

func TestTheCopyFromBeforeAMigrationServesForADowngrade(t *testing.T) {
	m := newFirstRelease(t)
	m.start()
	m.accrue(at(171))
	ok(t, m.Close())
	before, err := os.ReadFile(m.path + ".schema-1")
	ok(t, err)

	m.restore(before, accrual.RestoreOptions{Exact: true}, at(172))
	_, err = m.tryRestore(t.Context(), before, accrual.RestoreOptions{}, at(173))
	refused(t, err, "upgrade that first, or add --exact")
	const versionOffset = 63
	equal(t, "the schema", m.contents()[versionOffset], 1)
	m.command().costs("1711")
}

func (m *managed) markerObject() *corev1.ConfigMap {
	var marker corev1.ConfigMap
	ok(m.T, m.cluster.Get(m.Context(), client.ObjectKey{Namespace: v1alpha1.Namespace, Name: "nebula-ledger"}, &marker))
	return &marker
}
