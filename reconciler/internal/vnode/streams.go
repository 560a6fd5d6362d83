package vnode

import (
	"context"
	"fmt"
	"time"

	vkapi "github.com/virtual-kubelet/virtual-kubelet/node/api"
	utilexec "k8s.io/utils/exec"

	"github.com/nebula-gitops/nebula/agent/protocol"
	"github.com/nebula-gitops/nebula/providers"
	"github.com/nebula-gitops/nebula/reconciler/internal/runtime"
)

// streamIdleTimeout is a kubelet's default.
const streamIdleTimeout = 4 * time.Hour

func (k *Kubelet) exec(ctx context.Context, namespace, pod, container string, args []string, streams vkapi.AttachIO) error {
	if len(args) == 0 {
		return fmt.Errorf("name a command to run in Pod %s", pod)
	}
	return k.run(ctx, namespace, pod, container, args, streams)
}

func (k *Kubelet) attach(ctx context.Context, namespace, pod, container string, streams vkapi.AttachIO) error {
	return k.run(ctx, namespace, pod, container, nil, streams)
}

// run attaches if there are no args.
func (k *Kubelet) run(ctx context.Context, namespace, pod, container string, args []string, streams vkapi.AttachIO) error {
	target, err := k.findLive(ctx, namespace, pod, container)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	code, err := target.runtime.Exec(ctx, target.container, runtime.Command{
		Command:  providers.Command{Args: args, Stdin: streams.Stdin(), Stdout: streams.Stdout(), Stderr: streams.Stderr()},
		Terminal: streams.TTY(),
		Sizes:    sizesOf(ctx, streams),
	})
	if err == nil && code != 0 {
		return utilexec.CodeExitError{Code: code, Err: fmt.Errorf("exit code %d", code)}
	}
	return err
}

// sizesOf stops at the first size of zero. virtual-kubelet sends those without end once the client has closed that stream.
func sizesOf(ctx context.Context, streams vkapi.AttachIO) <-chan protocol.Size {
	sizes := make(chan protocol.Size)
	go func() {
		for {
			var size vkapi.TermSize
			select {
			case size = <-streams.Resize():
			case <-ctx.Done():
			}
			if size == (vkapi.TermSize{}) {
				return
			}
			select {
			case sizes <- protocol.Size{Width: uint32(size.Width), Height: uint32(size.Height)}:
			case <-ctx.Done():
			}
		}
	}()
	return sizes
}
