// Package stack starts a real control plane, a real Gitea and Nebula as local
// processes, for the demo and the tests.
package stack

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/go-logr/logr"
	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/nebula-gitops/nebula/providers"
	"github.com/nebula-gitops/nebula/providers/local"
)

// Stack is a set of processes that keep their state in one temporary folder.
type Stack struct {
	// Root is the repository's folder.
	Root string
	// Dir is the stack's temporary folder.
	Dir string
	// Kubeconfig is the path of the administrator's kubeconfig.
	Kubeconfig string
	// Binary is the nebula to run. The default is the one that make has built.
	Binary string
	// Env is added to the environment of programs started from now on.
	Env map[string]string
	// Address is where the stack's programs listen. The default is loopback, which
	// a Pod on a real node cannot reach. Set it before anything is started.
	Address net.IP

	// Config and Client act as the administrator. StartControlPlane sets them.
	Config *rest.Config
	Client client.WithWatch

	apiServer      *Process
	apiServerFlags []string

	mu        sync.Mutex
	processes []*Process
	portLocks []net.PacketConn
}

// New returns a stack that runs nothing yet.
func New() (*Stack, error) {
	log.SetLogger(logr.Discard())

	root, err := findRoot()
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "nebula-")
	if err != nil {
		return nil, err
	}
	return &Stack{Root: root, Dir: dir, Kubeconfig: filepath.Join(dir, "kubeconfig")}, nil
}

// findRoot returns the nearest folder with a go.mod, from the working directory upwards.
func findRoot() (string, error) {
	dir, err := os.Getwd()
	if err != nil {
		return "", err
	}
	for dir != filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return dir, nil
		}
		dir = filepath.Dir(dir)
	}
	return "", errors.New("run this inside Nebula's repository")
}

// Tool returns the path of a program that make has installed.
func (s *Stack) Tool(name string) string {
	return filepath.Join(s.Root, ".tools/stack/bin", name)
}

// Nebula returns the path of the nebula binary.
func (s *Stack) Nebula() string {
	return cmp.Or(s.Binary, filepath.Join(s.Root, "bin/nebula"))
}

// DataDir returns the manager's --data-dir.
func (s *Stack) DataDir() string {
	return filepath.Join(s.Dir, "data")
}

func (s *Stack) address() net.IP {
	if s.Address == nil {
		return net.IPv4(127, 0, 0, 1)
	}
	return s.Address
}

// Stop ends every process, the local provider's instances included, and removes the stack's folder.
func (s *Stack) Stop() error {
	s.mu.Lock()
	defer s.mu.Unlock()

	for _, process := range slices.Backward(s.processes) {
		process.Kill()
	}
	for _, lock := range s.portLocks {
		_ = lock.Close()
	}
	if err := s.terminateLocalInstances(); err != nil {
		return err
	}
	return os.RemoveAll(s.Dir)
}

// terminateLocalInstances is needed because instances are made to outlive the manager.
func (s *Stack) terminateLocalInstances() error {
	provider := local.New(filepath.Join(s.DataDir(), local.Name), nil, local.Containers{}, clock.RealClock{})
	return Until(context.Background(), "the local instances to end", func(ctx context.Context) error {
		instances, err := provider.List(ctx, "")
		problems := []error{err}
		for _, instance := range instances {
			if instance.State == providers.Ended {
				continue
			}
			problems = append(problems, provider.Terminate(ctx, instance.Ref, 0))
			problems = append(problems, fmt.Errorf("%s is %s", instance.ID, instance.State))
		}
		return errors.Join(problems...)
	})
}
