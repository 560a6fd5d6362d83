package node

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

const (
	containerdSocket = runDir + "/containerd.sock"
	cniConfigDir     = runDir + "/cni"
)

const containerdConfig = `
version = 2
root = "` + runDir + `/containerd/root"
state = "` + runDir + `/containerd/state"
# This plugin would create /opt/containerd on the host.
disabled_plugins = ["io.containerd.internal.v1.opt"]

[grpc]
address = "` + containerdSocket + `"

[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "` + Busybox + `"
# On a machine that is itself a sandbox, even root may not lower a process's OOM score.
restrict_oom_score_adj = true
# A profile would be loaded into the host's kernel, and stay there.
disable_apparmor = true

[plugins."io.containerd.grpc.v1.cri".cni]
bin_dir = "/usr/lib/cni"
conf_dir = "` + cniConfigDir + `"
`

// cniConfig gives each Pod a veth pair to the node, which routes between them.
const cniConfig = `{
  "cniVersion": "1.0.0",
  "name": "pods",
  "plugins": [{
    "type": "ptp",
    "ipam": {"type": "host-local", "subnet": "` + podRange + `", "routes": [{"dst": "0.0.0.0/0"}]}
  }]
}`

// startContainerd returns once containerd answers and has the sandbox image.
func (n *Node) startContainerd(ctx context.Context) error {
	program, err := lookPath("containerd")
	if err != nil {
		return err
	}
	if err := os.Mkdir(cniConfigDir, 0o755); err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(cniConfigDir, "pods.conflist"), []byte(cniConfig), 0o644); err != nil {
		return err
	}
	config := filepath.Join(runDir, "containerd.toml")
	if err := os.WriteFile(config, []byte(containerdConfig), 0o644); err != nil {
		return err
	}

	n.containerd, err = n.Start(ctx, program, "--config="+config)
	if err != nil {
		return err
	}
	err = n.containerd.Await(ctx, func(ctx context.Context) error {
		_, err := n.ctr(ctx, "version")
		return err
	})
	if err != nil {
		return err
	}
	return n.loadBusybox(ctx)
}

// ctr runs containerd's client, in the namespace that holds the kubelet's images and containers.
func (n *Node) ctr(ctx context.Context, args ...string) (string, error) {
	global := []string{"--address=" + containerdSocket, "--namespace=k8s.io"}
	return n.Run(ctx, "ctr", slices.Concat(global, args)...)
}

func (n *Node) checkNoContainerRuns(ctx context.Context) error {
	tasks, err := n.ctr(ctx, "tasks", "list", "--quiet")
	if err != nil {
		return err
	}
	if tasks != "" {
		return fmt.Errorf("these still run: %s", strings.Fields(tasks))
	}
	return nil
}

// lookPath finds a program from one of Debian's packages.
func lookPath(name string) (string, error) {
	path, err := exec.LookPath(name)
	if err != nil {
		return "", fmt.Errorf("%w: `make test-node` installs it", err)
	}
	return path, nil
}
