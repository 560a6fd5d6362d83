package runtime

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/google/renameio/v2"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nebula-gitops/nebula/internal/logtail"
	"github.com/nebula-gitops/nebula/providers"
)

// Tails is a folder with the end of the output of each container's last two runs, for kubectl logs to show once the instance is gone.
type Tails struct {
	dir string
	// volume returns the size of the folder's volume, and how much of it is free.
	volume func() (size, free int64, err error)

	// mu guards the folder's content, and used.
	mu sync.Mutex
	// used is at least the size of all files. It is unknown until they have been measured.
	used     int64
	measured bool
}

// NewTails takes a folder that need not exist yet.
func NewTails(dir string) *Tails {
	return &Tails{dir: dir, volume: func() (int64, int64, error) { return volumeOf(dir) }}
}

func (t *Tails) podDir(pod types.UID) string {
	return filepath.Join(t.dir, string(pod))
}

// form says what a saved file holds. It is the end of the file's name.
type form string

const (
	plain form = ".log"
	// stamped has a time before each line.
	stamped form = ".stamped"
)

// stem is a file's name without its form. A run on the direct path, which has one container, goes by its number alone.
func stem(container string, restartCount int32) string {
	return strings.TrimPrefix(fmt.Sprintf("%s.%d", container, restartCount), ".")
}

// Save keeps the end of a container's output, if the runtime has any. If the output breaks off, it keeps what came.
// That is not so for an agent's link, which brings the oldest lines first: the provider's log or SaveLastLines has the newest.
func (t *Tails) Save(ctx context.Context, from Runtime, pod types.UID, container Container) error {
	output, name, err := openToSave(ctx, from, container)
	if errors.Is(err, ErrNoLogs) {
		return nil
	}
	if err != nil {
		return err
	}
	defer output.Close()
	// A stream that does not heed the context must end with it all the same.
	stop := context.AfterFunc(ctx, func() { _ = output.Close() })
	defer stop()

	tail, readErr := readTail(output)
	if readErr != nil && (len(tail) == 0 || form(filepath.Ext(name)) == stamped) {
		return readErr
	}
	if readErr != nil {
		tail = append(tail, BrokenOffMark...)
	}
	return errors.Join(readErr, t.write(pod, container, name, tail))
}

// SaveLastLines keeps as little of a run as even a slow link brings in a moment.
func (t *Tails) SaveLastLines(ctx context.Context, from Agent, pod types.UID, container Container) error {
	const lines = 200
	output, err := from.Logs(ctx, container, LogOptions{Timestamps: true, LogOptions: providers.LogOptions{Tail: new(lines + 1)}})
	if err != nil {
		return err
	}
	defer output.Close()
	tail, err := readTail(output)
	if err != nil {
		return err
	}
	if bytes.Count(tail, []byte("\n")) >= lines {
		tail = slices.Concat([]byte(providers.CutMark), tail)
	}
	return t.write(pod, container, stem(container.Name, container.RestartCount)+string(stamped), tail)
}

// openToSave also returns the name for the file.
func openToSave(ctx context.Context, from Runtime, container Container) (io.ReadCloser, string, error) {
	agent, isAgent := from.(Agent)
	if !isAgent {
		// One byte more than is kept shows whether anything is cut.
		output, err := from.Logs(ctx, container, LogOptions{LogOptions: providers.LogOptions{LastBytes: tailBytes + 1}})
		return output, stem("", container.RestartCount) + string(plain), err
	}
	name := stem(container.Name, container.RestartCount)
	if output, err := agent.Logs(ctx, container, LogOptions{Timestamps: true}); err == nil {
		return output, name + string(stamped), nil
	}
	output, err := agent.copiedLogs(ctx, container)
	return output, name + string(plain), err
}

func (t *Tails) write(pod types.UID, container Container, name string, tail []byte) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	dir := t.podDir(pod)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	if err := dropOlder(dir, container); err != nil {
		return err
	}

	room, err := t.makeRoom(int64(len(tail)))
	if err != nil {
		return err
	}
	if int64(len(tail)) > room {
		tail = cutTo(tail, int(room))
	}
	t.used += int64(len(tail))
	return renameio.WriteFile(filepath.Join(dir, name), tail, 0o600, renameio.WithTempDir(dir))
}

// dropOlder removes the container's runs from before the one that precedes this.
func dropOlder(dir string, container Container) error {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		count := strings.TrimPrefix(strings.TrimSuffix(entry.Name(), filepath.Ext(entry.Name())), container.Name+".")
		if number, parseErr := strconv.Atoi(count); parseErr == nil && number < int(container.RestartCount)-1 {
			err = errors.Join(err, os.Remove(filepath.Join(dir, entry.Name())))
		}
	}
	return err
}

// find returns the path of one run's output, or "" if that was not saved.
func (t *Tails) find(pod types.UID, container Container) string {
	own := stem(container.Name, container.RestartCount)
	for _, name := range []string{own + string(stamped), own + string(plain), stem("", container.RestartCount) + string(plain)} {
		path := filepath.Join(t.podDir(pod), name)
		if _, err := os.Stat(path); err == nil {
			return path
		}
	}
	return ""
}

// Has reports whether one run's output was saved.
func (t *Tails) Has(pod types.UID, container Container) bool { return t.find(pod, container) != "" }

// Open returns the part of one run's saved output that the options select, or fs.ErrNotExist.
func (t *Tails) Open(pod types.UID, container Container, options LogOptions) (io.ReadCloser, error) {
	path := t.find(pod, container)
	hasTimes := form(filepath.Ext(path)) == stamped
	if path != "" && !hasTimes && options.needTimes() {
		return nil, errNoTimes
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	if options.Tail != nil {
		if err := logtail.Seek(file, *options.Tail); err != nil {
			return nil, errors.Join(err, file.Close())
		}
	}
	if !hasTimes {
		return file, nil
	}
	return filterLines(file, byTime(options)), nil
}

// Prune removes the tails of Pods that are not in keep, if they were saved before a time. It then gives way to a ledger that has grown.
func (t *Tails) Prune(keep sets.Set[types.UID], before time.Time) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	entries, err := os.ReadDir(t.dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	failures := []error{err}
	for _, entry := range entries {
		pod := types.UID(entry.Name())
		if keep.Has(pod) {
			continue
		}
		if info, err := entry.Info(); err == nil && info.ModTime().Before(before) {
			failures = append(failures, os.RemoveAll(t.podDir(pod)))
			t.measured = false
		}
	}
	_, err = t.makeRoom(0)
	return errors.Join(append(failures, err)...)
}
