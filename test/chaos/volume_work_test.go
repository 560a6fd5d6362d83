package chaos_test

import (
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
)

const (
	// volumePool has all work with volumes, so that a Pod which waits for one holds up no other work.
	volumePool  = "data"
	retainClass = "retained"
	volumeBytes = 20 << 30
	// groupLabel has the name of a Pod's group.
	groupLabel = "group"
	// maxGroups is how many groups of a kind there are at once. A backlog would only make the end long.
	maxGroups = 3
	// anyCloud leaves the choice to the pool, so that a new volume can fail over.
	anyCloud = ""
)

var volumeClouds = []string{"modal", "runpod", "aws"}

type groupKind int

const (
	// shared is Jobs that compete for one PVC, which has the group's name.
	shared groupKind = iota
	// ephemeral is one Job, whose Pods each have a PVC of their own.
	ephemeral
	// stateful is a StatefulSet of one Pod.
	stateful
)

// group is some workloads and the PVCs that only they use. All the PVCs are ReadWriteOnce.
type group struct {
	name      string
	kind      groupKind
	created   time.Time
	workloads []client.Object
	// pvc is nil if each Pod has an ephemeral volume.
	pvc      *corev1.PersistentVolumeClaim
	retained bool
	// released is when the test began to delete the PVCs, and removed means that it has deleted the workloads too.
	released time.Time
	removed  bool
}

func (w *world) volumeWorkCards() []card {
	return []card{
		{"Jobs with one PVC", func() { w.addRivals(w.nextCloud()) }},
		{"Job with an ephemeral volume", func() { w.addEphemeral(w.nextCloud()) }},
		{"StatefulSet", func() { w.addStatefulSet(w.nextCloud()) }},
	}
}

// nextCloud takes the clouds in turn, so that even a short run has volumes on each.
func (w *world) nextCloud() string {
	turns := append(slices.Clone(volumeClouds), anyCloud)
	w.done["cloud drawn"]++
	return turns[w.done["cloud drawn"]%len(turns)]
}

func (w *world) addRetainClass() {
	w.Create(&storagev1.StorageClass{
		ObjectMeta:        metav1.ObjectMeta{Name: retainClass},
		Provisioner:       v1alpha1.VolumeProvisioner,
		ReclaimPolicy:     new(corev1.PersistentVolumeReclaimRetain),
		VolumeBindingMode: new(storagev1.VolumeBindingWaitForFirstConsumer),
	})
}

func (w *world) liveGroups() []*group {
	return slices.DeleteFunc(slices.Clone(w.groups), func(g *group) bool { return g.removed })
}

func (w *world) liveGroupsOf(kind groupKind) []*group {
	return slices.DeleteFunc(w.liveGroups(), func(g *group) bool { return g.kind != kind })
}

// newGroup also removes the oldest of its kind, once there are enough.
func (w *world) newGroup(kind groupKind) *group {
	if live := w.liveGroupsOf(kind); len(live) >= maxGroups {
		w.removeGroup(live[0])
	}
	g := &group{name: fmt.Sprint("data-", len(w.groups)+1), kind: kind, created: time.Now()}
	w.groups = append(w.groups, g)
	return g
}

// addRivals makes Jobs that all append to one PVC. Every third such PVC is under Retain.
func (w *world) addRivals(cloud string) {
	const rivals = 3
	g := w.newGroup(shared)
	g.retained = w.done["shared PVC"]%3 == 0
	w.done["shared PVC"]++

	g.pvc = &corev1.PersistentVolumeClaim{ObjectMeta: w.Meta(g.name), Spec: pvcSpec()}
	if g.retained {
		g.pvc.Spec.StorageClassName = new(retainClass)
	}
	w.Create(g.pvc)
	source := corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: g.name}}
	for range rivals {
		w.addVolumeJob(g, cloud, g.name, source)
	}
}

func (w *world) addEphemeral(cloud string) {
	g := w.newGroup(ephemeral)
	template := &corev1.PersistentVolumeClaimTemplate{Spec: pvcSpec()}
	w.addVolumeJob(g, cloud, g.name+"/$POD", corev1.VolumeSource{Ephemeral: &corev1.EphemeralVolumeSource{VolumeClaimTemplate: template}})
}

