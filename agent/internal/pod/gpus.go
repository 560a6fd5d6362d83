package pod

import (
	"io"
	"time"

	"github.com/nebula-gitops/nebula/agent/internal/gpus"
	"github.com/nebula-gitops/nebula/agent/internal/process"
	"github.com/nebula-gitops/nebula/agent/protocol"
)

const (
	// samplesPerStatus spares the manager a status for each sample.
	samplesPerStatus = 6
	// maxSampleBytes is far more than nvidia-smi prints for protocol.MaxGPUs.
	maxSampleBytes = 16 << 10
)

// watchGPUs samples until the Pod must stop.
func (p *Pod) watchGPUs(spec *protocol.Pod) {
	// The workload may be able to replace nvidia-smi, so that runs as the workload does.
	last := len(spec.Containers) - 1
	command := p.processOf(spec.Containers[last], last, spec.Hostname)
	command.Args = gpus.Command()
	command.Dir = p.root
	command.Terminal = false

	meter := gpus.NewMeter(spec.GPUSample)
	var before protocol.GPUs
	for {
		sums := meter.Add(sample(command), time.Now())
		// The manager must hear at once that an idle Pod is working again.
		idleEnded := before.IdleFor > 0 && sums.IdleFor == 0
		p.board.noteGPUs(sums, idleEnded || sums.Count > 0 && sums.Samples%samplesPerStatus == 1)
		before = sums

		select {
		case <-p.stopping.Done():
			return
		case <-time.After(spec.GPUSample):
		}
	}
}

// sample returns what the command prints, or nothing if it fails.
func sample(spec process.Spec) string {
	printed := make(head, 0, maxSampleBytes)
	command, err := process.Start(spec, process.Stdio{Stdout: &printed, Stderr: io.Discard})
	if err != nil {
		return ""
	}
	defer command.Kill()
	overdue := time.AfterFunc(gpus.Timeout, command.Kill)
	defer overdue.Stop()

	if command.Wait() != 0 {
		return ""
	}
	return string(printed)
}
