package accrual

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1apply "k8s.io/client-go/applyconfigurations/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
)

// markerName is the name of the ConfigMap that holds the ledger marker.
const markerName = "nebula-ledger"

// maxFormerIDs bounds the size of the marker.
const maxFormerIDs = 20

// Marker is the ledger marker: the cluster's record of which ledger it had, and how far
// that had got. Without it, a lost disk would look like a first start.
type Marker struct {
	// ID is empty if the cluster has never had a ledger.
	ID string
	// FormerIDs has the ledgers that the cluster had before, the latest first. Their backups are still its own.
	FormerIDs []string
	AccruedAt time.Time
	// Passes counts the manager's accrual passes. It only grows, whatever the clock does.
	Passes int
	// Gaps counts the gaps that nobody has acknowledged.
	Gaps int
	// StoppedAt is set from a manager's clean stop until the next manager's first pass. No run left the cluster in between.
	StoppedAt time.Time
}

// ReadMarker reads the ledger marker. A missing ConfigMap, or a value that does not parse,
// reads as zero. A damaged id makes the marker look like that of another ledger.
func ReadMarker(ctx context.Context, cluster client.Reader) (Marker, error) {
	var configMap corev1.ConfigMap
	err := cluster.Get(ctx, client.ObjectKey{Namespace: v1alpha1.Namespace, Name: markerName}, &configMap)
	if err != nil {
		return Marker{}, client.IgnoreNotFound(err)
	}

	marker := Marker{ID: configMap.Data["id"], FormerIDs: strings.Fields(configMap.Data["formerIDs"])}
	marker.AccruedAt, _ = time.Parse(time.RFC3339, configMap.Data["accruedAt"])
	marker.Passes, _ = strconv.Atoi(configMap.Data["passes"])
	marker.Gaps, _ = strconv.Atoi(configMap.Data["gaps"])
	marker.StoppedAt, _ = time.Parse(time.RFC3339Nano, configMap.Data["stoppedAt"])
	return marker, nil
}

// DeleteMarker makes the cluster look like one that has never had a ledger.
func DeleteMarker(ctx context.Context, cluster client.Writer) error {
	marker := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: v1alpha1.Namespace, Name: markerName}}
	return client.IgnoreNotFound(cluster.Delete(ctx, marker))
}

func writeMarker(ctx context.Context, cluster client.Writer, marker Marker) error {
	data := map[string]string{
		"id":        marker.ID,
		"formerIDs": strings.Join(marker.FormerIDs, " "),
		"passes":    strconv.Itoa(marker.Passes),
		"accruedAt": marker.AccruedAt.UTC().Format(time.RFC3339),
		"gaps":      strconv.Itoa(marker.Gaps),
	}
	if !marker.StoppedAt.IsZero() {
		data["stoppedAt"] = marker.StoppedAt.UTC().Format(time.RFC3339Nano)
	}
	configMap := corev1apply.ConfigMap(markerName, v1alpha1.Namespace).WithData(data)
	return cluster.Apply(ctx, configMap, client.FieldOwner("nebula"), client.ForceOwnership)
}

// Stop makes the manager's last accrual pass, and notes in the marker that it was the last. Call it once nothing else books.
func (l *Ledger) Stop(ctx context.Context, now time.Time) error {
	cluster := l.recovery.cluster
	if _, err := l.Accrue(ctx, cluster, now); err != nil {
		return err
	}
	marker, err := ReadMarker(ctx, cluster)
	if err != nil {
		return err
	}
	marker.StoppedAt = now.Truncate(time.Millisecond)
	return writeMarker(ctx, cluster, marker)
}

// checkMarker compares the file with the cluster's marker, and records a gap if runs may
// be missing. Only the manager goes on to update the marker.
func (l *Ledger) checkMarker(ctx context.Context, cluster client.Reader, now time.Time) error {
	if l.recovery != nil {
		return l.advanceMarker(ctx, now)
	}

	marker, err := ReadMarker(ctx, cluster)
	if err != nil {
		return err
	}
	return l.write(ctx, func(v View) error {
		return l.detectGap(v, marker, now)
	})
}

