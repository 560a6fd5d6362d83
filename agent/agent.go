// Package agent is a small kubelet that runs in a machine, as the command of the cloud's container.
// It waits for the manager to dial in, runs the one Pod that it is given, and serves logs, exec, ports and usage.
// The same program is the relay in the cluster, which package relay has.
//
// Nothing in this folder imports another of the project's.
package agent

import (
	"context"
	"crypto/ed25519"
	"errors"
	"net"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/nebula-gitops/nebula/agent/internal/output"
	"github.com/nebula-gitops/nebula/agent/internal/pod"
	"github.com/nebula-gitops/nebula/agent/protocol"
)

// lingerAfterSignal is short, as whoever has sent the signal is waiting.
const lingerAfterSignal = 3 * time.Second

// settings are the flags of `nebula-agent serve`.
type settings struct {
	// key is the one that may connect.
	key ssh.PublicKey
	// startBy is when the agent gives up if it has no Pod.
	startBy time.Time
	// linger is how long a result waits for the manager.
	linger time.Duration
	// root is the machine's root folder.
	root string
}

// serve returns when the machine is of no more use, which ends its bill where the cloud allows that.
// When the context ends, the Pod gets its grace period first.
func serve(ctx context.Context, listener net.Listener, console *output.Console, settings settings) error {
	if err := os.MkdirAll(filepath.Join(settings.root, protocol.Dir), 0o755); err != nil {
		return err
	}
	// The host key is never stored, so its fingerprint names this one boot.
	_, privateKey, err := ed25519.GenerateKey(nil)
	if err != nil {
		return err
	}
	hostKey, err := ssh.NewSignerFromKey(privateKey)
	if err != nil {
		return err
	}

	board := pod.NewBoard(protocol.Status{
		Version:           protocol.Version,
		Boot:              ssh.FingerprintSHA256(hostKey.PublicKey()),
		SharedMemoryBytes: sizeOf(protocol.SharedMemory),
	}, console)
	workload := pod.New(settings.root, board, console)
	go newServer(hostKey, settings.key, board, workload).accept(listener)
	context.AfterFunc(ctx, workload.Shutdown)

	select {
	case <-workload.Finished():
	case <-time.After(time.Until(settings.startBy)):
		if workload.GiveUp() {
			return errors.New("no manager has sent a Pod in time")
		}
		<-workload.Finished()
	}
	signalled := ctx.Err() != nil
	if signalled && board.Started() {
		// The cloud has stopped the Pod, as for a Spot notice, and the manager has yet to fetch its last lines.
		time.Sleep(min(settings.linger, lingerAfterSignal))
		return nil
	}

	// The manager ends the machine as soon as it has the result and the logs.
	select {
	case <-ctx.Done():
	case <-time.After(settings.linger):
	}
	return nil
}

// sizeOf is zero if there is no filesystem at the path.
func sizeOf(path string) int64 {
	var stat syscall.Statfs_t
	if syscall.Statfs(path, &stat) != nil {
		return 0
	}
	// A tmpfs with no limit shows no blocks, or more than can be counted in bytes.
	const unlimited = 1 << 50
	if stat.Blocks == 0 || stat.Blocks > unlimited/uint64(stat.Bsize) {
		return unlimited
	}
	return int64(stat.Blocks * uint64(stat.Bsize))
}
