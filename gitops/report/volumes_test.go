package report

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/internal/pv"
)

// volume returns one that has cost $0.10 an hour since long before the week.
func volume(name, team string, sizeGB int32) *corev1.PersistentVolume {
	volume := &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{
		Name:        "pv-" + name,
		Annotations: map[string]string{v1alpha1.ProviderAnnotation: "modal", v1alpha1.VolumeIDAnnotation: "vo-" + name},
	}}
	volume.Spec.CSI = &corev1.CSIPersistentVolumeSource{Driver: v1alpha1.VolumeDriver}
	pv.SetBooking(volume, pv.Booking{
		Key:          types.UID(name),
		Since:        at(-1000).Time,
		Namespace:    "ml",
		PVC:          name,
		Pool:         "training",
		Workload:     "Job/train",
		CostLabels:   map[string]string{"team": team},
		SizeGB:       sizeGB,
		USDPerGBHour: "0.0001",
	})
	return volume
}

// bookUnused books a volume that is unused from one hour to another, and in use again at hour 400.
func bookUnused(t *testing.T, ledger *accrual.Ledger, volume *corev1.PersistentVolume, from, to float64) {
	unused := volume.DeepCopy()
	unused.Annotations[v1alpha1.UnusedSinceAnnotation] = at(from).Format(time.RFC3339)
	ok(t, ledger.BookVolume(t.Context(), unused, at(to).Time))
	ok(t, ledger.BookVolume(t.Context(), volume, at(400).Time))
}

func lacks(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if strings.Contains(text, part) {
			t.Errorf("there is %q in:\n%.3000s", part, text)
		}
	}
}

func TestVolumesByOwnerAndThoseThatWereWaste(t *testing.T) {
	ledger := ledgerOf(t, []v1alpha1.NodeClaim{run("train", "vision", 0, 1, v1alpha1.ReasonCompleted)})
	bookUnused(t, ledger, volume("forgotten", "vision", 1000), -240, 300)
	bookUnused(t, ledger, volume("woken", "a|b", 1000), -168, 24)
	bookUnused(t, ledger, volume("not-yet", "vision", 100), 1, 300)
	bookUnused(t, ledger, volume("brief", "vision", 100), -100, 67)
	ok(t, ledger.BookVolume(t.Context(), volume("sizeless", "speech", 0), at(400).Time))

	doc := renderWeek(t, ledger)
	has(t, doc.Markdown+doc.Unpriced,
		"**$46.96** for 1.0 GPU-hours in 1 run",
		"**$36.96 (79%)** of that was for volumes",
		"**$19.20 (41%)** was waste",
		"| ml/forgotten | vision | modal vo-forgotten | 2026-12-04 | 17 | $16.80 |\n"+
			`| ml/woken | a\|b | modal vo-woken | 2026-12-07 | 8 | $2.40 |`+"\n\n",
		"| vision | ml/forgotten | 280.0 | $20.16 |",
		"| speech | ml/sizeless | 0.0 | unpriced |",
		// The volumes count in the budget, and in its forecast.
		"| NodePool training | 2026-12 | $500.00 | $115.60 | 23% | $189.39 |",
		// Only the run is placed again.
		"**$2.98** (43% of NodePool training)",
		"leaves out 1 volume with no price",
		",vo-sizeless,")
	lacks(t, doc.Markdown, "Failover", "had no end yet", "run with no price")
}

func TestAnOrphanVolumeIsWasteOnlyOnceItHasBeenUnusedForAWeek(t *testing.T) {
	for lostAt, isWaste := range map[float64]bool{-1: true, 1: false} {
		ledger := ledgerOf(t, nil)
		ok(t, ledger.EndVolume(t.Context(), volume("kept", "vision", 1000), at(lostAt).Time))
		ok(t, ledger.BookOrphanVolumes(t.Context(), "modal", []accrual.OrphanVolume{{ID: "vo-kept"}}, at(400).Time))

		page := renderWeek(t, ledger).Markdown
		has(t, page, "**$16.80** for 0.0 GPU-hours in 0 runs", "bar [2.40, ")
		lacks(t, page, "| orphans |")
		if strings.Contains(page, "| ml/kept (orphan) | vision |") != isWaste {
			t.Errorf("an orphan from hour %v:\n%s", lostAt, page)
		}
	}
}

func TestALongListOfUnusedVolumesStillAddsUp(t *testing.T) {
	ledger := ledgerOf(t, nil)
	for i := range 30 {
		bookUnused(t, ledger, volume(fmt.Sprint(i), fmt.Sprint("team-", i), 1000), -200, 200)
	}
	has(t, renderWeek(t, ledger).Markdown, "**$504.00 (100%)** was waste", "| (10 more) |  |  |  |  | $168.00 |", "| (23 more) |  | 5,366.7 | $386.40 |")
}