// advanceMarker checks the marker, and then counts an accrual pass: first in the file, then in the marker.
func (l *Ledger) advanceMarker(ctx context.Context, now time.Time) error {
	l.recovery.markerMu.Lock()
	defer l.recovery.markerMu.Unlock()

	marker, err := ReadMarker(ctx, l.recovery.cluster)
	if err != nil {
		return err
	}

	markerLost, err := l.recovery.hasLost(ctx, marker)
	if err != nil {
		return err
	}

	const countPass = `
		UPDATE ledger SET passes = passes + 1, accrued_at = ?
		RETURNING id, passes, (SELECT COUNT(*) FROM gaps WHERE NOT acknowledged)`
	next := Marker{AccruedAt: now}
	err = l.write(ctx, func(v View) error {
		if err := l.detectGap(v, marker, now); err != nil {
			return err
		}
		if markerLost {
			// A ledger that has had no pass was lost with its marker.
			if err := v.exec("INSERT INTO gaps (start_at, end_at) SELECT 0, ? FROM ledger WHERE passes = 0", unixMillis(now)); err != nil {
				return err
			}
		}
		return v.queryRow(countPass, unixMillis(now)).Scan(&next.ID, &next.Passes, &next.Gaps)
	})
	if err != nil {
		return err
	}

	// Only this write is sure to change the file, so only it proves that the file can be written.
	l.writeErr.Store(nil)
	l.recovery.markerChecked.Store(true)
	next.FormerIDs = marker.idsOtherThan(next.ID)
	return writeMarker(ctx, l.recovery.cluster, next)
}

// hasLost reports whether the marker is missing from a cluster that has had a manager. The virtual Nodes show that, as they outlast the namespace.
func (r *recovery) hasLost(ctx context.Context, marker Marker) (bool, error) {
	if marker.ID != "" {
		return false, nil
	}
	err := r.cluster.Get(ctx, client.ObjectKey{Namespace: v1alpha1.Namespace, Name: markerName}, &corev1.ConfigMap{})
	if !apierrors.IsNotFound(err) {
		return false, err
	}
	var nodes corev1.NodeList
	if err := r.cluster.List(ctx, &nodes, client.HasLabels{v1alpha1.ProviderLabel}); err != nil {
		return false, err
	}
	// An object's time is in whole seconds.
	started := r.startedAt.Truncate(time.Second)
	return slices.ContainsFunc(nodes.Items, func(node corev1.Node) bool { return node.CreationTimestamp.Time.Before(started) }), nil
}

func (m Marker) idsOtherThan(current string) []string {
	ids := append([]string{m.ID}, m.FormerIDs...)
	ids = slices.DeleteFunc(ids, func(id string) bool { return id == "" || id == current })
	return ids[:min(len(ids), maxFormerIDs)]
}

// detectGap records a gap if the file is an older copy of the ledger that the marker
// names. For the manager it also does so if the file is another ledger altogether.
func (l *Ledger) detectGap(v View, marker Marker, now time.Time) error {
	var file Marker
	err := v.queryRow("SELECT id, passes, accrued_at FROM ledger").Scan(&file.ID, &file.Passes, (*unixMillis)(&file.AccruedAt))
	if err != nil {
		return err
	}

	olderCopy := marker.ID == file.ID && marker.Passes > file.Passes
	// A restore of etcd can bring back the marker of an earlier ledger. This file then has that loss on record already.
	staleMarker := !marker.AccruedAt.IsZero() && file.AccruedAt.Truncate(time.Second).After(marker.AccruedAt)
	replaced := l.recovery != nil && marker.ID != "" && marker.ID != file.ID && !staleMarker
	if !olderCopy && !replaced {
		return nil
	}

	lostUntil := now
	if marker.StoppedAt.After(file.AccruedAt) {
		lostUntil = earlier(marker.StoppedAt, now)
	}
	if err := v.recordGapSinceLastPass(lostUntil); err != nil {
		return err
	}
	// The file catches up with the marker, so that the next pass does not record the same gap.
	return v.exec("UPDATE ledger SET passes = ?", max(file.Passes, marker.Passes))
}
