//go:build node

package upgrade_test

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/backups"
	"github.com/nebula-gitops/nebula/test/internal/check"
	"github.com/nebula-gitops/nebula/test/internal/node"
)

func TestAReleaseIsUpgradedLosesItsDiskAndIsUninstalled(t *testing.T) {
	o := newOperator(t)
	o.installLastRelease()
	o.upgradeAndGoBack()
	longRuns := o.upgradeUnderLoad()
	o.loseDiskAfterCleanStop(longRuns)
	o.loseDiskWhileBucketIsDown(longRuns)
	o.uninstall(longRuns)

	for _, r := range o.runs {
		check.Equal(o.T, "the starts of "+r.pod.Name, r.starts(), 1)
	}
}

// installLastRelease keeps the node cordoned until the manager is pointed at the stand-ins.
func (o *operator) installLastRelease() {
	o.OK(cluster.AddVolume(o.Ctx()))
	o.kubectl("cordon", node.Name)
	o.installOld()
	o.system(append([]string{"set", "env", "deploy/nebula-manager"}, o.variables()...)...)
	o.Until("the Pod that has the variables", func() error {
		variables := o.managerPods(".spec.containers[0].env[*].name")
		return check.Want(strings.Count(variables, "POD_IP") == 1 && strings.Contains(variables, "RUNPOD_API_URL"), variables)
	})
	for provider, data := range credentials() {
		o.addSecret("nebula-"+provider, data)
	}
	o.kubectl("uncordon", node.Name)
	o.awaitInstall()

	for _, provider := range providers() {
		pool := o.NewPool(provider)
		pool.Name = provider
		pool.Spec.CapacityTypes = []v1alpha1.CapacityType{v1alpha1.OnDemand}
		o.Create(pool)
		o.Patch(pool, `{"spec":{"limits":{"gpus":2}}}`)
		o.AwaitNode(provider)
	}
	early := o.submit("early")
	o.running(early...)
	o.finish(early...)
}

// upgradeAndGoBack follows the manual's downgrade, in which the old manager refuses the migrated ledger until it is restored.
func (o *operator) upgradeAndGoBack() {
	o.nebula("install", "--image", newImage)
	o.awaitInstall()
	o.installOld()
	o.Until("the old manager to refuse the ledger", func() error {
		log, _ := o.Kubectl("--namespace="+v1alpha1.Namespace, "logs", "deploy/nebula-manager")
		return check.Want(strings.Contains(log, "upgrade nebula"), log)
	})

	restore := []string{"ledger", "restore", "--exact", "--from-volume", "ledger.db.schema-1"}
	_, err := o.TryCLI(restore...)
	o.Refused(err, "name this version's image with --image")
	o.Contains(o.nebula(append(restore, "--image", newImage)...), "The old file is kept")
	o.system("rollout", "restart", "deploy/nebula-manager")
	o.awaitInstall()
	o.Contains(o.nebula("ledger", "acknowledge"), "gaps acknowledged: 1")
}

// upgradeUnderLoad returns the runs that go on through all that follows.
func (o *operator) upgradeUnderLoad() []*run {
	long := o.submit("long")
	finishing := o.submit("finishing")
	o.running(slices.Concat(long, finishing)...)
	waiting := o.submit("waiting")
	for _, r := range waiting {
		o.Waits(r.pod, "LimitReached")
	}
	gaps := o.gaps()

	// The cordon keeps the new manager away until some runs have ended with nobody watching.
	o.kubectl("cordon", node.Name)
	o.nebula("install", "--image", newImage)
	o.Until("the old manager to go", func() error {
		images := o.managerPods(".spec.containers[0].image")
		return check.Want(images == newImage, images)
	})
	o.release(finishing...)
	o.Until("a machine to end", func() error { return check.Want(!o.machines()[finishing[0].instance].end.IsZero(), "it runs") })
	o.kubectl("uncordon", node.Name)
	o.awaitInstall()

	o.finish(finishing...)
	o.running(slices.Concat(long, waiting)...)
	o.finish(waiting...)
	check.Equal(o.T, "the gaps", o.gaps(), gaps)
	o.Contains(o.nebula("ledger", "verify"), "the ledger is sound")
	return long
}

// loseDisk takes the manager's Pod and its volume away, and has `nebula install` make a new one.
func (o *operator) loseDisk() {
	_, err := o.Kubectl("--namespace="+v1alpha1.Namespace, "delete", "pvc", "nebula-data")
	o.Refused(err, "annotate it with nebula.inftyai.com/allow-deletion=true")
	// A scheduler that tries the new Pod just as its volume appears may not try again for minutes.
	o.kubectl("cordon", node.Name)
	o.OK(cluster.AddVolume(o.Ctx()))
	o.system("annotate", "pvc", "nebula-data", "nebula.inftyai.com/allow-deletion=true")
	o.system("delete", "pvc", "nebula-data", "--wait=false")
	o.system("delete", "pods", "--selector=app.kubernetes.io/name=nebula-manager")
	o.Gone(&corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Namespace: v1alpha1.Namespace, Name: "nebula-data"}})

	o.nebula("install")
	o.kubectl("uncordon", node.Name)
	o.awaitInstall()
}

