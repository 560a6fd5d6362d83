package container

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/nebula-gitops/nebula/agent/protocol"
)

// RootDir is the folder of a bundle that has the image's files.
const RootDir = "rootfs"

// defaultSharedMemory is a container runtime's.
const defaultSharedMemory = 64 << 20

// Spec is a container whose first process runs as root.
type Spec struct {
	Args []string
	// Env comes on top of the default PATH.
	Env      []string
	Hostname string
	// SharedMemoryBytes is zero for the default, and MemoryBytes for no limit.
	SharedMemoryBytes int64
	MemoryBytes       int64
	Binds             []Bind
	// Files has the content of further files, by their path in the container.
	Files map[string]string
}

// Bind puts one of the host's files or folders into a container.
type Bind struct {
	Source   string
	Target   string
	ReadOnly bool
}

// WriteBundle writes what a runtime needs beside the image's files.
func WriteBundle(dir string, container Spec, network *Network) error {
	spec := specs.Spec{
		Version:  "1.0.2",
		Root:     &specs.Root{Path: filepath.Join(dir, RootDir)},
		Hostname: container.Hostname,
		Process:  firstProcess(container),
		Mounts:   systemMounts(cmp.Or(container.SharedMemoryBytes, defaultSharedMemory)),
		Linux:    isolation(network.path()),
	}
	if container.MemoryBytes > 0 {
		spec.Linux.Resources.Memory = &specs.LinuxMemory{Limit: &container.MemoryBytes}
	}
	for _, bind := range container.Binds {
		spec.Mounts = append(spec.Mounts, bind.mount())
	}

	files := map[string]string{
		"/etc/hosts":       "127.0.0.1\tlocalhost\n::1\tlocalhost\n",
		"/etc/hostname":    container.Hostname + "\n",
		"/etc/resolv.conf": "",
	}
	maps.Copy(files, container.Files)
	var failures []error
	for target, content := range files {
		bind := Bind{Source: filepath.Join(dir, filepath.Base(target)), Target: target}
		failures = append(failures, os.WriteFile(bind.Source, []byte(content), 0o644))
		spec.Mounts = append(spec.Mounts, bind.mount())
	}

	// A spec always has a JSON form.
	config, _ := json.Marshal(spec)
	return errors.Join(append(failures, os.WriteFile(filepath.Join(dir, "config.json"), config, 0o600))...)
}

func firstProcess(container Spec) *specs.Process {
	var capabilities []string
	for _, name := range protocol.DefaultCapabilities() {
		capabilities = append(capabilities, "CAP_"+name)
	}
	return &specs.Process{
		Args:         container.Args,
		Env:          protocol.Override([]string{"PATH=" + protocol.DefaultPath}, container.Env...),
		Cwd:          "/",
		Capabilities: &specs.LinuxCapabilities{Bounding: capabilities, Effective: capabilities, Permitted: capabilities},
	}
}

func (b Bind) mount() specs.Mount {
	access := "rw"
	if b.ReadOnly {
		access = "ro"
	}
	return specs.Mount{Type: "bind", Source: b.Source, Destination: b.Target, Options: []string{"bind", access}}
}

func systemMounts(sharedMemory int64) []specs.Mount {
	mount := func(kind, target, options string) specs.Mount {
		return specs.Mount{Type: kind, Source: kind, Destination: target, Options: strings.Split(options, ",")}
	}
	return []specs.Mount{
		mount("proc", "/proc", "nosuid,noexec,nodev"),
		mount("tmpfs", "/dev", "nosuid,mode=755,size=65536k"),
		mount("devpts", "/dev/pts", "nosuid,noexec,newinstance,ptmxmode=0666,mode=0620,gid=5"),
		mount("tmpfs", protocol.SharedMemory, fmt.Sprintf("nosuid,nodev,mode=1777,size=%d", sharedMemory)),
		mount("sysfs", "/sys", "nosuid,noexec,nodev,ro"),
		mount("cgroup", "/sys/fs/cgroup", "nosuid,noexec,nodev,ro"),
	}
}

// isolation has what container engines set by default, but for a seccomp profile.
func isolation(network string) *specs.Linux {
	return &specs.Linux{
		Namespaces: []specs.LinuxNamespace{
			{Type: specs.PIDNamespace},
			{Type: specs.IPCNamespace},
			{Type: specs.UTSNamespace},
			{Type: specs.MountNamespace},
			{Type: specs.CgroupNamespace},
			{Type: specs.NetworkNamespace, Path: network},
		},
		Resources:     &specs.LinuxResources{Devices: []specs.LinuxDeviceCgroup{{Allow: false, Access: "rwm"}}},
		MaskedPaths:   strings.Fields("/proc/acpi /proc/kcore /proc/keys /proc/timer_list /proc/sched_debug /proc/scsi /sys/firmware"),
		ReadonlyPaths: strings.Fields("/proc/bus /proc/fs /proc/irq /proc/sys /proc/sysrq-trigger"),
	}
}
