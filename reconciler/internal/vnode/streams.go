package vnode

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"time"

	vkapi "github.com/virtual-kubelet/virtual-kubelet/node/api"
	utilexec "k8s.io/utils/exec"

	"github.com/nebula-gitops/nebula/agent/protocol"
	"github.com/nebula-gitops/nebula/providers"
	"github.com/nebula-gitops/nebula/reconciler/internal/runtime"
)

const (
	// streamIdleTimeout is a kubelet's default.
	streamIdleTimeout = 4 * time.Hour
	// halfCloseTimeout is how long a server may go on once its client has stopped sending. kubectl shows a client that
	// has gone in just the same way, and would then take and drop all that comes.
	halfCloseTimeout = 5 * time.Second
)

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

// servePortForward does without virtual-kubelet's route, which swaps the two timeouts and never cancels a forward.
func (k *Kubelet) servePortForward(w http.ResponseWriter, r *http.Request) {
	target, err := k.findLive(r.Context(), r.PathValue("namespace"), r.PathValue("pod"), "")
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	// The handler returns when the client has gone.
	ctx, cancel := context.WithCancel(context.WithoutCancel(r.Context()))
	defer cancel()
	forward := func(_ context.Context, _, _ string, port int32, client io.ReadWriteCloser) error {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		watched := endWatcher{ReadWriter: client, atEnd: func() { time.AfterFunc(halfCloseTimeout, cancel) }}
		return target.runtime.Forward(ctx, target.container.Machine, port, watched)
	}
	vkapi.HandlePortForward(forward, vkapi.WithPortForwardStreamIdleTimeout(streamIdleTimeout))(w, r)
}

// endWatcher calls a function when a read fails, or is at the end.
type endWatcher struct {
	io.ReadWriter
	atEnd func()
}

func (w endWatcher) Read(buffer []byte) (int, error) {
	n, err := w.ReadWriter.Read(buffer)
	if err != nil {
		w.atEnd()
	}
	return n, err
}
