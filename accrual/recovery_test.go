package accrual_test

import (
	"bytes"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/catalog"
)

// kept is a manager's ledger with a run of $1 that has ended, in a cluster with one of $10 an hour.
type kept struct {
	*ledger
	cluster client.Client
	path    string
}

func newKept(t *testing.T) *kept {
	k := &kept{ledger: &ledger{T: t, dir: t.TempDir()}, cluster: clusterWith(running("live", "10", at(0)))}
	k.path = filepath.Join(k.dir, "ledger.db")
	k.start()
	t.Cleanup(func() { ok(t, k.Close()) })
	k.book(at(1), ended(running("ended", "1", at(0)), at(1)))
	k.accrue(at(1))
	return k
}

func (k *kept) keep(dir string) (*accrual.Ledger, error) {
	return accrual.Keep(k.Context(), dir, k.cluster, clocktesting.NewFakePassiveClock(at(0)))
}

func (k *kept) start() {
	var err error
	k.Ledger, err = k.keep(k.dir)
	ok(k.T, err)
}

func (k *kept) accrue(now time.Time) {
	k.Helper()
	_, err := k.Accrue(k.Context(), k.cluster, now)
	ok(k.T, errors.Join(err, k.Fault()))
}

func (k *kept) gaps() (gaps []accrual.Gap) {
	ok(k.T, k.Read(k.Context(), func(v accrual.View) (err error) { gaps, err = v.Gaps(accrual.AllTime()); return err }))
	return gaps
}

func (k *kept) execute(statement string) {
	db, err := sql.Open("sqlite", k.path)
	ok(k.T, err)
	_, err = db.ExecContext(k.Context(), statement)
	ok(k.T, errors.Join(err, db.Close()))
}

func refused(t *testing.T, err error, cause string) {
	t.Helper()
	if !strings.Contains(fmt.Sprint(err), cause) {
		t.Errorf("got %v, want %q", err, cause)
	}
}

func TestALostLedgerIsRebuiltFromTheClaimsWithAGap(t *testing.T) {
	stopped := func(damage func(*kept) error) func(*kept) {
		return func(k *kept) { ok(k.T, errors.Join(k.Close(), damage(k))); k.start() }
	}
	for name, tc := range map[string]struct {
		damage func(*kept)
		aside  bool
	}{
		"deleted under the manager": {func(k *kept) { ok(t, os.Remove(k.path)) }, false},
		"its disk lost":             {stopped(func(k *kept) error { return os.RemoveAll(k.dir) }), false},
		"emptied":                   {stopped(func(k *kept) error { return os.Truncate(k.path, 0) }), false},
		"overwritten":               {stopped(func(k *kept) error { return os.WriteFile(k.path, bytes.Repeat([]byte("junk"), 999), 0o600) }), true},
		"its pages corrupt": {stopped(func(k *kept) error {
			data, err := os.ReadFile(k.path)
			return errors.Join(err, os.WriteFile(k.path, append(data[:2*4096], bytes.Repeat([]byte{0xee}, len(data)-2*4096)...), 0o600))
		}), true},
	} {
		t.Run(name, func(t *testing.T) {
			k := newKept(t)
			tc.damage(k)
			if _, _ = k.Book(t.Context(), at(2), running("live", "10", at(0))); k.Fault() == nil {
				t.Error("it is relied on before it has been checked")
			}
			k.accrue(at(2))
			k.accrue(at(3))
			k.costs("30")
			equal(t, "the gaps", k.gaps(), []accrual.Gap{{To: at(2)}})
			if aside, _ := filepath.Glob(k.path + ".broken-*"); tc.aside && len(aside) == 0 {
				t.Error("the broken file was not kept")
			}
		})
	}
}

