package protocol

import (
	"slices"
	"strconv"
	"strings"
)

const (
	// Port is where the agent listens in its machine. No container can use it.
	Port = 10277
	// PodHost stands for the Pod's address in its machine. Probes and a relay's clients connect to it. It is not 127.0.0.1,
	// because a server that listens only there is out of their reach on a real node too.
	PodHost = "127.0.0.6"
	// Dir is the agent's own folder in its machine.
	Dir = "/.nebula"
	// Program is where a machine has nebula-agent.
	Program = Dir + "/agent"
	// ImageFile holds the image's config as OCI defines it, on a machine whose host can read the image.
	ImageFile = Dir + "/image.json"
	// SharedMemory is where a machine has its tmpfs.
	SharedMemory = "/dev/shm"
	// Memory comes on top of a Pod's memory limit, for the agent and its init.
	Memory = 32 << 20
	// DefaultPath is a container runtime's $PATH, for an image that sets none.
	DefaultPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
)

// LoopbackAddress is where the agent listens, as seen from inside its machine.
func LoopbackAddress() string { return "127.0.0.1:" + strconv.Itoa(Port) }

// DefaultCapabilities are those that a cloud's container has.
func DefaultCapabilities() []string {
	return strings.Fields("AUDIT_WRITE CHOWN DAC_OVERRIDE FOWNER FSETID KILL MKNOD NET_BIND_SERVICE NET_RAW SETFCAP SETGID SETPCAP SETUID SYS_CHROOT")
}

// Override returns an environment in which each of the variables, written as NAME=value, replaces any of the same name.
func Override(env []string, variables ...string) []string {
	env = slices.Clone(env)
	for _, variable := range variables {
		name, _, _ := strings.Cut(variable, "=")
		env = slices.DeleteFunc(env, func(other string) bool { return strings.HasPrefix(other, name+"=") })
		env = append(env, variable)
	}
	return env
}

// Getenv returns a variable's last value in an environment, or "".
func Getenv(env []string, name string) string {
	for _, variable := range slices.Backward(env) {
		if value, found := strings.CutPrefix(variable, name+"="); found {
			return value
		}
	}
	return ""
}
