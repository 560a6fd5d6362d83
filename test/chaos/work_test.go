package chaos_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/internal/kube"
)

const (
	// Each pool has this many GPUs. The Jobs want more, and the Deployments just fit.
	limit         = 6
	launchTimeout = 10 * time.Second
)

func (w *world) workCards() []card {
	job := card{"Job", w.addJob}
	return []card{
		job, job, job, job,
		{"Deployment", w.addDeployment},
		{"Pod deletion", w.deletePod},
		{"pool edit", func() { w.editPools(w.dice.IntN(6) == 0) }},
		{"grant", w.addGrant},
	}
}

// template has the script write its start and its end to the journal.
func (w *world) template(pool, name, script string, code int, policy corev1.RestartPolicy) corev1.PodTemplateSpec {
	note := func(what string) string {
		return fmt.Sprintf(`echo %s $POD $(date +%%s%%3N) %d >>%s`, what, code, w.journal)
	}
	template := w.Template(fmt.Sprintf("%s; %s; %s; exit %d", note("start-"+string(policy)), script, note("end"), code), policy)
	template.Labels[v1alpha1.NodePoolLabel], template.Labels["app"] = pool, name
	return template
}

func unfinished(pods []corev1.Pod) []corev1.Pod {
	return slices.DeleteFunc(pods, func(pod corev1.Pod) bool {
		return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
	})
}

// needAgent gives a Pod what no cloud does by itself.
func needAgent(spec *corev1.PodSpec) {
	spec.Containers[0].Lifecycle = &corev1.Lifecycle{PreStop: &corev1.LifecycleHandler{Exec: &corev1.ExecAction{Command: []string{"true"}}}}
}

func (w *world) addJob() { w.addJobWith(w.dice.IntN(2) == 0) }

func (w *world) addJobWith(agent bool) {
	w.done["Job drawn"]++
	name := fmt.Sprint("job-", w.done["Job drawn"])
	job := &batchv1.Job{ObjectMeta: w.Meta(name), Spec: batchv1.JobSpec{BackoffLimit: new(int32(100))}}
	code, policy := 0, corev1.RestartPolicyNever
	switch w.dice.IntN(5) {
	case 0:
		code, job.Spec.BackoffLimit = 3, new(int32(0))
	case 1:
		policy = corev1.RestartPolicyOnFailure
	case 2:
		job.Spec.Parallelism, job.Spec.Completions = new(int32(2)), new(int32(2))
	}
	job.Spec.Template = w.template("batch", name, fmt.Sprint("sleep ", pick(w, 0, 0, 1, 2, 8)), code, policy)
	job.Spec.Template.Spec.Containers[0].Resources.Limits = corev1.ResourceList{v1alpha1.GPUResource: resource.MustParse(pick(w, "1", "1", "1", "2"))}
	if agent {
		needAgent(&job.Spec.Template.Spec)
	}
	w.drawTeam(&job.Spec.Template)
	// A backlog would only make the end long.
	if len(unfinished(w.Pods())) < 2*limit {
		w.Create(job)
	}
}

// addDeployment also deletes the oldest, once there are enough.
func (w *world) addDeployment() {
	if len(w.deployments) == limit/2 {
		w.doomWorkload("Deployment/" + w.deployments[0].Name)
		w.remove(w.deployments[0])
		w.deployments = w.deployments[1:]
	}
	name := fmt.Sprint("service-", w.done["Deployment"])
	d := &appsv1.Deployment{ObjectMeta: w.Meta(name), Spec: appsv1.DeploymentSpec{
		Replicas: new(pick[int32](w, 1, 2)), Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": name}},
		Template: w.template("serve", name, "sleep 86400", 0, corev1.RestartPolicyAlways),
	}}
	// Two in three serve a port, the first among them, so that even a short run has relays.
	if w.done["Deployment"]%3 != 0 {
		needAgent(&d.Spec.Template.Spec)
		d.Spec.Template.Spec.Containers[0].Ports = []corev1.ContainerPort{{ContainerPort: w.serverPort}}
	}
	w.Create(d)
	w.deployments = append(w.deployments, d)
}

