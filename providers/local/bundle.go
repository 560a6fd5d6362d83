package local

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/nebula-gitops/nebula/agent/protocol"
	"github.com/nebula-gitops/nebula/providers"
)

const (
	// agentPath is where the container has nebula-agent.
	agentPath = protocol.Dir + "/agent"
	// tunnelFlag makes an init take its standard input for a tunnel.
	tunnelFlag = "--tunnel"
	// defaultSharedMemory is a container runtime's.
	defaultSharedMemory = 64 << 20
	// agentMemory comes on top of a Pod's memory limit.
	agentMemory = 32 << 20
)

// writeBundle writes what a runtime needs beside the image's files. The network is the path of a namespace, or empty for a new one.
func writeBundle(f folder, main process, image v1.Config, network string) error {
	c := main.Container
	hostname := f.containerID()
	sharedMemory := int64(defaultSharedMemory)
	if c.Launch != nil {
		hostname = c.Launch.Hostname
		sharedMemory = cmp.Or(c.Launch.SharedMemoryBytes, sharedMemory)
	}

	spec := specs.Spec{
		Version:  "1.0.2",
		Root:     &specs.Root{Path: f.path(rootDir)},
		Hostname: hostname,
		Process:  containerProcess(main, image),
		Mounts:   append(systemMounts(sharedMemory), bind(c.Agent, agentPath, "ro")),
		Linux:    isolation(network),
	}
	if c.MemoryBytes > 0 {
		limit := c.MemoryBytes + agentMemory
		spec.Linux.Resources.Memory = &specs.LinuxMemory{Limit: &limit}
	}
	// These values always have a JSON form.
	imageFile, _ := json.Marshal(providers.ImageOf(image))
	files := map[string]string{
		"/etc/hosts":       "127.0.0.1\tlocalhost\n::1\tlocalhost\n",
		"/etc/hostname":    hostname + "\n",
		"/etc/resolv.conf": "",
		protocol.ImageFile: string(imageFile),
	}
	var failures []error
	for target, content := range files {
		source := f.path(bundleDir + "/" + filepath.Base(target))
		failures = append(failures, os.WriteFile(source, []byte(content), 0o644))
		spec.Mounts = append(spec.Mounts, bind(source, target, "rw"))
	}
	config, _ := json.Marshal(spec)
	return errors.Join(append(failures, os.WriteFile(f.path(bundleDir+"/config.json"), config, 0o600))...)
}

// containerProcess is always the init, as root. That starts the agent, or else the Pod's command as the image's user.
func containerProcess(main process, image v1.Config) *specs.Process {
	env := protocol.Override([]string{"PATH=" + protocol.DefaultPath}, slices.Concat(image.Env, main.Env)...)
	var capabilities []string
	for _, name := range protocol.DefaultCapabilities() {
		capabilities = append(capabilities, "CAP_"+name)
	}
	p := &specs.Process{
		Env:          env,
		Cwd:          "/",
		Capabilities: &specs.LinuxCapabilities{Bounding: capabilities, Effective: capabilities, Permitted: capabilities},
	}
	if launch := main.Container.Launch; launch != nil {
		init := []string{agentPath, "init"}
		if main.Container.usesTunnel() {
			init = append(init, tunnelFlag)
		}
		p.Args = slices.Concat(init, []string{"--", agentPath}, launch.Args())
		return p
	}

	p.Args = slices.Concat([]string{
		agentPath, "init",
		"--user", image.User,
		"--home", protocol.Getenv(env, "HOME"),
		"--dir", cmp.Or(main.Dir, image.WorkingDir, "/"),
		"--",
	}, providers.ImageOf(image).CommandLine(main.Command, main.Args))
	return p
}

// initOf returns the start of a bundle's command line, up to the Pod's own command.
func initOf(f folder) ([]string, error) {
	spec, err := load[specs.Spec](f, bundleDir+"/config.json")
	if err != nil {
		return nil, err
	}
	init := spec.Process.Args[:slices.Index(spec.Process.Args, "--")+1]
	// Only the container's first process has the tunnel.
	return slices.DeleteFunc(init, func(arg string) bool { return arg == tunnelFlag }), nil
}

func bind(source, target, access string) specs.Mount {
	return specs.Mount{Type: "bind", Source: source, Destination: target, Options: []string{"bind", access}}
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
