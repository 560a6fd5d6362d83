package chaos_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"code.gitea.io/sdk/gitea"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/test/internal/check"
	"github.com/nebula-gitops/nebula/test/internal/stack"
	"github.com/nebula-gitops/nebula/test/standin/host"
)

// settle ends the faults, lets the work finish, deletes it, and gathers what the audit needs.
func (w *world) settle() evidence {
	w.clouds.crowd("")
	w.clouds.failLinks(host.None)
	w.Until("the faults to end", func() error {
		spells := []*spell{&w.api.failing, &w.api.losing, &w.api.stale, &w.forge.failing, &w.forge.losing, &w.clouds.toFake.failing, &w.clouds.toFake.losing}
		return check.Want(!slices.ContainsFunc(spells, func(s *spell) bool { return s.left() > 0 }), "one that lasts")
	})
	w.editPools(false)
	w.OK(w.manager.Restart(w.Context()))
	w.removeRevived()
	e := evidence{deeds: w.deeds}
	e.awaits(w, "the work and the reports to be done", w.atRest)
	e.awaits(w, "each Pod with a port to answer at its address", w.allServe)
	e.pods, e.cleared = w.Pods(), time.Now()
	for _, kind := range []client.Object{&appsv1.Deployment{}, &appsv1.StatefulSet{}, &batchv1.Job{}} {
		w.OK(w.Client.DeleteAllOf(w.Context(), kind, client.InNamespace(w.Namespace), client.PropagationPolicy(metav1.DeletePropagationBackground)))
	}
	e.awaits(w, "every Pod and claim to go", func() error {
		var claims v1alpha1.NodeClaimList
		return errors.Join(w.Client.List(w.Context(), &claims), check.Want(len(claims.Items) == 0, claims.Items), none(w.Pods()))
	})
	e.awaits(w, "every relay to go, with its key and its mirror", w.relaysGone)
	e.awaits(w, "every PVC to go, and every volume that is not retained", w.volumesGone)
	e.awaits(w, "EC2 to keep nothing", func() error { left := w.clouds.ec2.Remains(); return check.Want(len(left) == 0, left) })
	// The sweep may still be at work on a machine whose claim was stripped.
	e.awaits(w, "the ledger to have the end of every run", func() error {
		open := slices.DeleteFunc(w.runs(), func(run accrual.Run) bool { return run.Outcome != "" })
		return check.Want(len(open) == 0, open)
	})
	e.awaits(w, "the ledger to go on with the retained volumes", func() error {
		volumes := w.clouds.volumes()
		behind := slices.DeleteFunc(w.ledgerRows(), func(row accrual.Run) bool {
			isDeleted := func(v volume) bool { return v.ID == row.InstanceID && !v.exists() }
			return row.Outcome != "" || row.Through.After(e.cleared) || slices.ContainsFunc(volumes, isDeleted)
		})
		return check.Want(len(behind) == 0, behind)
	})
	e.awaits(w, "each Budget to show that nothing runs", func() error {
		e.budgets = w.budgets()
		return check.Want(!slices.ContainsFunc(e.budgets, isBusy), e.budgets)
	})

	w.kill()
	e.readBills(w)
	e.relayEvidence = w.kubelet.evidence()
	e.census = w.census.all()
	e.volumeEvidence = w.gatherVolumes()
	e.machines, e.branches = w.clouds.machines(), w.branches()
	text, err := os.ReadFile(w.journal)
	w.OK(err)
	e.journal = readJournal(string(text))
	w.Contains(w.CLI("ledger", "verify", "--data-dir", w.DataDir()), "is sound")
	e.runs = w.runs()
	return e
}

// runs returns the ledger's rows of machines.
func (w *world) runs() []accrual.Run { return slices.DeleteFunc(w.ledgerRows(), accrual.Run.IsVolume) }

func (w *world) ledgerRows() (runs []accrual.Run) {
	ledger, err := accrual.Open(w.Context(), w.DataDir())
	w.OK(err)
	defer ledger.Close()
	w.OK(ledger.Charges(w.Context(), accrual.AllTime(), func(c accrual.Charge) { runs = append(runs, c.Run) }))
	return runs
}

func (e *evidence) awaits(w *world, what string, done func() error) {
	ctx, cancel := context.WithTimeout(w.Context(), 3*time.Minute)
	defer cancel()
	err := stack.Until(ctx, what, func(context.Context) error {
		w.approveSweeps()
		return done()
	})
	if err != nil {
		e.stuck = append(e.stuck, err)
	}
}

// atRest wants every Job to have ended, every other Pod to be Ready, and every report to be out.
func (w *world) atRest() error {
	w.removeStranded()
	w.removeHeldGrants()
	var jobs batchv1.JobList
	if err := w.Client.List(w.Context(), &jobs); err != nil {
		return err
	}
	for _, job := range jobs.Items {
		if err := w.jobAtRest(&job); err != nil {
			return err
		}
	}
	replicas := len(w.liveGroupsOf(stateful))
	for _, d := range w.deployments {
		replicas += int(*d.Spec.Replicas)
	}
	live := unfinished(w.Pods())
	if err := none(slices.DeleteFunc(slices.Clone(live), func(pod corev1.Pod) bool {
		return pod.Spec.RestartPolicy == corev1.RestartPolicyAlways && stack.Holds(&pod, corev1.PodReady) && pod.DeletionTimestamp == nil
	})); err != nil || len(live) != replicas {
		return errors.Join(err, fmt.Errorf("%d Pods run, for %d replicas", len(live), replicas))
	}
	branches := w.branches()
	return check.Want(len(branches) >= len(w.owed), branches)
}

// jobAtRest goes by the Job, as it has no Pod between two of them. After many blows Kubernetes
// holds the next one back for up to ten minutes, so such a Job is told to make no more.
func (w *world) jobAtRest(job *batchv1.Job) error {
	failed := slices.ContainsFunc(job.Status.Conditions, func(c batchv1.JobCondition) bool { return c.Type == batchv1.JobFailed })
	if failed || job.Status.CompletionTime != nil || *job.Spec.Parallelism == 0 {
		return nil
	}
	pods := slices.DeleteFunc(unfinished(w.Pods()), func(pod corev1.Pod) bool { return !metav1.IsControlledBy(&pod, job) })
	if len(pods) > 0 || job.Status.Failed <= 3 {
		return errors.Join(fmt.Errorf("the Job %s has %s", job.Name, &job.Status), none(pods))
	}
	w.doomed["Job/"+job.Name], job.Spec.Parallelism = time.Now(), new(int32(0))
	return w.Client.Update(w.Context(), job)
}

func none(pods []corev1.Pod) (err error) {
	for _, pod := range pods {
		err = errors.Join(err, fmt.Errorf("Pod %s (%s), deleted at %v, has %s", pod.Name, pod.UID, pod.DeletionTimestamp, &pod.Status))
	}
	return err
}

// branches has that of each pull request, open or not.
func (w *world) branches() (names []string) {
	for page := 1; page > 0; {
		pulls, response, err := w.repository.API.ListRepoPullRequests(w.repository.User, w.repository.Name, gitea.ListPullRequestsOptions{State: gitea.StateAll, ListOptions: gitea.ListOptions{Page: page}})
		w.OK(err)
		for _, pull := range pulls {
			names = append(names, pull.Head.Name)
		}
		page = response.NextPage
	}
	return names
}
