//go:build node

package kubelet_test

import (
	"os"
	"slices"
	"strconv"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/internal/pv"
	"github.com/nebula-gitops/nebula/providers/local"
	"github.com/nebula-gitops/nebula/test/internal/check"
)

// story is a row of testdata/pvcs: Pods that have one PVC in turn.
type story struct {
	Name string `json:"name"`
	// Sample has every place play it in every run. Otherwise only local under runc does, unless the run is a full one.
	Sample bool `json:"sample"`
	// NotOn has the clouds that lack what it needs.
	NotOn []string `json:"notOn"`
	Pods  []struct {
		Spec corev1.PodSpec `json:"spec"`
		// Prints is the whole output of the container main.
		Prints string `json:"prints"`
	} `json:"pods"`

	// play replaces the Pods in a story that the table cannot tell.
	play func(*side)
}

func readStories(t *testing.T) []story {
	text, err := os.ReadFile("testdata/pvcs/stories.yaml")
	if err != nil {
		t.Fatal(err)
	}
	var stories []story
	if err := yaml.UnmarshalStrict(text, &stories); err != nil {
		t.Fatal(err)
	}
	return append(stories,
		story{Name: "a StatefulSet's template", play: (*side).statefulSet},
		story{Name: "a generic ephemeral volume", play: (*side).ephemeralVolume},
	)
}

func TestAPVCBehavesAsOnAKubelet(t *testing.T) {
	stories := readStories(t)
	sample := slices.DeleteFunc(slices.Clone(stories), func(st story) bool { return !st.Sample && !*full })
	playOnLocal(t, "runc", stories)
	playOnLocal(t, "runsc", sample)

	// The kubelet's Pods run while those of the clouds wait for their polls.
	t.Run("clouds", func(t *testing.T) {
		useClouds(t)
		for _, story := range sample {
			for _, cloud := range []string{"aws", "runpod", "modal"} {
				if !slices.Contains(story.NotOn, cloud) {
					t.Run(story.Name+" on "+cloud, func(t *testing.T) { story.playOn(t, cloud) })
				}
			}
			t.Run(story.Name+" on the kubelet", func(t *testing.T) { story.playOn(t, "") })
		}
	})
}

func playOnLocal(t *testing.T, runtime string, stories []story) {
	t.Run(runtime, func(t *testing.T) {
		useRuntime(t, runtime)
		for _, story := range stories {
			t.Run(story.Name, func(t *testing.T) { story.playOn(t, "local") })
		}
	})
}

// playOn takes no provider for the kubelet.
func (st story) playOn(t *testing.T, provider string) {
	t.Parallel()
	var s *side
	if provider == "" {
		s = onKubelet(t)
		s.OK(cluster.AddVolume(s.Ctx()))
	} else {
		s = onProviders(t, v1alpha1.AgentAuto, provider)
	}
	if st.play != nil {
		st.play(s)
		return
	}

	pvc := &corev1.PersistentVolumeClaim{ObjectMeta: s.Meta("data"), Spec: s.pvcSpec()}
	s.Create(pvc)
	source := corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: pvc.Name}}
	for i, step := range st.Pods {
		pod := s.newPod(step.Spec)
		pod.Name = "pod-" + strconv.Itoa(i+1)
		pod.Spec.Volumes = []corev1.Volume{{Name: "data", VolumeSource: source}}
		s.Create(pod)
		s.succeedsWith(pod, step.Prints)
	}

	volume := s.volumeOf(pvc.Name)
	s.kubectl("delete", "pods,pvc", "--all", "--wait=false")
	s.reclaimed(volume)
}

// pvcSpec leaves the kubelet's side the default class.
func (s *side) pvcSpec() corev1.PersistentVolumeClaimSpec {
	spec := corev1.PersistentVolumeClaimSpec{
		AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
		Resources:   corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}},
	}
	if s.pool != nil {
		spec.StorageClassName = new(v1alpha1.StorageClassName)
	}
	return spec
}

// succeedsWith compares the output first, as that says why a Pod has failed.
func (s *side) succeedsWith(pod *corev1.Pod, output string) {
	s.Helper()
	s.Await(pod, "to end", func() bool { return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed })
	check.Equal(s.T, "the output of "+pod.Name, s.kubectl("logs", pod.Name, "-c", "main"), output)
	s.Ended(pod, corev1.PodSucceeded)
}

func (s *side) volumeOf(name string) *corev1.PersistentVolume {
	s.Helper()
	pvc := &corev1.PersistentVolumeClaim{ObjectMeta: s.Meta(name)}
	s.OK(s.Refresh(pvc))
	volume := &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: pvc.Spec.VolumeName}}
	s.OK(s.Refresh(volume))
	return volume
}

// reclaimed waits until a volume has lost its PVC, and on local until it is gone. The kubelet's
// has no provisioner, and a cloud's is not deleted until it is older than the cloud's lag.
func (s *side) reclaimed(volume *corev1.PersistentVolume) {
	s.Helper()
	s.Gone(&corev1.PersistentVolumeClaim{ObjectMeta: s.Meta(volume.Spec.ClaimRef.Name)})
	if pv.Provider(volume) == local.Name {
		s.Gone(volume)
	}
}

// scriptPod runs a script that has the volume data at /data.
func (s *side) scriptPod(script string) *corev1.Pod {
	return s.newPod(corev1.PodSpec{Containers: []corev1.Container{{
		Name:         "main",
		Command:      []string{"sh", "-ec", script},
		VolumeMounts: []corev1.VolumeMount{{Name: "data", MountPath: "/data"}},
	}}})
}

func (s *side) statefulSet() {
	model := s.scriptPod(`trap 'echo stopped >>/data/log; exit' TERM; echo started >>/data/log; cat /data/log; sleep inf & wait`)
	model.Spec.RestartPolicy = corev1.RestartPolicyAlways
	set := &appsv1.StatefulSet{ObjectMeta: s.Meta("db"), Spec: appsv1.StatefulSetSpec{
		Selector:             &metav1.LabelSelector{MatchLabels: model.Labels},
		Template:             corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: model.Labels}, Spec: model.Spec},
		VolumeClaimTemplates: []corev1.PersistentVolumeClaim{{ObjectMeta: metav1.ObjectMeta{Name: "data"}, Spec: s.pvcSpec()}},
		PersistentVolumeClaimRetentionPolicy: &appsv1.StatefulSetPersistentVolumeClaimRetentionPolicy{
			WhenDeleted: appsv1.DeletePersistentVolumeClaimRetentionPolicyType,
		},
	}}
	s.Create(set)

	pod := &corev1.Pod{ObjectMeta: s.Meta("db-0")}
	s.awaitLog(pod, "started\n")
	s.Delete(pod)
	s.awaitLog(pod, "started\nstopped\nstarted\n")

	volume := s.volumeOf("data-db-0")
	s.Delete(set)
	s.reclaimed(volume)
}

func (s *side) ephemeralVolume() {
	pod := s.scriptPod(`grep -c ' /data ' /proc/self/mountinfo; echo scratch >/data/file; cat /data/file`)
	source := &corev1.EphemeralVolumeSource{VolumeClaimTemplate: &corev1.PersistentVolumeClaimTemplate{Spec: s.pvcSpec()}}
	pod.Spec.Volumes = []corev1.Volume{{Name: "data", VolumeSource: corev1.VolumeSource{Ephemeral: source}}}
	s.Create(pod)
	s.succeedsWith(pod, "1\nscratch\n")

	volume := s.volumeOf("main-data")
	s.Delete(pod)
	s.reclaimed(volume)
}
