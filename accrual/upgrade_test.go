package accrual_test

import (
	"bytes"
	"database/sql"
	"fmt"
	"os"
	"testing"

	"github.com/gofrs/flock"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/catalog"
)

const firstReleaseID = "0123456789abcdef0123456789abcdef"

// firstReleaseRows has times in hours from at(0). The ledger was last accrued at hour 170, and holds $1,711:
//
//	live     170 h × $10, of which 168 h are in the closed week
//	lost     2 h × $4, and up to 1 h more
//	orphan   3 h × $1
//	refused  got no machine
const firstReleaseRows = `
UPDATE ledger SET id = '` + firstReleaseID + `', passes = 7, accrued_at = %[1]d + 170 * %[2]d, booked_at = %[1]d + 170 * %[2]d;
INSERT INTO runs VALUES
	(1, 'live', '', 'ml', 'web-1', 'p1', 'Deployment/web', '{"team":"vision"}', 'training', 'abc', 'modal', '', 'OnDemand',
		'H100', 2, 1000, 1024, 'live', 10000000000, 0, 'list', '2026-12-01', 0, 1, %[1]d, %[1]d + 170 * %[2]d, 0, 0, '', NULL),
	(2, 'lost', '', 'ml', 'train-1', 'p2', 'Job/train', '{}', 'training', 'abc', 'aws', 'us-east-1', 'Spot',
		'L4', 1, 0, 0, 'i-1', 4000000000, 5000000000, 'deal', '2026-12-01', 60000, 1, %[1]d, %[1]d + 2 * %[2]d, %[1]d + 3 * %[2]d, 0, 'Lost', 1),
	(3, 'gone', 'r-1', '', '', '', '', '{}', '', '', 'runpod', '', '',
		'', 0, 0, 0, 'r-1', 1000000000, 0, 'reported by runpod', '', 0, 1, %[1]d, %[1]d + 3 * %[2]d, 0, 0, 'Orphan', NULL),
	(4, 'refused', '', 'ml', 'train-1', 'p2', 'Job/train', '{}', 'training', 'abc', 'modal', '', 'OnDemand',
		'L4', 1, 0, 0, '', 1000000000, 0, 'list', '2026-12-01', 0, 0, %[1]d, %[1]d, 0, 0, 'NoCapacity', NULL);
INSERT INTO gaps VALUES (%[1]d + 5 * %[2]d, %[1]d + 6 * %[2]d, 0);
INSERT INTO closed_periods VALUES (1, 'weekly', '2026-W52', %[1]d, %[1]d + 168 * %[2]d, 1691000000000, 4, CAST('as it was' AS BLOB));
INSERT INTO reported VALUES ('weekly', 1, 1680000000000);
PRAGMA user_version = 1;`

// newFirstRelease has the ledger and the marker that the first release would have left.
func newFirstRelease(t *testing.T) *managed {
	m := newUnstarted(t)
	schema, err := os.ReadFile("migrations/001.sql")
	ok(t, err)
	const hour = 3_600_000
	m.execute("PRAGMA journal_mode = WAL;" + string(schema) + fmt.Sprintf(firstReleaseRows, at(0).UnixMilli(), hour))

	marker := markerObject()
	marker.Data = map[string]string{"id": firstReleaseID, "passes": "7", "accruedAt": "2026-12-28T02:00:00Z", "gaps": "1"}
	ok(t, m.cluster.Create(t.Context(), marker))
	return m
}

func markerObject() *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: v1alpha1.Namespace, Name: "nebula-ledger"}}
}

func (l *ledger) holdsTheFirstReleasesHistory() {
	l.Helper()
	sums := l.sum(accrual.AllTime(), "team", "workload")
	want := accrual.Total{Cost: 1711 * catalog.Dollar, GPUHours: 342, Runs: 3, FailedStarts: 1, Estimated: 1, Doubt: 4 * catalog.Dollar}
	equal(l.T, "the total", sums.Total, want)
	equal(l.T, "one team's cost", sums.Of("vision", "ml/Deployment/web").Cost, 1700*catalog.Dollar)
	equal(l.T, "what its Budget counts", l.spent(teamAccount("vision", accrual.AllTime())), 1700*catalog.Dollar)
	equal(l.T, "the gaps", l.gaps(), []accrual.Gap{{From: at(5), To: at(6)}})
	equal(l.T, "the breaches", l.breaches(), nil)
	equal(l.T, "the closed week", l.closePeriod(accrual.PeriodAt(v1alpha1.Weekly, at(0))), "as it was")
}

func schemaOf(t *testing.T, path string) int {
	db, err := sql.Open("sqlite", path)
	ok(t, err)
	defer db.Close()
	var version int
	ok(t, db.QueryRowContext(t.Context(), "PRAGMA user_version").Scan(&version))
	return version
}

func TestTheFirstReleasesLedgerOpensWhole(t *testing.T) {
	m := newFirstRelease(t)
	m.start()
	m.accrue(at(170))
	m.holdsTheFirstReleasesHistory()

	m.accrue(at(171))
	m.costs("1721")
	equal(t, "the next week", m.closePeriod(accrual.PeriodAt(v1alpha1.Weekly, at(168))), "30")
}

func TestCommandsLeaveAnOlderManagersLedgerAtItsSchema(t *testing.T) {
	m := newFirstRelease(t)
	olderManager := flock.New(m.dir, flock.SetFlag(os.O_RDONLY))
	ok(t, olderManager.Lock())
	db, err := sql.Open("sqlite", m.path)
	ok(t, err)
	defer db.Close()
	_, err = db.ExecContext(t.Context(), "UPDATE ledger SET passes = 8")
	ok(t, err)

	command := m.command()
	command.holdsTheFirstReleasesHistory()
	backup := newUnstarted(t)
	ok(t, command.Backup(t.Context(), backup.path))
	before := backup.contents()
	backup.command().holdsTheFirstReleasesHistory()
	equal(t, "the backup is untouched", bytes.Equal(before, backup.contents()), true)

	_, err = command.AcknowledgeGaps(t.Context())
	ok(t, err)
	equal(t, "the gaps", command.gaps(), []accrual.Gap{{From: at(5), To: at(6), Acknowledged: true}})
	_, err = command.Accrue(t.Context(), m.cluster, at(171))
	refused(t, err, "an older manager is using the ledger")
	equal(t, "the schemas", []int{schemaOf(t, m.path), schemaOf(t, backup.path)}, []int{1, 1})

	ok(t, olderManager.Close())
	_, err = command.Accrue(t.Context(), m.cluster, at(171))
	ok(t, err)
	command.costs("1721")
}
