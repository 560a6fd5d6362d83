package e2e_test

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/test/internal/check"
	"github.com/nebula-gitops/nebula/test/internal/stack"
)

// said returns all that kubectl apply prints, its warnings too.
func (e env) said(manifest string, flags ...string) string {
	e.Helper()
	cmd := e.Command(e.Ctx(), e.Tool("kubectl"), append([]string{"apply", "--namespace", e.Namespace, "-f", "-"}, flags...)...)
	cmd.Stdin = strings.NewReader(manifest)
	output, err := cmd.CombinedOutput()
	if err != nil {
		e.Fatal(string(output), err)
	}
	return string(output)
}

// workloads returns a Pod, a Job, a CronJob and a Deployment with more in their spec.
func (e env) workloads(more string) map[string]string {
	template := func(policy string) string {
		return fmt.Sprintf(`metadata: {name: train, labels: {app: train, nebula.inftyai.com/enabled: "true", nebula.inftyai.com/nodepool: %s}},
  spec: {restartPolicy: %s, containers: [{name: main, image: "%s", command: ["true"], resources: {limits: {nvidia.com/gpu: 1}}}], %s}`,
			e.Namespace, policy, stack.Image, more)
	}
	return map[string]string{
		"Pod":        `{apiVersion: v1, kind: Pod, ` + template("Never") + `}`,
		"Job":        `{apiVersion: batch/v1, kind: Job, metadata: {name: train}, spec: {template: {` + template("Never") + `}}}`,
		"CronJob":    `{apiVersion: batch/v1, kind: CronJob, metadata: {name: train}, spec: {schedule: "@yearly", jobTemplate: {spec: {template: {` + template("Never") + `}}}}}`,
		"Deployment": `{apiVersion: apps/v1, kind: Deployment, metadata: {name: train}, spec: {selector: {matchLabels: {app: train}}, template: {` + template("Always") + `}}}`,
	}
}

const unrunnable = `nodeSelector: {cloud.google.com/gke-accelerator: nvidia-l4, zone: a}, volumes: [{name: drivers, hostPath: {path: /opt}}]`

func TestTheAnswerComesAtApply(t *testing.T) {
	e := pooled(t)
	for kind, manifest := range e.workloads(unrunnable) {
		e.Log(kind)
		e.Contains(e.said(manifest, "--dry-run=server"),
			"will wait: no provider can honour spec.volumes[drivers].hostPath: remove it",
			"will wait: no Node of the pool matches the node selector zone=a: remove it, or add its key to the pool's ignoreNodeSelectors",
			"the node selector cloud.google.com/gke-accelerator=nvidia-l4 was removed")
	}
	check.Equal(e.T, "the Pods after a dry run", len(e.Pods()), 0)

	e.Contains(e.said(e.workloads("")["Job"]), "its Pods will be refused: nvidia.com/gpu is 1 with no GPU type", "job.batch/train created")
	e.Contains(e.CLI("explain", "job/train", "-n", e.Namespace), "No Pod, as each is refused: nvidia.com/gpu is 1 with no GPU type")
	labelled := e.kubectl("create", "job", "misplaced", "--image=busybox", "--dry-run=client", "-o=yaml")
	labelled = strings.Replace(labelled, "\nmetadata:\n", "\nmetadata:\n  labels: {nebula.inftyai.com/enabled: \"true\"}\n", 1)
	e.Contains(e.said(labelled, "--dry-run=server"), "the Pod itself needs the label nebula.inftyai.com/enabled")

	e.said(e.workloads(unrunnable)["Deployment"])
	e.Until("the Deployment's Pod", func() error { return check.Want(len(e.Pods()) == 1, e.Pods()) })
	e.Contains(e.CLI("explain", e.Namespace+"/deploy/train"), "(1 of 1): Waiting:", "local cannot honour:\n- spec.volumes[drivers].hostPath\n")

	e.Log("another Deployment with the same selector, and then a rollout whose Pods are refused")
	e.said(strings.Replace(e.workloads(unrunnable)["Deployment"], "{name: train}", "{name: other}", 1))
	e.Until("its Pod", func() error { return check.Want(len(e.Pods()) == 2, e.Pods()) })
	e.said(e.workloads("")["Deployment"])
	e.Contains(e.CLI("explain", e.Namespace+"/deploy/train"), "Each new Pod is refused: nvidia.com/gpu is 1 with no GPU type", "(1 of 1): Waiting:")
}