func (o *operator) loseDiskAfterCleanStop(long []*run) {
	o.awaitDoctor("a lost disk would cost the record of up to $")
	o.addSecret(backups.SecretName, bucket.Settings("production"))
	o.awaitDoctor("ok    the ledger's backups")
	afterBackup := o.submitTo("modal", "after-backup")
	o.running(afterBackup)
	o.finish(afterBackup)
	gaps := o.gaps()

	o.loseDisk()
	check.Equal(o.T, "the gaps", o.gaps(), gaps)
	check.Equal(o.T, "the last run's Pod", o.bookings()[afterBackup.instance].pod, afterBackup.pod.Name)
	o.running(long...)
}

func (o *operator) loseDiskWhileBucketIsDown(long []*run) {
	o.Until("a copy of the new ledger", func() error {
		keys, err := bucket.Keys(o.Ctx(), "production/")
		o.OK(err)
		return check.Want(len(keys) >= 3, keys)
	})
	bucket.Kill()
	bucketDown := time.Now()
	unsaved := o.submitTo("modal", "unsaved")
	o.running(unsaved)
	o.finish(unsaved)
	byHand := filepath.Join(o.TempDir(), "by-hand.db")
	o.nebula("ledger", "backup", byHand)

	o.loseDisk()
	managerBack := time.Now()
	o.awaitDoctor("FAIL  the ledger's backups: list s3://")
	meanwhile := o.submitTo("runpod", "meanwhile")
	o.running(meanwhile)
	o.finish(meanwhile)

	o.OK(bucket.Restart(o.Ctx()))
	o.awaitDoctor("ok    the ledger's backups")
	// Modal still has the run that is in no copy, so the sweep books it, though with no owner.
	o.Until("each run to be booked", func() error { return check.Want(len(o.bookings()) == len(o.runs), o.bookings()) })
	check.Equal(o.T, "the Pod of the run that is in no copy", o.bookings()[unsaved.instance].pod, "")
	gaps := o.gaps()
	gap := gaps[len(gaps)-1]
	if len(gaps) != 2 || gap.From.After(bucketDown) || bucketDown.Sub(gap.From) > 3*time.Minute || gap.To.After(managerBack) {
		o.Fatalf("the bucket went at %s, the manager was back at %s, and the gaps are %+v", bucketDown, managerBack, gaps)
	}

	o.Contains(o.nebula("ledger", "restore", byHand), "The old file is kept", "A gap remains")
	check.Equal(o.T, "the run that only that copy had", o.bookings()[unsaved.instance].pod, unsaved.pod.Name)
	o.nebula("ledger", "acknowledge")
	o.Contains(o.nebula("ledger", "verify"), "the ledger is sound")
	o.running(long...)
}

// withVolumeAndPort gives a Pod the agent, a relay and a cloud's volume.
func (o *operator) withVolumeAndPort(pod *corev1.Pod) {
	o.Create(&corev1.PersistentVolumeClaim{ObjectMeta: o.Meta("weights"), Spec: corev1.PersistentVolumeClaimSpec{
		StorageClassName: new(v1alpha1.StorageClassName),
		AccessModes:      []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
		Resources:        corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("10Gi")}},
	}})
	source := corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "weights"}}
	pod.Spec.Volumes = []corev1.Volume{{Name: "weights", VolumeSource: source}}
	pod.Spec.Containers[0].VolumeMounts = []corev1.VolumeMount{{Name: "weights", MountPath: "/weights"}}
	pod.Spec.Containers[0].Ports = []corev1.ContainerPort{{ContainerPort: 8000}}
}

func (o *operator) uninstall(long []*run) {
	// A Pod that restarts would get a new machine, if the uninstall let it.
	serving := o.submitTo("modal", "serving", o.withVolumeAndPort, func(pod *corev1.Pod) { pod.Spec.RestartPolicy = corev1.RestartPolicyAlways })
	o.running(serving)
	o.awaitDoctor("ok    the relays")
	_, err := o.Kubectl("delete", "namespace", v1alpha1.Namespace)
	o.Refused(err, "run `nebula uninstall`")
	volume := o.modal.Volumes()[0].ID
	o.Contains(o.nebula("uninstall", "--dry-run"), "Machines to end, with the work on them: 4", long[0].instance, long[1].instance, long[2].instance, volume)
	o.running(append(long, serving)...)

	dir := o.TempDir()
	interrupted, err := o.Start(o.Ctx(), o.Nebula(), "uninstall", "--yes", "--save-to", dir)
	o.OK(err)
	o.Until("the uninstall to begin", func() error {
		return check.Want(strings.Contains(interrupted.Output(), "Waiting for the NodeClaims"), interrupted.Output())
	})
	interrupted.Kill()
	o.Contains(o.nebula("uninstall", "--yes", "--save-to", dir), volume, "Nebula is uninstalled.")

	check.Equal(o.T, "what the clouds have", o.remains(), nil)
	check.Equal(o.T, "Modal's volumes", len(o.modal.Volumes()), 1)
	check.Equal(o.T, "the Pods", len(o.Pods()), 0)
	check.Equal(o.T, "whether the cluster has anything left", strings.Contains(o.kubectl("get", "nodes,crds,namespaces,clusterroles", "-o=name"), "nebula"), false)

	saved, err := filepath.Glob(filepath.Join(dir, "nebula-ledger-*.db"))
	o.OK(err)
	data := o.TempDir()
	o.nebula("ledger", "restore", saved[len(saved)-1], "--data-dir", data)
	o.audit("--data-dir", data)
}
