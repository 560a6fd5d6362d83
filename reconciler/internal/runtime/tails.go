package runtime

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/google/renameio/v2"
	"k8s.io/apimachinery/pkg/types"

	"github.com/nebula-gitops/nebula/providers"
)

// The bounds of one saved tail.
const (
	tailLines = 1000
	tailBytes = 256 << 10
	// saveTimeout bounds how long the saving of output can keep a machine running.
	saveTimeout = 5 * time.Second
)

// Tails is a folder with the end of the output of each Pod's last two runs, for
// kubectl logs to show once the instance is gone.
type Tails string

func (t Tails) podDir(pod types.UID) string {
	return filepath.Join(string(t), string(pod))
}

func (t Tails) path(pod types.UID, restartCount int32) string {
	return filepath.Join(t.podDir(pod), fmt.Sprintf("%d.log", restartCount))
}

// Save keeps the end of a container's output, if the runtime has any.
func (t Tails) Save(ctx context.Context, from Runtime, pod types.UID, container Container) error {
	ctx, cancel := context.WithTimeout(ctx, saveTimeout)
	defer cancel()
	output, err := from.Logs(ctx, container, providers.LogOptions{Tail: new(tailLines)})
	if errors.Is(err, ErrNoLogs) {
		return nil
	}
	if err != nil {
		return err
	}
	defer output.Close()

	tail, err := lastBytes(output)
	if err != nil {
		return err
	}
	dir := t.podDir(pod)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	writeErr := renameio.WriteFile(t.path(pod, container.RestartCount), tail, 0o600, renameio.WithTempDir(dir))
	removeErr := os.RemoveAll(t.path(pod, container.RestartCount-2))
	return errors.Join(writeErr, removeErr)
}

// lastBytes reads output to its end, and never holds much more than it returns.
func lastBytes(output io.Reader) ([]byte, error) {
	var tail []byte
	chunk := make([]byte, 32<<10)
	for {
		n, err := output.Read(chunk)
		tail = append(tail, chunk[:n]...)
		tail = tail[max(0, len(tail)-tailBytes):]
		if errors.Is(err, io.EOF) {
			return tail, nil
		}
		if err != nil {
			return nil, err
		}
	}
}

// Open returns the saved tail of one run.
func (t Tails) Open(pod types.UID, restartCount int32) (*os.File, error) {
	return os.Open(t.path(pod, restartCount))
}

// Prune removes the tails of Pods that are not in keep, if they were saved before a time.
func (t Tails) Prune(keep map[types.UID]bool, before time.Time) error {
	entries, err := os.ReadDir(string(t))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	failures := []error{err}
	for _, entry := range entries {
		pod := types.UID(entry.Name())
		if keep[pod] {
			continue
		}
		if info, err := entry.Info(); err == nil && info.ModTime().Before(before) {
			failures = append(failures, os.RemoveAll(t.podDir(pod)))
		}
	}
	return errors.Join(failures...)
}
