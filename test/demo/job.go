package main

import (
	"context"
	"errors"
	"fmt"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/test/internal/stack"
)

// demoJob is a Job on eight H100s of the training pool, and the offer that it should get.
type demoJob struct {
	name             string
	team             string
	wantCapacityType v1alpha1.CapacityType
	// wantRate is in dollars an hour.
	wantRate string
}

func (j demoJob) manifest(image string) *batchv1.Job {
	labels := stack.Labels("training", "h100")
	labels["team"] = j.team
	spec := stack.PodSpec("echo training; sleep 3")
	spec.Containers[0].Image = image
	spec.Containers[0].Resources.Limits = corev1.ResourceList{v1alpha1.GPUResource: resource.MustParse("8")}

	return &batchv1.Job{
		ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: j.name},
		Spec: batchv1.JobSpec{
			Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: spec},
		},
	}
}

// runJob returns a step that runs the Job to its end, and checks its run in the ledger.
func (s *story) runJob(job demoJob) step {
	return func(ctx context.Context) (string, error) {
		manifest := job.manifest(s.image)
		if err := s.Client.Create(ctx, manifest); err != nil {
			return "", err
		}
		run, err := s.awaitCompletedRun(ctx, manifest)
		if err != nil {
			return "", err
		}

		if run.CapacityType != job.wantCapacityType || run.Rate.String() != job.wantRate {
			return "", fmt.Errorf("Job %s ran %s at $%s an hour, not %s at $%s",
				job.name, run.CapacityType, run.Rate, job.wantCapacityType, job.wantRate)
		}
		seconds := run.Through.Sub(run.Start).Seconds()
		return fmt.Sprintf("Job %s ran on %s %s at $%s an hour for %.1f s, and the ledger booked $%s to team %s.",
			job.name, run.Shape, run.CapacityType, run.Rate, seconds, run.Cost.Round(4), run.Labels["team"]), nil
	}
}

// awaitCompletedRun waits until the Job has succeeded, and the ledger has booked the end of its run.
func (s *story) awaitCompletedRun(ctx context.Context, job *batchv1.Job) (accrual.Charge, error) {
	var run accrual.Charge
	err := stack.Until(ctx, "Job "+job.Name, func(ctx context.Context) error {
		err := s.Client.Get(ctx, client.ObjectKeyFromObject(job), job)
		if err != nil {
			return err
		}
		if job.Status.Succeeded == 0 {
			return errors.New("it has not succeeded")
		}

		run, err = s.lastRunOf(ctx, "Job/"+job.Name)
		if err != nil {
			return err
		}
		if run.Outcome != v1alpha1.ReasonCompleted {
			return errors.New("the ledger has no completed run of it")
		}
		return nil
	})
	return run, err
}

// lastRunOf returns a zero Charge if the ledger has no run of the workload.
func (s *story) lastRunOf(ctx context.Context, workload string) (accrual.Charge, error) {
	ledger, err := accrual.Open(ctx, s.DataDir())
	if err != nil {
		return accrual.Charge{}, err
	}
	defer ledger.Close()

	var last accrual.Charge
	err = ledger.Charges(ctx, accrual.AllTime(), func(charge accrual.Charge) {
		if charge.Workload == workload {
			last = charge
		}
	})
	return last, err
}
