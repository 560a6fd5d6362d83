package modal

import (
	"context"
	"io"

	"golang.org/x/sync/errgroup"

	"github.com/nebula-gitops/nebula/providers"
)

// Exec cannot kill the command if the caller goes away: Modal has no call for that.
func (p *provider) Exec(ctx context.Context, ref providers.Ref, command providers.Command) (int, error) {
	s, id, err := p.locate(ctx, ref)
	if err != nil {
		return 0, err
	}
	sandbox, err := s.sdk.Sandboxes.FromID(ctx, id, nil)
	if err != nil {
		return 0, err
	}
	defer func() { _ = sandbox.Detach() }()

	process, err := sandbox.Exec(ctx, command.Args, nil)
	if err != nil {
		return 0, classify(err)
	}

	go func() {
		if command.Stdin != nil {
			_, _ = io.Copy(process.Stdin, command.Stdin)
		}
		_ = process.Stdin.Close()
	}()
	var outputs errgroup.Group
	outputs.Go(func() error { return copyOutput(ctx, command.Stdout, process.Stdout) })
	outputs.Go(func() error { return copyOutput(ctx, command.Stderr, process.Stderr) })
	if err := outputs.Wait(); err != nil {
		return 0, err
	}
	return process.Wait(ctx, nil)
}

// copyOutput drains one of the command's outputs, until it ends or ctx does. The writer may be nil.
func copyOutput(ctx context.Context, to io.Writer, from io.ReadCloser) error {
	defer from.Close()
	stop := context.AfterFunc(ctx, func() { _ = from.Close() })
	defer stop()

	if to == nil {
		to = io.Discard
	}
	_, err := io.Copy(to, from)
	return err
}
