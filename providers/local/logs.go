package local

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/nebula-gitops/nebula/internal/logtail"
	"github.com/nebula-gitops/nebula/providers"
)

// followInterval is how often Logs and Exec check whether the instance has ended.
const followInterval = 100 * time.Millisecond

func (p *provider) Logs(ctx context.Context, ref providers.Ref, options providers.LogOptions) (io.ReadCloser, error) {
	dir := p.folder(ref)
	file, err := os.Open(dir.path(logFile))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, providers.ErrNotFound
	}
	if err != nil {
		return nil, err
	}

	if options.Tail != nil {
		if err := logtail.Seek(file, *options.Tail); err != nil {
			return nil, errors.Join(err, file.Close())
		}
	}
	if !options.Follow {
		return file, nil
	}

	reader, writer := io.Pipe()
	go func() {
		defer file.Close()
		writer.CloseWithError(followLog(ctx, dir, file, writer))
	}()
	return reader, nil
}

// followLog copies the log as it grows, until the instance has ended.
func followLog(ctx context.Context, dir folder, log io.Reader, out io.Writer) error {
	return wait.PollUntilContextCancel(ctx, followInterval, true, func(context.Context) (bool, error) {
		// The end is checked before the copy, so that the last lines are not lost.
		ended := dir.ended()
		_, err := io.Copy(out, log)
		return ended, err
	})
}
