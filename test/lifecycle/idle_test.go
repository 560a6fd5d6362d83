package lifecycle_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/renameio/v2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/test/internal/check"
)

// scriptedSMI is the folder of one Pod's nvidia-smi.
type scriptedSMI struct {
	w   *world
	dir string
}

// gpuPod creates a Pod of two GPUs that needs no agent by itself. Its nvidia-smi answers only the documented query.
func (w *world) gpuPod(name string, utilization ...string) (*corev1.Pod, scriptedSMI) {
	smi := scriptedSMI{w: w, dir: w.TempDir()}
	const query = "--query-gpu=index,uuid,utilization.gpu,memory.used,memory.total --format=csv,noheader,nounits"
	script := fmt.Sprintf("#!/bin/sh\ntest \"$*\" = %q && exec cat %s/sample\n", query, smi.dir)
	w.OK(os.WriteFile(filepath.Join(smi.dir, "nvidia-smi"), []byte(script), 0o755))
	smi.shows(utilization...)

	return w.pod(name, gpus(2), func(pod *corev1.Pod) {
		container := &pod.Spec.Containers[0]
		container.Command = []string{"sh", "-c", untilDone}
		container.Env = append(container.Env, corev1.EnvVar{Name: "PATH", Value: smi.dir + ":/usr/bin:/bin"})
	}), smi
}

func (s scriptedSMI) shows(utilization ...string) {
	var sample strings.Builder
	for index, percent := range utilization {
		fmt.Fprintf(&sample, "%d, GPU-%[1]d, %s, 1, 81559\n", index, percent)
	}
	s.w.OK(renameio.WriteFile(filepath.Join(s.dir, "sample"), []byte(sample.String()), 0o644))
}

func (w *world) gpuUseOf(pod *corev1.Pod) (use accrual.GPUUse) {
	for _, run := range w.runs() {
		if run.Pod.UID == pod.UID {
			use.Add(run.GPUUse())
		}
	}
	return use
}

func TestMaxIdleEndsOnlyAPodWhoseGPUsAreAllKnownToBeIdle(t *testing.T) {
	w := newWorld(t, agents(), limits(v1alpha1.Limits{MaxIdle: &metav1.Duration{Duration: 2 * time.Second}}))
	w.restart("--gpu-sample=150ms", "--accrue=1s")
	half, _ := w.gpuPod("half", "80", "0")
	w.Ready(half)
	unreadable, _ := w.gpuPod("unreadable", "0", "[N/A]")
	missing, _ := w.gpuPod("missing")
	idle, smi := w.gpuPod("idle", "100", "3")
	for _, pod := range []*corev1.Pod{unreadable, missing, idle} {
		w.Ready(pod)
	}
	w.AwaitMetric(w.manager, `nebula_gpu_utilization_ratio{gpu="0",namespace="`+w.Namespace+`",pod="half"`, 0.8)
	w.AwaitMetric(w.manager, `nebula_gpu_utilization_ratio{gpu="1",.*pod="idle"`, 0.03)

	smi.shows("0", "0")
	w.Event(idle, "GPUsIdle: the Pod's GPUs are all idle")
	w.Ended(idle, corev1.PodFailed)
	check.Equal(w.T, "why it failed", idle.Status.Reason, "IdleTimeout")
	w.Released(idle)
	if use := w.gpuUseOf(idle); use.IdleHours < (4*time.Second).Hours() || use.SampledHours <= use.IdleHours || use.UntouchedCost > 0 {
		t.Errorf("the Pod that was ended has %+v", use)
	}

	t.Log("the others have been there for longer")
	for _, pod := range []*corev1.Pod{half, unreadable, missing} {
		w.Ready(pod)
		check.Equal(w.T, "whether "+pod.Name+" was warned", strings.Contains(w.Events(pod), "GPUsIdle"), false)
	}
	w.Until("idle dollars while the Pods run", func() error {
		return check.Want(w.gpuUseOf(half).IdleCost > 0 && w.Metric(w.manager, "nebula_idle_gpu_cost_usd_total") > 0, w.gpuUseOf(half))
	})
	check.Equal(w.T, "what is known with no samples", w.gpuUseOf(missing), accrual.GPUUse{})

	t.Log("a run that ends while the manager is down has its whole time")
	w.manager.Kill()
	before := w.gpuUseOf(half)
	w.done(0)
	w.Until("the Pod's end", func() error {
		run := w.host(0).Record().Run
		return check.Want(run != nil && run.Finished, run)
	})
	final := w.host(0).Record().Run.GPUs
	w.host(0).Kill()
	w.restart()
	w.Released(half)
	if use := w.gpuUseOf(half); use.IdleHours != final.Idle.Truncate(time.Millisecond).Hours() || use.IdleHours < before.IdleHours || use.UntouchedCost == 0 {
		t.Errorf("the agent's last word was %+v, and the ledger has %+v", final, use)
	}
}

func TestAPodWaitsRatherThanEscapeMaxIdle(t *testing.T) {
	w := newWorld(t, limits(v1alpha1.Limits{MaxIdle: &metav1.Duration{Duration: time.Hour}}))
	w.Waits(w.pod("notebook"), "cannot honour the pool's limits.maxIdle (the provider has no agent)")
}

func TestAPodGetsTheAgentThoughItsNodeIsFromAManagerWithNone(t *testing.T) {
	w := newWorld(t, agents(), limits(v1alpha1.Limits{MaxIdle: &metav1.Duration{Duration: time.Hour}}))
	w.kubectl("annotate", "nodepool", w.pool.Name, v1alpha1.PausedAnnotation+"=true")
	w.says(w.pool, "paused")
	pod, _ := w.gpuPod("waiting", "50", "50")
	w.Waits(pod, "PoolPaused")

	w.manager.Kill()
	w.kubectl("annotate", "--overwrite", "node", v1alpha1.NodeName("alpha"), v1alpha1.FeaturesAnnotation+"=[]")
	w.kubectl("annotate", "nodepool", w.pool.Name, v1alpha1.PausedAnnotation+"-")
	w.restart()
	w.Ready(pod)
	check.Equal(w.T, "whether it has the agent", w.Claim(pod).Spec.Agent != nil, true)
}
