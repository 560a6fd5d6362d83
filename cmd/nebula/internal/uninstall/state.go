package uninstall

import (
	"cmp"
	"context"
	"slices"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/clusters"
	"github.com/nebula-gitops/nebula/internal/kube"
	"github.com/nebula-gitops/nebula/internal/pv"
)

// confirmedAnnotation is on the manager's Deployment from the moment that an uninstall stops it. It has
// the generation of that change, so any later one, which might start a manager again, makes it void.
const confirmedAnnotation = v1alpha1.Group + "/uninstall-confirmed"

const ledgerPVC = "nebula-data"

// state is what the cluster has of the install.
type state struct {
	// deployment is the manager's. It is nil for a standalone one.
	deployment  *appsv1.Deployment
	managerRuns bool
	hasMarker   bool
	// hasDisk means that the ledger's PVC has a volume, and that nobody has deleted it.
	hasDisk bool
	// enabled has the providers that the Deployment names.
	enabled []string
	nodes   []corev1.Node
	claims  []v1alpha1.NodeClaim
	volumes []corev1.PersistentVolume
}

func (u *Uninstaller) readState(ctx context.Context) (state, error) {
	var deployment appsv1.Deployment
	deploymentErr := u.Cluster.Get(ctx, client.ObjectKey{Namespace: v1alpha1.Namespace, Name: clusters.ManagerDeployment}, &deployment)
	installed, _, installedErr := clusters.Installed(ctx, u.Cluster)
	managerRuns, leaseErr := kube.ManagerRuns(ctx, u.Cluster, u.Clock.Now())
	marker, markerErr := accrual.ReadMarker(ctx, u.Cluster)
	hasDisk, diskErr := u.hasDisk(ctx)
	var nodes corev1.NodeList
	nodesErr := u.Cluster.List(ctx, &nodes, client.HasLabels{v1alpha1.ProviderLabel})
	var claims v1alpha1.NodeClaimList
	claimsErr := u.list(ctx, &claims)
	var volumes corev1.PersistentVolumeList
	volumesErr := u.Cluster.List(ctx, &volumes)

	s := state{
		managerRuns: managerRuns,
		enabled:     installed.Providers,
		hasMarker:   marker.ID != "",
		hasDisk:     hasDisk,
		nodes:       slices.DeleteFunc(nodes.Items, func(node corev1.Node) bool { return !isVirtual(&node) }),
		claims:      claims.Items,
		volumes:     slices.DeleteFunc(volumes.Items, func(volume corev1.PersistentVolume) bool { return !pv.IsOurs(&volume) }),
	}
	if deploymentErr == nil {
		s.deployment = &deployment
	}
	// Each read fails in the same way if the cluster is out of reach.
	return s, cmp.Or(client.IgnoreNotFound(deploymentErr), installedErr, leaseErr, markerErr, diskErr, nodesErr, claimsErr, volumesErr)
}

func (u *Uninstaller) hasDisk(ctx context.Context) (bool, error) {
	var namespace corev1.Namespace
	if err := u.Cluster.Get(ctx, client.ObjectKey{Name: v1alpha1.Namespace}, &namespace); err != nil {
		return false, client.IgnoreNotFound(err)
	}
	if namespace.DeletionTimestamp != nil {
		return false, nil
	}
	var pvc corev1.PersistentVolumeClaim
	err := u.Cluster.Get(ctx, client.ObjectKey{Namespace: v1alpha1.Namespace, Name: ledgerPVC}, &pvc)
	return pvc.Spec.VolumeName != "" && pvc.DeletionTimestamp == nil, client.IgnoreNotFound(err)
}

// list takes a kind whose CRD is gone for one with no objects.
func (u *Uninstaller) list(ctx context.Context, list client.ObjectList) error {
	err := u.Cluster.List(ctx, list)
	if apimeta.IsNoMatchError(err) || apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

// isVirtual goes by the name too, as a label alone must not get a real Node deleted.
func isVirtual(node *corev1.Node) bool {
	return node.Name == v1alpha1.NodeName(node.Labels[v1alpha1.ProviderLabel])
}

// confirmed reports whether no machine can be left, and no ledger is to be saved.
func (s state) confirmed() bool {
	if len(s.claims) > 0 {
		return false
	}
	nothingToSave := s.showsNoManager() && !s.hasDisk
	return s.stoppedByUninstall() || nothingToSave
}

// showsNoManager reports whether none has ever run, or an uninstall has removed its traces.
func (s state) showsNoManager() bool {
	return len(s.nodes) == 0 && !s.hasMarker && !s.managerRuns
}

func (s state) stoppedByUninstall() bool {
	return s.deployment != nil && s.deployment.Annotations[confirmedAnnotation] == strconv.FormatInt(s.deployment.Generation, 10)
}

// providers returns each one that a manager has used, and that is to be asked.
func (s state) providers(skipped []string) []string {
	names := sets.New(s.enabled...)
	for _, node := range s.nodes {
		names.Insert(node.Labels[v1alpha1.ProviderLabel])
	}
	for _, claim := range s.claims {
		names.Insert(claim.Spec.Provider)
	}
	return sets.List(names.Delete(skipped...))
}