func TestARestartLeavesNoGapAndARestoreLeavesOneSinceTheBackup(t *testing.T) {
	k, backup := newKept(t), filepath.Join(t.TempDir(), "it's.db")
	ok(t, k.Backup(t.Context(), backup))
	refused(t, k.Backup(t.Context(), k.path), "replaces nothing")
	ok(t, k.Close())
	k.start()
	k.accrue(at(2))
	equal(t, "the gaps", k.gaps(), []accrual.Gap{})

	// A command finds it as the manager would, and the manager then finds no second one.
	ok(t, errors.Join(k.Close(), os.Rename(backup, k.path)))
	var err error
	k.Ledger, err = accrual.Open(t.Context(), k.dir)
	ok(t, err)
	k.accrue(at(3))
	ok(t, k.Close())
	k.start()
	k.accrue(at(4))
	k.costs("41")
	_, err = k.AcknowledgeGaps(t.Context())
	ok(t, err)
	equal(t, "the gaps", k.gaps(), []accrual.Gap{{From: at(1), To: at(3), Acknowledged: true}})
}

func TestASecondManagerOrANewerSchemaIsRefused(t *testing.T) {
	k, other := newKept(t), t.TempDir()
	_, err := accrual.Open(t.Context(), other)
	refused(t, err, "there is no ledger.db")
	ok(t, os.Symlink(k.path, filepath.Join(other, "ledger.db")))
	for _, dir := range []string{k.dir, other} {
		_, err := k.keep(dir)
		refused(t, err, "another manager is using")
	}

	ok(t, k.Close())
	k.execute("PRAGMA journal_mode = DELETE; PRAGMA user_version = 99")
	before, _ := os.ReadFile(k.path)
	_, err = k.keep(k.dir)
	refused(t, err, "upgrade nebula")
	after, _ := os.ReadFile(k.path)
	equal(t, "the file is untouched", bytes.Equal(before, after), true)

	ok(t, os.Truncate(k.path, 0))
	_, err = accrual.Open(t.Context(), k.dir)
	refused(t, err, "the file is empty")
}

func TestVerifyFindsWhatWasTamperedWith(t *testing.T) {
	for statement, want := range map[string]string{
		"UPDATE runs SET rate = 2 * rate WHERE outcome != ''": "differ from their runs by $-1",
		"UPDATE runs SET instance_id = 'one'":                 "instance one of modal is booked twice",
		"UPDATE runs SET started = 0":                         "never started",
		"DELETE FROM runs WHERE outcome = ''":                 "refers to a run that is missing",
	} {
		k := newKept(t)
		k.closePeriod(accrual.PeriodAt("Weekly", at(0)))
		k.execute(statement)
		refused(t, errors.New(strings.Join(k.breaches(), "\n")), want)
	}
}

func TestCatchUpReadsTheClaimsUnlessThisFileHasAPassSince(t *testing.T) {
	for name, tc := range map[string]struct {
		since     time.Time
		statement string
		want      time.Time
	}{
		"a pass since":        {at(1), "SELECT 1", at(1)},
		"none since":          {at(2), "SELECT 1", at(3)},
		"an older copy":       {at(1), "UPDATE ledger SET passes = 0", at(3)},
		"some other's ledger": {at(1), "UPDATE ledger SET id = 'other'", at(3)},
	} {
		k := newKept(t)
		k.execute(tc.statement)
		ok(t, k.CatchUp(t.Context(), k.cluster, tc.since, at(3)))
		var through time.Time
		ok(t, k.Charges(t.Context(), accrual.AllTime(), func(c accrual.Charge) {
			if c.Outcome == "" {
				through = c.Through
			}
		}))
		equal(t, name, through, tc.want)
	}
}

func TestCatchUpDoesNotTrustAPassThatFailed(t *testing.T) {
	k := newKept(t)
	ok(t, k.cluster.Create(t.Context(), new(ended(running("brief", "100", at(1)), at(2)))))
	k.execute("CREATE TRIGGER full BEFORE INSERT ON runs BEGIN SELECT RAISE(FAIL, 'disk is full'); END")
	_, err := k.Accrue(t.Context(), k.cluster, at(2))
	refused(t, err, "disk is full")
	k.execute("DROP TRIGGER full")

	ok(t, k.CatchUp(t.Context(), k.cluster, at(2), at(3)))
	var total catalog.Money
	ok(t, k.Charges(t.Context(), accrual.AllTime(), func(c accrual.Charge) { total += c.Cost }))
	equal(t, "the total", total.String(), "131")
}
