package stack

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// SnapshotEtcd saves the cluster as it is, and returns the snapshot's file.
func (s *Stack) SnapshotEtcd(ctx context.Context) (string, error) {
	snapshot := filepath.Join(s.Dir, "snapshot.db")
	_, err := s.etcdctl(ctx, "snapshot", "save", snapshot)
	return snapshot, err
}

// RestoreEtcd takes the cluster back to a snapshot, and restarts the control plane. As Kubernetes' manual advises,
// the revision moves on and is compacted, so that every client which is still watching has to list again.
func (s *Stack) RestoreEtcd(ctx context.Context, snapshot string) error {
	etcd := s.running("etcd")
	controllers := []*Process{s.running("kube-scheduler"), s.running("kube-controller-manager")}
	for _, process := range append(controllers, s.apiServer) {
		process.Kill()
	}
	lastRevision, err := s.bumpRevision(ctx)
	if err != nil {
		return err
	}

	peerURL := etcd.flag("--listen-peer-urls")
	etcd.Kill()
	if err := os.RemoveAll(filepath.Join(s.Dir, "etcd")); err != nil {
		return err
	}
	_, err = s.Run(ctx, s.Tool("etcdctl"), "snapshot", "restore", snapshot,
		"--data-dir=etcd", "--initial-cluster=default="+peerURL, "--initial-advertise-peer-urls="+peerURL)
	if err != nil {
		return err
	}
	if err := s.startAgain(ctx, etcd); err != nil {
		return err
	}
	if err := s.compactBeyond(ctx, lastRevision); err != nil {
		return err
	}

	if err := s.RestartAPIServer(ctx); err != nil {
		return err
	}
	return s.startAgain(ctx, controllers...)
}

// compactBeyond does what the options --bump-revision and --mark-compacted of a newer etcd do.
func (s *Stack) compactBeyond(ctx context.Context, last int64) error {
	if err := Until(ctx, "etcd", answers(http.DefaultClient, s.etcdURL()+"/health")); err != nil {
		return err
	}
	var revision int64
	for revision <= last {
		var err error
		revision, err = s.bumpRevision(ctx)
		if err != nil {
			return err
		}
	}
	_, err := s.etcdctl(ctx, "compaction", fmt.Sprint(revision))
	return err
}

// bumpRevision makes one write, and returns etcd's revision after it.
func (s *Stack) bumpRevision(ctx context.Context) (int64, error) {
	// A restore may need thousands of these, which would take minutes through etcdctl. The key is /bump, in Base64.
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, s.etcdURL()+"/v3/kv/put", strings.NewReader(`{"key": "L2J1bXA="}`))
	if err != nil {
		return 0, err
	}
	body, err := send(http.DefaultClient, request)
	if err != nil {
		return 0, err
	}

	var reply struct {
		Header struct {
			Revision int64 `json:",string"`
		}
	}
	err = json.Unmarshal([]byte(body), &reply)
	return reply.Header.Revision, err
}

func (s *Stack) etcdURL() string { return s.running("etcd").flag("--listen-client-urls") }

func (s *Stack) etcdctl(ctx context.Context, args ...string) (string, error) {
	flags := []string{"--command-timeout=1m", "--endpoints=" + s.etcdURL()}
	return s.Run(ctx, s.Tool("etcdctl"), slices.Concat(flags, args)...)
}

// running returns the process of a program that the stack runs once.
func (s *Stack) running(name string) *Process {
	s.mu.Lock()
	defer s.mu.Unlock()
	at := slices.IndexFunc(s.processes, func(process *Process) bool { return process.name == name && process.Running() })
	return s.processes[at]
}

func (s *Stack) startAgain(ctx context.Context, processes ...*Process) error {
	for _, process := range processes {
		if _, err := s.Start(ctx, process.cmd.Path, process.cmd.Args[1:]...); err != nil {
			return err
		}
	}
	return nil
}

// flag returns the value that the process was started with.
func (p *Process) flag(name string) string {
	at := slices.IndexFunc(p.cmd.Args, func(arg string) bool { return strings.HasPrefix(arg, name+"=") })
	return strings.TrimPrefix(p.cmd.Args[at], name+"=")
}
