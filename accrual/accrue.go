package accrual

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
)

// vanishAfter is how long an open run may go without a claim before it ends as Vanished.
// It counts from the first pass that misses the claim, so that a manager which has been down gets that long to find the machine.
const vanishAfter = 10 * time.Minute

// Accrue is the accrual pass: it books every claim and every volume in the cluster up to now, and
// returns how many claims' runs that covered.
func (l *Ledger) Accrue(ctx context.Context, cluster client.Reader, now time.Time) (int, error) {
	if err := l.Attach(ctx, cluster); err != nil {
		return 0, err
	}
	// The claims are booked even if the marker cannot be checked.
	markerErr := l.checkMarker(ctx, cluster, now)

	var claims v1alpha1.NodeClaimList
	if err := cluster.List(ctx, &claims, client.UnsafeDisableDeepCopy); err != nil {
		return 0, fmt.Errorf("list NodeClaims: %w", err)
	}
	booked, err := l.Book(ctx, now, claims.Items...)
	// A fault of the claims does not keep the volumes out, nor the other way round.
	volumesErr := l.accrueVolumes(ctx, cluster, now)
	if err != nil {
		return booked, errors.Join(err, volumesErr)
	}

	finishErr := l.finishPass(ctx, now)
	// After this, the loss of the log can take only what is booked from now on.
	checkpointErr := l.use(ctx, func(conn *connection) error {
		checkpoint(ctx, conn.db)
		return nil
	})
	return booked, errors.Join(markerErr, volumesErr, cmp.Or(finishErr, checkpointErr))
}

// finishPass ends the runs whose claim has vanished, and notes that every claim is booked up to now.
func (l *Ledger) finishPass(ctx context.Context, now time.Time) error {
	// Every run that has a claim was just extended to now, so one that lags behind has none.
	const noteMissed = `
		UPDATE runs INDEXED BY open_runs SET missed_at = ?
		WHERE outcome = '' AND kind = 'machine' AND orphan = '' AND through < ? AND missed_at <= through`
	const endVanished = `
		UPDATE runs INDEXED BY open_runs SET outcome = ?, latest = ?
		WHERE outcome = '' AND kind = 'machine' AND orphan = '' AND through < missed_at AND missed_at < ?`

	return l.write(ctx, func(v View) error {
		if err := v.exec(noteMissed, now.UnixMilli(), now.UnixMilli()); err != nil {
			return err
		}
		if err := v.exec(endVanished, v1alpha1.ReasonVanished, now.UnixMilli(), now.Add(-vanishAfter).UnixMilli()); err != nil {
			return err
		}
		return v.exec("UPDATE ledger SET booked_at = ?, cost_labels = IFNULL(NULLIF(?, ''), cost_labels)", now.UnixMilli(), l.costLabels)
	})
}

// CatchUp runs an accrual pass, unless the file is the cluster's own and has had a whole pass
// since the given time. That spares a report on last week from reading every claim.
func (l *Ledger) CatchUp(ctx context.Context, cluster client.Reader, since, now time.Time) error {
	if l.bookedSince(ctx, cluster, since) {
		return nil
	}
	_, err := l.Accrue(ctx, cluster, now)
	return err
}

// bookedSince is false if it cannot tell. The accrual pass that follows then reports the cause.
func (l *Ledger) bookedSince(ctx context.Context, cluster client.Reader, since time.Time) bool {
	marker, err := ReadMarker(ctx, cluster)
	if err != nil {
		return false
	}

	const query = "SELECT id = ? AND passes >= ? AND booked_at >= ? FROM ledger"
	var booked bool
	err = l.Read(ctx, func(v View) error {
		return v.queryRow(query, marker.ID, marker.Passes, unixMillis(since)).Scan(&booked)
	})
	return err == nil && booked
}
