package main

import (
	"compress/gzip"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/api/v1alpha1"
)

// trainingClaim is a run of the Job ml/train that has ended. It had two H100s, at $8 an hour for both.
func trainingClaim(name string, start, end time.Time) v1alpha1.NodeClaim {
	return v1alpha1.NodeClaim{
		ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(name), CreationTimestamp: metav1.NewTime(start)},
		Spec: v1alpha1.NodeClaimSpec{
			PodRef:          v1alpha1.PodRef{Namespace: "ml", Name: name, UID: types.UID("pod-" + name)},
			PoolRef:         "training",
			Workload:        "Job/train",
			CostLabels:      map[string]string{"team": "vision"},
			Provider:        "local",
			CapacityType:    v1alpha1.OnDemand,
			Accelerator:     "H100:2",
			PriceUSDPerHour: "8",
		},
		Status: v1alpha1.NodeClaimStatus{
			Phase:      v1alpha1.Terminated,
			InstanceID: "i-" + name,
			StartedAt:  new(metav1.NewMicroTime(start)),
			EndedAt:    new(metav1.NewMicroTime(end)),
		},
	}
}

// weekOfClaims costs $28.266666666 in all:
//
//	overnight   3 h    × $8.00 = $24, of which $16 on the 20th and $8 on the 21st
//	notebook    20 min × $0.80 = $0.266666666, rounded down
//	refused     got no machine
//	retry       30 min × $8.00 = $4
func weekOfClaims() []v1alpha1.NodeClaim {
	overnight := trainingClaim("overnight", december(20, 22, 0), december(21, 1, 0))

	notebook := trainingClaim("notebook", december(21, 9, 0), december(21, 9, 20))
	notebook.Spec.PodRef.Namespace = "dev"
	notebook.Spec.PoolRef = "notebooks"
	notebook.Spec.Workload = "Pod/notebook"
	notebook.Spec.CostLabels = nil
	notebook.Spec.Accelerator = "L4"
	notebook.Spec.PriceUSDPerHour = "0.8"

	refused := trainingClaim("refused", december(22, 9, 59), december(22, 9, 59))
	refused.Status.StartedAt = nil
	refused.Status.InstanceID = ""

	retry := trainingClaim("retry", december(22, 10, 0), december(22, 10, 30))
	return []v1alpha1.NodeClaim{overnight, notebook, refused, retry}
}

// createLedger books the claims in a new ledger, in the folder "data" under the working directory.
func createLedger(t *testing.T, claims ...v1alpha1.NodeClaim) {
	t.Helper()
	ok(t, os.Mkdir("data", 0o700))
	ledger, err := accrual.Create(t.Context(), "data")
	ok(t, err)

	_, err = ledger.Book(t.Context(), testNow(), claims...)
	ok(t, err)
	ok(t, ledger.Close())
}

// addGap records what the manager does when it finds that the ledger was restored from an older copy.
func addGap(t *testing.T, from, to time.Time) {
	t.Helper()
	db, err := sql.Open("sqlite", filepath.Join("data", "ledger.db"))
	ok(t, err)

	_, err = db.ExecContext(t.Context(), "INSERT INTO gaps (start_at, end_at) VALUES (?, ?)", from.UnixMilli(), to.UnixMilli())
	ok(t, err)
	ok(t, db.Close())
}

func TestAGapFailsVerifyUntilItIsAcknowledged(t *testing.T) {
	t.Chdir(t.TempDir())
	createLedger(t, weekOfClaims()...)
	expect(t, nebula(t, "ledger verify --data-dir data"), outcome{Stdout: "the ledger is sound\n"})

	addGap(t, december(23, 8, 0), december(23, 9, 30))
	const gap = "the ledger may lack runs that ended between 2026-12-23 08:00 UTC and 2026-12-23 09:30 UTC\n"
	expect(t, nebula(t, "ledger verify --data-dir data"), outcome{Stdout: gap, Err: "the ledger has faults: 1"})

	expect(t, nebula(t, "ledger acknowledge --data-dir data"), outcome{Stdout: "gaps acknowledged: 1\n"})
	expect(t, nebula(t, "ledger acknowledge --data-dir data"), outcome{Stdout: "gaps acknowledged: 0\n"})
	expect(t, nebula(t, "ledger verify --data-dir data"), outcome{Stdout: "acknowledged: " + gap + "the ledger is sound\n"})
}