func (w *world) addVolumeJob(g *group, cloud, owner string, source corev1.VolumeSource) {
	name := fmt.Sprint(g.name, "-job-", len(g.workloads)+1)
	// Kubernetes would hold a Job's next Pod back for long, so a failed Pod is the last. Its rivals take its place.
	job := &batchv1.Job{ObjectMeta: w.Meta(name), Spec: batchv1.JobSpec{BackoffLimit: new(int32(0))}}
	policy := corev1.RestartPolicyNever
	if w.dice.IntN(4) == 0 {
		policy = corev1.RestartPolicyOnFailure
		job.Spec.BackoffLimit = new(int32(100))
	}
	job.Spec.Template = w.volumeTemplate(g, name, cloud, w.writeScript(owner, pick(w, 0, 1, 3)), policy)
	w.drawTeam(&job.Spec.Template)
	job.Spec.Template.Spec.Volumes = []corev1.Volume{{Name: "data", VolumeSource: source}}
	w.addWorkload(g, "Job", job)
}

// addStatefulSet makes a Pod that appends to its volume at each start, and then runs for ever.
func (w *world) addStatefulSet(cloud string) {
	g := w.newGroup(stateful)
	g.pvc = &corev1.PersistentVolumeClaim{ObjectMeta: w.Meta("data-" + g.name + "-0")}
	w.addWorkload(g, "StatefulSet", &appsv1.StatefulSet{
		ObjectMeta: w.Meta(g.name),
		Spec: appsv1.StatefulSetSpec{
			Selector:             &metav1.LabelSelector{MatchLabels: map[string]string{"app": g.name}},
			Template:             w.volumeTemplate(g, g.name, cloud, w.writeScript(g.name, 0)+"; sleep 86400", corev1.RestartPolicyAlways),
			VolumeClaimTemplates: []corev1.PersistentVolumeClaim{{ObjectMeta: metav1.ObjectMeta{Name: "data"}, Spec: pvcSpec()}},
		},
	})
}

func (w *world) addWorkload(g *group, kind string, workload client.Object) {
	w.Create(workload)
	g.workloads = append(g.workloads, workload)
	w.groupOf[kind+"/"+workload.GetName()] = g
}

func pvcSpec() corev1.PersistentVolumeClaimSpec {
	size := resource.NewQuantity(volumeBytes, resource.BinarySI)
	return corev1.PersistentVolumeClaimSpec{
		StorageClassName: new(v1alpha1.StorageClassName),
		AccessModes:      []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
		Resources:        corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: *size}},
	}
}

func (w *world) volumeTemplate(g *group, name, cloud, script string, policy corev1.RestartPolicy) corev1.PodTemplateSpec {
	template := w.template(volumePool, name, script, 0, policy)
	template.Labels[groupLabel] = g.name
	template.Spec.Containers[0].VolumeMounts = []corev1.VolumeMount{{Name: "data", MountPath: "/data"}}
	if cloud != anyCloud {
		template.Spec.NodeSelector = map[string]string{v1alpha1.ProviderLabel: cloud}
	}
	return template
}

// writeScript appends a line to the volume before a sleep, and one after. It then copies both to the receipts, which are on no volume.
// A line begins with the volume's owner. A stand-in's process finds the mountPath /data as data.
func (w *world) writeScript(owner string, seconds int) string {
	write := func(variable string) string {
		return fmt.Sprintf(`%[1]s="%[2]s $POD $(date +%%s%%N)"; echo "$%[1]s" >>data/%[3]s || exit 9`, variable, owner, dataFile)
	}
	return fmt.Sprintf(`%s; sleep %d; %s; echo "$first" >>%[4]s; echo "$last" >>%[4]s`, write("first"), seconds, write("last"), w.receipts)
}

// release deletes a group's PVC, which Kubernetes keeps for as long as a Pod on a Node has it.
func (w *world) release(g *group) {
	if g.released.IsZero() {
		g.released = time.Now()
	}
	if g.pvc != nil {
		w.remove(g.pvc)
	}
}

func (w *world) removeGroup(g *group) {
	g.removed = true
	for key, other := range w.groupOf {
		if other == g {
			w.doomWorkload(key)
		}
	}
	w.release(g)
	for _, workload := range g.workloads {
		w.remove(workload)
	}
}

// removeStranded removes each group whose PVC was deleted, once none of its Pods runs. The others would wait for ever.
func (w *world) removeStranded() {
	for _, g := range w.liveGroups() {
		if !g.released.IsZero() && !w.hasPod(g, corev1.PodRunning) {
			w.removeGroup(g)
		}
	}
}

func (w *world) hasPod(g *group, phase corev1.PodPhase) bool {
	return slices.ContainsFunc(w.Pods(), func(pod corev1.Pod) bool { return pod.Labels[groupLabel] == g.name && pod.Status.Phase == phase })
}
