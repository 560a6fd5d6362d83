package backups

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/internal/inert"
)

const (
	passTimeout = 30 * time.Minute
	// recoverTimeout bounds how long a restore holds up the manager's start. One that takes longer is made beside the controllers.
	recoverTimeout = 2 * time.Minute
	retryAfter     = time.Minute
)

// Job keeps the ledger and its copies in step. Its methods are called one after the other: Recover, Start and Finish.
type Job struct {
	Ledger  *accrual.Ledger
	Install string
	// Cached reads from the cache, which serves only while Start runs. Live asks the API server.
	Cached  client.Reader
	Live    client.Client
	Metrics Metrics
	Clock   clock.Clock
	// Recheck is the time between looks at the Secret, and at which ledger this is.
	Recheck time.Duration

	last   lastPass
	status Status
	// owed means that the next pass makes a copy, whatever the schedule says. Only a copy that has arrived clears it.
	owed bool
}

// lastPass says when another pass is due: at a time, or as soon as the Secret or the ledger is another.
type lastPass struct {
	secretVersion string
	ledgerID      string
	nextAt        time.Time
}

// Recover restores a lost ledger before the controllers go by it. If that fails, Start goes on trying.
func (j *Job) Recover(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, recoverTimeout)
	defer cancel()
	origin, err := j.Ledger.Origin(ctx)
	if err != nil || !awaitsRestore(origin, j.Clock.Now()) {
		return
	}
	secret, err := readSecret(ctx, j.Live)
	if err != nil {
		return
	}
	// The first pass of Start reports a fault that lasts.
	_, _ = j.listAndRestore(ctx, secret)
}

// Start follows the Secret's schedule until the context ends.
func (j *Job) Start(ctx context.Context) error {
	// A bucket that is down at a restart must not hide when its last copy was made.
	j.status, _ = ReadStatus(ctx, j.Live)
	for {
		j.passIfDue(ctx)
		select {
		case <-ctx.Done():
			return nil
		case <-j.Clock.After(j.Recheck):
		}
	}
}

// Finish copies the ledger of a manager that has stopped, so that a volume which is lost before the next start costs nothing.
func (j *Job) Finish(ctx context.Context) {
	secret, err := readSecret(ctx, j.Live)
	if err != nil {
		return
	}
	j.owed = true
	_, err = j.pass(ctx, secret)
	j.report(ctx, err)
}

func readSecret(ctx context.Context, cluster client.Reader) (*corev1.Secret, error) {
	var secret corev1.Secret
	return &secret, cluster.Get(ctx, client.ObjectKey{Namespace: v1alpha1.Namespace, Name: SecretName}, &secret)
}

func (j *Job) passIfDue(ctx context.Context) {
	secret, err := readSecret(ctx, j.Cached)
	if apierrors.IsNotFound(err) {
		j.Metrics.Up.Reset()
		j.Metrics.LastBackup.Reset()
	}
	if err != nil {
		return
	}
	// The pass reports a ledger that cannot be read.
	origin, _ := j.Ledger.Origin(ctx)
	isNew := secret.ResourceVersion != j.last.secretVersion || origin.ID != j.last.ledgerID
	if !isNew && j.Clock.Now().Before(j.last.nextAt) {
		return
	}

	// New settings, unlike a restart, are tried at once with a whole backup.
	if isNew && j.last.secretVersion != "" {
		j.owed = true
	}
	passCtx, cancel := context.WithTimeout(ctx, passTimeout)
	defer cancel()
	nextAt, err := j.pass(passCtx, secret)
	if ctx.Err() != nil {
		return
	}
	reported := j.report(ctx, err)
	if err != nil || !reported {
		nextAt = j.Clock.Now().Add(retryAfter)
	}
	j.last = lastPass{secretVersion: secret.ResourceVersion, ledgerID: origin.ID, nextAt: nextAt}
}

// listing is the bucket as a pass has found it, once the ledger has what it lacked.
type listing struct {
	settings
	folder *folder
	copies []storedCopy
	origin accrual.Origin
}

// listAndRestore lists the copies. If all are of earlier ledgers, this one was begun after a loss, and the newest is restored into it.
func (j *Job) listAndRestore(ctx context.Context, secret *corev1.Secret) (listing, error) {
	settings, err := parseSettings(secret.Data)
	if err != nil {
		return listing{}, fmt.Errorf("Secret %s: %w", SecretName, err)
	}
	folder, err := openFolder(ctx, settings, j.Install)
	if err != nil {
		return listing{}, err
	}
	copies, err := folder.list(ctx)
	if err != nil {
		return listing{}, err
	}
	origin, err := j.Ledger.Origin(ctx)
	if err != nil {
		return listing{}, err
	}

	bucket := listing{settings: settings, folder: folder, copies: copies, origin: origin}
	now := j.Clock.Now()
	if !bucket.lastBackup().IsZero() || !awaitsRestore(origin, now) {
		return bucket, nil
	}
	if err := restoreNewest(ctx, j.Ledger, folder, copies, j.Install, now); err != nil {
		return listing{}, err
	}
	bucket.origin, err = j.Ledger.Origin(ctx)
	return bucket, err
}

// lastBackup is zero if the bucket has no copy of this ledger.
func (l listing) lastBackup() time.Time {
	newest := slices.IndexFunc(l.copies, func(stored storedCopy) bool { return stored.ledgerID == l.origin.ID })
	if newest < 0 {
		return time.Time{}
	}
	return l.copies[newest].takenAt
}

// pass returns the time of the next backup. It goes by the bucket's own list, so a restart repeats none, and makes up for one that was missed.
func (j *Job) pass(ctx context.Context, secret *corev1.Secret) (time.Time, error) {
	bucket, err := j.listAndRestore(ctx, secret)
	if err != nil {
		return time.Time{}, err
	}

	now := j.Clock.Now().UTC()
	last := bucket.lastBackup()
	if j.owed || last.After(now) || !bucket.schedule.Next(last).After(now) {
		stored, err := store(ctx, j.Ledger, bucket.folder, now)
		if err != nil {
			return time.Time{}, err
		}
		bucket.copies = slices.Insert(bucket.copies, 0, stored)
		last = stored.takenAt
		j.owed = false
	}
	j.status.LastBackup = last
	return bucket.schedule.Next(last), j.prune(ctx, bucket, now)
}

func (j *Job) prune(ctx context.Context, bucket listing, now time.Time) error {
	var gaps []accrual.Gap
	err := j.Ledger.Read(ctx, func(view accrual.View) error {
		var err error
		gaps, err = view.UnacknowledgedGaps()
		return err
	})
	if err != nil {
		return err
	}
	for _, old := range expired(bucket.copies, bucket.keepDays, bucket.origin.BegunAt, gaps, now) {
		if err := bucket.folder.delete(ctx, old); err != nil {
			return err
		}
	}
	return nil
}

// report shows the outcome of a pass, and returns whether the cluster has it.
func (j *Job) report(ctx context.Context, passErr error) bool {
	if passErr != nil && j.status.Error == "" {
		log.FromContext(ctx).Error(passErr, "The ledger's backup has failed, which stops nothing else")
	}
	j.status.Error = ""
	up := 1.0
	if passErr != nil {
		j.status.Error = inert.Message(passErr.Error())
		up = 0
	}
	j.Metrics.Up.WithLabelValues().Set(up)
	if !j.status.LastBackup.IsZero() {
		j.Metrics.LastBackup.WithLabelValues().Set(float64(j.status.LastBackup.Unix()))
	}
	return writeStatus(ctx, j.Live, j.status) == nil
}
