package accrual

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/internal/kube"
)

// moveAnnotation, on Nebula's namespace, has the id of a ledger that the manager may take over from another cluster.
const moveAnnotation = v1alpha1.Group + "/move-ledger"

// firstSchemaWithCluster is the version from which a ledger names its cluster.
const firstSchemaWithCluster = 3

var errOlderManager = errors.New("an older manager is using the ledger: upgrade it first, or run this command with its binary")

// identity says which ledger a file is, and whose. It is zero for an empty file.
type identity struct {
	id string
	// cluster is an install id. It is empty in a new ledger, and in one that only older releases have used.
	cluster string
	passes  int
}

// foreignError refuses the ledger of another cluster.
type foreignError struct {
	file    identity
	cluster string
}

func (e foreignError) Error() string {
	owner := "the cluster whose kube-system has the UID " + e.file.cluster
	if e.file.cluster == "" {
		owner = fmt.Sprintf("the cluster whose ConfigMap %s has the id %s", markerName, e.file.id)
	}
	return fmt.Sprintf("the ledger belongs to %s, but this is the cluster whose kube-system has the UID %s: check --context and --data-dir. "+
		"To move the ledger to this cluster for good, run `kubectl annotate --overwrite namespace %s %s=%s`, and start the manager",
		owner, e.cluster, v1alpha1.Namespace, moveAnnotation, e.file.id)
}

func isForeign(err error) bool {
	_, foreign := errors.AsType[foreignError](err)
	return foreign
}

// readIdentity reads a file of any schema, because a foreign one must not be migrated.
func readIdentity(ctx context.Context, db *sql.DB) (identity, error) {
	version, err := schemaVersion(ctx, db)
	if err != nil || version <= 0 {
		return identity{}, err
	}
	query := "SELECT id, cluster, passes FROM ledger"
	if version < firstSchemaWithCluster {
		query = "SELECT id, '', passes FROM ledger"
	}

	var file identity
	err = db.QueryRowContext(ctx, query).Scan(&file.id, &file.cluster, &file.passes)
	return file, err
}

// checkOwner returns a foreignError unless the file is this cluster's, or nobody's yet.
func checkOwner(ctx context.Context, file identity, cluster client.Reader, installID string) error {
	unused := file.cluster == "" && file.passes == 0
	if unused || file.cluster == installID {
		return nil
	}
	if file.cluster != "" {
		return foreignError{file: file, cluster: installID}
	}

	// An older manager has used the file, and has named it in its own cluster's marker.
	marker, err := ReadMarker(ctx, cluster)
	if err != nil {
		return err
	}
	if marker.ID != file.id && !slices.Contains(marker.FormerIDs, file.id) {
		return foreignError{file: file, cluster: installID}
	}
	return nil
}

// moveApproved reports whether someone has asked for the ledger to be moved to this cluster.
func moveApproved(ctx context.Context, file identity, cluster client.Reader) (bool, error) {
	var namespace corev1.Namespace
	err := cluster.Get(ctx, client.ObjectKey{Name: v1alpha1.Namespace}, &namespace)
	return namespace.Annotations[moveAnnotation] == file.id, client.IgnoreNotFound(err)
}

// setCluster sends no update that would change nothing, as even that fails on a read-only volume.
func (v View) setCluster(installID string) error {
	var current string
	err := v.queryRow("SELECT cluster FROM ledger").Scan(&current)
	if err != nil || current == installID {
		return err
	}
	return v.exec("UPDATE ledger SET cluster = ?", installID)
}

// CheckCluster refuses the ledger of another cluster. It writes nothing.
func (l *Ledger) CheckCluster(ctx context.Context, cluster client.Reader) error {
	_, err := l.checkCluster(ctx, cluster)
	return err
}

func (l *Ledger) checkCluster(ctx context.Context, cluster client.Reader) (string, error) {
	installID, err := kube.InstallID(ctx, cluster)
	if err != nil {
		return "", err
	}
	return installID, l.use(ctx, func(conn *connection) error {
		file, err := readIdentity(ctx, conn.db)
		if err != nil {
			return err
		}
		return checkOwner(ctx, file, cluster, installID)
	})
}

// Attach lets a command book a cluster's runs. It refuses the ledger of another cluster, and
// only then migrates the file. It does nothing for the manager, which checks each file that it opens.
func (l *Ledger) Attach(ctx context.Context, cluster client.Reader) error {
	if l.recovery != nil {
		return nil
	}
	installID, err := l.checkCluster(ctx, cluster)
	if err != nil {
		return err
	}
	if err := l.migrateAsCommand(ctx); err != nil {
		return err
	}
	return l.write(ctx, func(v View) error {
		return v.setCluster(installID)
	})
}

func (l *Ledger) migrateAsCommand(ctx context.Context) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.conn == nil || !l.conn.outdated {
		return nil
	}
	if managerRuns(l.path) {
		// That manager would refuse the migrated file at its next start.
		return errOlderManager
	}

	if err := l.closeAsCommand(); err != nil {
		return err
	}
	var err error
	l.conn, err = connect(ctx, l.path, dataSourceName(l.path), func(db *sql.DB, version int) error {
		l.keepBeforeMigration(ctx, version)
		return migrate(ctx, db, migrations())
	})
	return err
}