func TestVerifyNamesAnInstanceThatIsBookedTwice(t *testing.T) {
	first := trainingClaim("first", december(20, 8, 0), december(20, 10, 0))
	second := trainingClaim("second", december(20, 9, 0), december(20, 11, 0))
	second.Status.InstanceID = first.Status.InstanceID
	t.Chdir(t.TempDir())
	createLedger(t, first, second)

	expect(t, nebula(t, "ledger verify --data-dir data"), outcome{
		Stdout: "instance i-first of local is booked twice for the same time\n",
		Err:    "the ledger has faults: 1",
	})
}

func expectWeekOfCosts(t *testing.T, dataDir string) {
	t.Helper()
	expect(t, nebula(t, "cost --by provider -o csv --data-dir "+dataDir), outcome{Stdout: `
provider,runs,gpu_hours,cost_usd
local,3,7.333333,28.266666666
`})
}

func TestABackupToAFileHasTheSameCostsAndReplacesNothing(t *testing.T) {
	t.Chdir(t.TempDir())
	createLedger(t, weekOfClaims()...)
	ok(t, os.Mkdir("copy", 0o700))

	const backup = "ledger backup copy/ledger.db --data-dir data"
	expect(t, nebula(t, backup), outcome{})
	expectWeekOfCosts(t, "copy")
	expect(t, nebula(t, backup), outcome{Err: "copy/ledger.db exists, and a backup replaces nothing"})
}

func TestABackupToStandardOutputHasTheSameCostsAndLeavesNoFile(t *testing.T) {
	for name, tempDir := range map[string]string{"with a temporary folder": "tmp", "with none": "missing"} {
		t.Run(name, func(t *testing.T) {
			t.Chdir(t.TempDir())
			createLedger(t, weekOfClaims()...)
			ok(t, os.Mkdir("tmp", 0o700))
			t.Setenv("TMPDIR", tempDir)

			got := nebula(t, "ledger backup - --data-dir data")
			expect(t, outcome{Stderr: got.Stderr, Err: got.Err}, outcome{})
			writeFile(t, "copy/ledger.db", got.Stdout)
			expectWeekOfCosts(t, "copy")

			leftovers, err := filepath.Glob("*/*backup*")
			ok(t, err)
			if len(leftovers) > 0 {
				t.Errorf("the backup left %v behind", leftovers)
			}
		})
	}
}

func TestARestoreTakesABackupOrACopyFromTheBucket(t *testing.T) {
	t.Chdir(t.TempDir())
	createLedger(t, weekOfClaims()...)
	expect(t, nebula(t, "ledger backup copy.db --data-dir data"), outcome{})
	var packed strings.Builder
	packer := gzip.NewWriter(&packed)
	_, err := packer.Write([]byte(readFile(t, "copy.db")))
	ok(t, errors.Join(err, packer.Close()))
	writeFile(t, "copy.db.gz", packed.String())

	for _, name := range []string{"copy.db", "copy.db.gz"} {
		dir := t.TempDir()
		expect(t, nebula(t, "ledger restore "+name+" --data-dir "+dir), outcome{Stdout: `
Restored the backup.
The manager records a gap for the time since the backup. ` + "`nebula ledger acknowledge`" + ` then lets budgets go on.
`})
		expectWeekOfCosts(t, dir)
	}
}

func TestARestoreRefusesABadFileAndChangesNothing(t *testing.T) {
	t.Chdir(t.TempDir())
	createLedger(t, weekOfClaims()...)
	sound := readFile(t, "data/ledger.db")
	writeFile(t, "short.db", sound[:len(sound)-1])
	writeFile(t, "plain.db.gz", sound)
	writeFile(t, "live.db", sound)
	writeFile(t, "live.db-wal", "writes")
	writeFile(t, "data/ledger.db.schema-1", "")

	for args, cause := range map[string]string{
		"short.db":              fmt.Sprintf("it is cut short, or is no ledger: it has %d bytes", len(sound)-1),
		"plain.db.gz":           "the copy is damaged: gzip: invalid header",
		"live.db":               "its latest writes are in live.db-wal: copy such a ledger with `nebula ledger backup --data-dir`",
		"absent.db":             "open absent.db: no such file or directory",
		"--from-volume live.db": `open data/live.db: no such file or directory; the volume has ["ledger.db.schema-1"]`,
	} {
		expect(t, nebula(t, "ledger restore --data-dir data "+args), outcome{Err: "the backup cannot be used, so nothing was changed: " + cause})
	}
	if readFile(t, "data/ledger.db") != sound {
		t.Error("the ledger has changed")
	}
}