func TestAWorkloadOverSeveralNodesIsToldSo(t *testing.T) {
	e := pooled(t)
	e.said(anyCRD("leaderworkerset.x-k8s.io", "LeaderWorkerSet", "leaderworkersets"))
	e.kubectl("wait", "--for=condition=Established", "crd/leaderworkersets.leaderworkerset.x-k8s.io")
	e.Contains(e.said(`{apiVersion: leaderworkerset.x-k8s.io/v1, kind: LeaderWorkerSet, metadata: {name: serve}, spec: {leaderWorkerTemplate: {size: 2, workerTemplate: {
  metadata: {labels: {nebula.inftyai.com/enabled: "true", nebula.inftyai.com/nodepool: `+e.Namespace+`}}, spec: {containers: [{name: main, command: [a]}]}}}}}`,
		"--dry-run=server"), "it cannot work: Pods cannot reach each other")
}

func TestAJobFromAnotherClusterRunsOnceItsPoolIgnoresItsSelectors(t *testing.T) {
	e := pooled(t)
	e.Patch(e.NewPool(), `{"spec":{"ignoreNodeSelectors":["cloud.google.com/*"]}}`)
	said := e.said(e.workloads("nodeSelector: {cloud.google.com/gke-accelerator: nvidia-l4, cloud.google.com/gke-spot: 'true'}")["Job"])
	check.Equal(e.T, "a wait was announced", strings.Contains(said, "will wait"), false)

	e.Until("the Job's Pod", func() error { return check.Want(len(e.Pods()) == 1, e.Pods()) })
	pod := &e.Pods()[0]
	e.Ended(pod, corev1.PodSucceeded)
	check.Equal(e.T, "the GPU, and what was removed", []string{pod.Labels[v1alpha1.AcceleratorLabel], pod.Annotations[v1alpha1.RemovedSelectorsAnnotation]},
		[]string{"l4", "cloud.google.com/gke-accelerator=nvidia-l4; cloud.google.com/gke-spot=true"})
	e.Contains(e.CLI("explain", "job/train", "--namespace", e.Namespace), "Pod "+pod.Name+" (1 of 1): Succeeded.")
}

func TestAWorkloadIsCreatedWhileNebulaIsDown(t *testing.T) {
	e := bare(t)
	e.stopManager()
	check.Equal(e.T, "what kubectl says", e.said(e.workloads(unrunnable)["CronJob"]), "cronjob.batch/train created\n")
}

func TestAPodInANamespaceCalledJobIsStillExplained(t *testing.T) {
	e := pooled(t)
	e.OK(e.CreateNamespace(e.Ctx(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "job"}}))
	e.pod("bare", "true", func(pod *corev1.Pod) {
		pod.Namespace = "job"
		pod.Labels = nil
	})
	e.Contains(e.CLI("explain", "job/bare"), "Not Nebula's: the Pod was not created")
}

// checkNamedServices needs admission's own cache of the Services, and its right to list them.
func (e env) checkNamedServices() {
	e.kubectl("create", "service", "clusterip", "cache", "--tcp=6379")
	manifest := strings.Replace(e.workloads("")["Deployment"], `command: ["true"]`, `command: [serve], args: [--redis-host, cache, --peer=absent:6379]`, 1)
	e.Until("a warning of the one Service that exists", func() error {
		said := e.said(manifest, "--dry-run=server")
		warned := strings.Contains(said, "an argument of container main names cache, but the Pod cannot call Services in the cluster")
		return check.Want(warned && !strings.Contains(said, "absent"), said)
	})
}

func TestAPodThatNamesAServiceIsToldThatItCannotCallIt(t *testing.T) {
	pooled(t).checkNamedServices()
}
