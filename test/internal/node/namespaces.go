package node

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
)

const (
	// address is shared by the node, the control plane and Gitea.
	address = "10.1.0.2"
	// gateway does not exist. A Service's address needs a route all the same, before the firewall rewrites it.
	gateway  = "10.1.0.1"
	podRange = "10.2.0.0/24"

	// runDir holds the node's sockets, images and containers.
	runDir = "/run/node"
)

// privateDirs are where a node's programs write whatever their configuration says. Each is hidden under a tmpfs.
var privateDirs = []string{"/run", "/var/lib/cni", "/var/lib/kubelet", "/var/log"}

// kubeletSysctls are the kernel settings that a kubelet writes unless they have these values.
// They belong to the whole machine, so the kubelet is shown files that have the values already.
var kubeletSysctls = map[string]string{
	"vm/overcommit_memory":      "1",
	"vm/panic_on_oom":           "0",
	"kernel/panic":              "10",
	"kernel/panic_on_oops":      "1",
	"kernel/keys/root_maxkeys":  "1000000",
	"kernel/keys/root_maxbytes": "25000000",
}

// prepareNamespaces sets up the mounts and the network that a node needs.
func prepareNamespaces(ctx context.Context) error {
	if err := requireIsolation(); err != nil {
		return err
	}
	if err := mountPrivateDirs(); err != nil {
		return err
	}
	if err := protectSysctls(); err != nil {
		return err
	}
	// A kubelet needs shared mounts. As they were made private first, they are shared only with its containers.
	if err := mount("", "/", "", syscall.MS_REC|syscall.MS_SHARED); err != nil {
		return err
	}
	return createNetwork(ctx)
}

func mountPrivateDirs() error {
	// This comes first: until then, a mount could propagate to the host.
	if err := mount("", "/", "", syscall.MS_REC|syscall.MS_PRIVATE); err != nil {
		return err
	}
	// The inherited /proc shows the host's processes.
	if err := mount("proc", "/proc", "proc", 0); err != nil {
		return err
	}
	for _, dir := range privateDirs {
		if err := mount("tmpfs", dir, "tmpfs", 0); err != nil {
			return err
		}
	}
	return os.Mkdir(runDir, 0o755)
}

// protectSysctls makes the kernel's settings read-only, except for those of the network namespace.
func protectSysctls() error {
	// A bind mount takes its flags from its source, so /proc/sys/net is bound while that is still writable.
	for _, dir := range []string{"/proc/sys", "/proc/sys/net"} {
		if err := mount(dir, dir, "", syscall.MS_BIND); err != nil {
			return err
		}
	}
	if err := mount("", "/proc/sys", "", syscall.MS_BIND|syscall.MS_REMOUNT|syscall.MS_RDONLY); err != nil {
		return err
	}

	for name, value := range kubeletSysctls {
		file := filepath.Join(runDir, strings.ReplaceAll(name, "/", "."))
		if err := os.WriteFile(file, []byte(value+"\n"), 0o644); err != nil {
			return err
		}
		if err := mount(file, filepath.Join("/proc/sys", name), "", syscall.MS_BIND); err != nil {
			return err
		}
	}
	return nil
}

func mount(source, target, filesystem string, flags uintptr) error {
	if err := syscall.Mount(source, target, filesystem, flags, ""); err != nil {
		return fmt.Errorf("mount %s: %w", target, err)
	}
	return nil
}

// createNetwork gives the node its address. Both ends of the veth pair stay in the namespace, so no packet leaves it.
func createNetwork(ctx context.Context) error {
	commands := []string{
		"link set lo up",
		"link add node type veth peer name nowhere",
		"address add " + address + "/24 dev node",
		"link set nowhere up",
		"link set node up",
		"route add default via " + gateway,
	}
	for _, command := range commands {
		output, err := exec.CommandContext(ctx, "ip", strings.Fields(command)...).CombinedOutput()
		if err != nil {
			return fmt.Errorf("ip %s: %w: %s", command, err, output)
		}
	}
	return os.WriteFile("/proc/sys/net/ipv4/ip_forward", []byte("1"), 0o644)
}