func (w *world) deletePod() {
	if n, grace, pods := w.dice.Int(), pick[int64](w, 0, 30), unfinished(w.Pods()); len(pods) > 0 {
		pod := &pods[n%len(pods)]
		w.doom(pod.UID)
		w.remove(pod, client.GracePeriodSeconds(grace))
	}
}

// remove deletes an object, unless it is gone, or another has taken its name.
func (w *world) remove(object client.Object, options ...client.DeleteOption) {
	options = append(options, client.Preconditions{UID: new(object.GetUID())}, client.PropagationPolicy(metav1.DeletePropagationBackground))
	w.OK(kube.IgnoreStale(w.Client.Delete(w.Context(), object, options...)))
	if w.snapshot != nil {
		w.snapshot.removed = append(w.snapshot.removed, object)
	}
}

// doom notes that the test has given Nebula a reason to end a Pod.
func (w *world) doom(pod types.UID) { w.doomWorkload(string(pod)) }

// doomWorkload does so for all Pods of a workload, which is named by its kind and its name.
func (w *world) doomWorkload(key string) {
	if w.doomed[key].IsZero() {
		w.doomed[key] = time.Now()
	}
}

// editPools pushes a commit that changes all but the limits. It may remove a busy pool, until the next.
func (w *world) editPools(remove bool) (commit string) {
	var manifests []string
	for _, pool := range [][]string{{"batch", "modal", "runpod", "aws"}, {"serve", "modal", "runpod", "aws", "fake"}, {volumePool, "modal", "runpod", "aws"}} {
		name, clouds := pool[0], pool[1:]
		w.dice.Shuffle(len(clouds), func(i, j int) { clouds[i], clouds[j] = clouds[j], clouds[i] })
		manifests = append(manifests, fmt.Sprintf(`{apiVersion: nebula.inftyai.com/v1alpha1, kind: NodePool, metadata: {name: %s}, spec: {
  providers: [{weight: 1, name: %s}], strategy: %s, capacityTypes: %s,
  limits: {gpus: %d}, budget: {usd: 100000, onExhausted: Terminate}, failover: {blocklistTTL: 2s, launchTimeout: %s}}}`,
			name, strings.Join(clouds, "}, {name: "), pick(w, "Ordered", "Weighted", "Weighted", "LowestPrice"), pick(w, "[OnDemand]", "[OnDemand, Spot]", "[OnDemand, Spot]", "[Spot, OnDemand]"), limit, launchTimeout))
	}
	if remove {
		manifests = []string{pick(w, manifests...)}
	}
	manifests = append(manifests, w.teamBudget())
	w.OK(os.WriteFile(filepath.Join(w.repository.Dir, "pools.yaml"), []byte(strings.Join(manifests, "\n---\n")), 0o600))
	commit, err := w.repository.Push(w.Context(), "main", "Change the pools")
	w.OK(err)
	return commit
}

// addReport makes one that is some weeks behind. The manager must be down, or it would begin with the last week.
func (w *world) addReport() {
	w.done["report"]++
	report := &v1alpha1.CostReport{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("report-", w.done["report"])}, Spec: v1alpha1.CostReportSpec{Schedule: "@every 1s"}}
	report.Spec.SourceRef.Name = w.repository.Name
	w.Create(report)
	week := accrual.PeriodAt(v1alpha1.Weekly, report.CreationTimestamp.UTC()).Previous()
	for range 2 + w.dice.IntN(2) {
		w.owed = append(w.owed, "nebula/cost-report/"+report.Name+"/"+week.Name)
		week = week.Previous()
	}
	report.Status.LastReport = &v1alpha1.PublishedReport{Period: week.Name, End: metav1.NewTime(week.To)}
	w.OK(w.Client.Status().Update(w.Context(), report))
}
