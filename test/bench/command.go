package main

import (
	"bytes"
	"context"
	"os"
	"time"

	"github.com/nebula-gitops/nebula/test/internal/stack"
)

// commandRun is what a command has printed, and what it took.
type commandRun struct {
	output  []byte
	seconds float64
	peakMiB float64
}

func runNebula(ctx context.Context, programs *stack.Stack, args ...string) (commandRun, error) {
	var output bytes.Buffer
	command := programs.Command(ctx, programs.Nebula(), args...)
	command.Stdout = &output
	command.Stderr = os.Stderr
	began := time.Now()
	if err := command.Start(); err != nil {
		return commandRun{}, err
	}
	ended := make(chan error)
	go func() { ended <- command.Wait() }()

	// The peak that the kernel reports at the exit would include this process's own, from before the exec.
	var peakMiB float64
	for {
		select {
		case <-time.After(20 * time.Millisecond):
			peakMiB = max(peakMiB, stack.MiB(command.Process.Pid, "VmHWM"))
		case err := <-ended:
			return commandRun{output: output.Bytes(), seconds: time.Since(began).Seconds(), peakMiB: peakMiB}, err
		}
	}
}
