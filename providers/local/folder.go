package local

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/google/renameio/v2"
	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/nebula-gitops/nebula/internal/container"
	"github.com/nebula-gitops/nebula/providers"
)

// folder is the directory that holds an instance's state.
type folder string

const (
	recordFile = "instance.json"
	// processFile holds Secret values, and is removed when the command ends.
	processFile = "process.json"
	logFile     = "output.log"
	// controlFile is a FIFO that only the supervisor reads. It carries requests
	// to stop. It also shows whether the supervisor is alive, which a process
	// id could not, because ids are reused.
	controlFile = "control"
	workDir     = "work"
	// bundleDir is what a container runtime runs, and runtimeDir has that runtime's state. The bundle is removed when the container ends.
	bundleDir  = "bundle"
	rootDir    = bundleDir + "/" + container.RootDir
	runtimeDir = "runtime"
)

func (f folder) path(name string) string { return filepath.Join(string(f), name) }

// create lays out the folder anew, and returns the supervisor's end of the FIFO.
func (f folder) create(instance providers.Instance, p process) (*os.File, error) {
	if err := os.RemoveAll(string(f)); err != nil {
		return nil, err
	}
	if err := os.MkdirAll(f.path(workDir), 0o700); err != nil {
		return nil, err
	}
	if err := syscall.Mkfifo(f.path(controlFile), 0o600); err != nil {
		return nil, err
	}
	if err := os.WriteFile(f.path(logFile), nil, 0o600); err != nil {
		return nil, err
	}
	if err := save(f, processFile, p); err != nil {
		return nil, err
	}
	if err := save(f, recordFile, instance); err != nil {
		return nil, err
	}
	return os.OpenFile(f.path(controlFile), os.O_RDWR, 0)
}

// dial opens the FIFO for writing. It returns nil if the supervisor is gone.
func (f folder) dial() (*os.File, error) {
	control, err := os.OpenFile(f.path(controlFile), os.O_WRONLY|syscall.O_NONBLOCK, 0)
	if errors.Is(err, syscall.ENXIO) || errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return control, err
}

// instance returns the instance's current record, or ErrNotFound.
func (f folder) instance() (providers.Instance, error) {
	instance, err := f.read()
	if instance.State == providers.Ended && instance.EndedAt.IsZero() {
		// The supervisor only seems dead if it started in the middle of that read.
		// It cannot start twice, so a second read is right.
		return f.read()
	}
	return instance, err
}

// read loads the record, and corrects its state if the supervisor is gone.
func (f folder) read() (providers.Instance, error) {
	// The supervisor is checked first: if it is gone, the record that is loaded next is final.
	control, err := f.dial()
	if err != nil {
		return providers.Instance{}, err
	}
	supervised := control != nil
	if supervised {
		defer control.Close()
	}

	instance, err := load[providers.Instance](f, recordFile)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return providers.Instance{}, providers.ErrNotFound
	case !supervised && instance.State == providers.Queued:
		// The command never started, so the launch may be repeated.
		return providers.Instance{}, providers.ErrNotFound
	case !supervised && instance.State == providers.Running:
		instance.State = providers.Ended
		instance.Message = "the supervisor process was killed, or the host restarted"
	}
	return instance, err
}

func (f folder) ended() bool {
	instance, err := f.instance()
	return errors.Is(err, providers.ErrNotFound) || instance.State == providers.Ended
}

func save[T process | providers.Instance | providers.Volume](f folder, name string, value T) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return renameio.WriteFile(f.path(name), data, 0o600, renameio.WithTempDir(string(f)))
}

func load[T process | providers.Instance | providers.Volume | specs.Spec](f folder, name string) (T, error) {
	var value T
	data, err := os.ReadFile(f.path(name))
	if err != nil {
		return value, err
	}
	if err := json.Unmarshal(data, &value); err != nil {
		return value, fmt.Errorf("%s: %w", f.path(name), err)
	}
	return value, nil
}
