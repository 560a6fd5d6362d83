package protocol

import (
	"encoding/json"
	"io/fs"
	"slices"
	"time"
)

// RestartPolicy is a Pod's.
type RestartPolicy string

// The restart policies.
const (
	Always    RestartPolicy = "Always"
	OnFailure RestartPolicy = "OnFailure"
	Never     RestartPolicy = "Never"
)

// Pod is a Pod's spec with every reference resolved. It holds the values of Secrets: never log it.
type Pod struct {
	Hostname string `json:"hostname"`
	// Hosts are lines for /etc/hosts.
	Hosts []string `json:"hosts,omitempty"`
	// Image is nil if the manager could not read it. The agent then looks for ImageFile.
	Image *Image `json:"image,omitempty"`
	// Containers are in the order in which they start.
	Containers []Container `json:"containers"`
	Volumes    []Volume    `json:"volumes,omitempty"`
	FSGroup    *uint32     `json:"fsGroup,omitempty"`
	// Persistent has the volumes that the cloud has mounted. They are in no container's Mounts.
	Persistent []PersistentMount `json:"persistent,omitempty"`
	// KeepOwners is the fsGroupChangePolicy OnRootMismatch.
	KeepOwners bool `json:"keepOwners,omitempty"`

	RestartPolicy RestartPolicy `json:"restartPolicy"`
	Backoff       Backoff       `json:"backoff"`
	Grace         time.Duration `json:"grace"`
	// GPUSample is the time between looks at the GPUs. Zero means never.
	GPUSample time.Duration `json:"gpuSample,omitempty"`
}

// Image is what an image says about its process. Its other variables are in the agent's own environment.
type Image struct {
	Entrypoint []string `json:"entrypoint,omitempty"`
	Cmd        []string `json:"cmd,omitempty"`
	User       string   `json:"user,omitempty"`
	WorkingDir string   `json:"workingDir,omitempty"`
	StopSignal string   `json:"stopSignal,omitempty"`
	// Home is the image's own $HOME. The agent's may be the one that the runtime gave to root.
	Home string `json:"home,omitempty"`
}

// CommandLine merges a container's command and args with the image's, by Kubernetes' rules.
func (i Image) CommandLine(command, args []string) []string {
	switch {
	case len(command) > 0:
		return slices.Concat(command, args)
	case len(args) > 0:
		return slices.Concat(i.Entrypoint, args)
	default:
		return slices.Concat(i.Entrypoint, i.Cmd)
	}
}

// Backoff is the wait before a restart. There is none before the first, and then it doubles from First up to Max.
type Backoff struct {
	First time.Duration `json:"first"`
	Max   time.Duration `json:"max"`
	// Stable is the length of a run after which the count starts again.
	Stable time.Duration `json:"stable"`
	// Release is the wait from which the machine is not worth keeping.
	Release time.Duration `json:"release"`
}

// Role is a container's part in its Pod.
type Role string

// The roles.
const (
	// Init runs to its end before the next container starts.
	Init Role = "Init"
	// Sidecar starts among the init containers, and runs for as long as a Main container does.
	Sidecar Role = "Sidecar"
	Main    Role = "Main"
)

// Container is one of a Pod's containers.
type Container struct {
	Name string `json:"name"`
	Role Role   `json:"role"`
	GPU  bool   `json:"gpu,omitempty"`
	// RestartCount is that of the container's first run on this machine.
	// Only the order that starts the Pod counts for this field and the next.
	RestartCount int32 `json:"restartCount,omitempty"`
	// Done means that the container has succeeded on an earlier machine, and must not run again.
	Done bool `json:"done,omitempty"`

	Command Words `json:"command,omitempty"`
	Args    Words `json:"args,omitempty"`
	// Env has each variable as NAME=value.
	Env        Words    `json:"env,omitempty"`
	WorkingDir string   `json:"workingDir,omitempty"`
	Mounts     []Mount  `json:"mounts,omitempty"`
	Security   Security `json:"security,omitzero"`
	Stdin      bool     `json:"stdin,omitempty"`
	StdinOnce  bool     `json:"stdinOnce,omitempty"`
	Terminal   bool     `json:"terminal,omitempty"`

	Startup    *Probe  `json:"startup,omitempty"`
	Liveness   *Probe  `json:"liveness,omitempty"`
	Readiness  *Probe  `json:"readiness,omitempty"`
	PostStart  *Action `json:"postStart,omitempty"`
	PreStop    *Action `json:"preStop,omitempty"`
	StopSignal string  `json:"stopSignal,omitempty"`

	// MessagePath is the file of the termination message. With MessageFromLog, a failure that left none quotes the log.
	MessagePath    string `json:"messagePath,omitempty"`
	MessageFromLog bool   `json:"messageFromLog,omitempty"`
}

// Security is a container's securityContext, merged with its Pod's.
type Security struct {
	User    *uint32 `json:"user,omitempty"`
	Group   *uint32 `json:"group,omitempty"`
	NonRoot bool    `json:"nonRoot,omitempty"`
	// Groups come on top of those that the image gives the user, or in their place with OnlyGroups.
	Groups       []uint32 `json:"groups,omitempty"`
	OnlyGroups   bool     `json:"onlyGroups,omitempty"`
	NoEscalation bool     `json:"noEscalation,omitempty"`
	// Drop and Add name capabilities, as in NET_RAW or ALL. Add can only keep one that the machine has.
	Drop []string `json:"drop,omitempty"`
	Add  []string `json:"add,omitempty"`
}

// Volume is an emptyDir, or the files of ConfigMaps, Secrets and the downward API.
type Volume struct {
	Name     string `json:"name"`
	EmptyDir bool   `json:"emptyDir,omitempty"`
	Files    []File `json:"files,omitempty"`
}

// File is one file of a volume.
type File struct {
	Path string      `json:"path"`
	Mode fs.FileMode `json:"mode"`
	Data []byte      `json:"data"`
}

// Mount puts a volume, or a part of it, at an absolute path.
type Mount struct {
	Volume  string `json:"volume"`
	SubPath string `json:"subPath,omitempty"`
	Path    string `json:"path"`
}

// PersistentMount is a path at which the cloud has mounted a volume that outlives the machine.
type PersistentMount struct {
	Path     string `json:"path"`
	ReadOnly bool   `json:"readOnly,omitempty"`
}

// Probe is an action that is repeated.
type Probe struct {
	Action    Action        `json:"action"`
	Delay     time.Duration `json:"delay,omitempty"`
	Period    time.Duration `json:"period"`
	Timeout   time.Duration `json:"timeout"`
	Successes int32         `json:"successes"`
	Failures  int32         `json:"failures"`
	// Grace replaces the Pod's when this probe ends its container.
	Grace *time.Duration `json:"grace,omitempty"`
}

// Action is what a probe or a hook does. At most one field is set.
type Action struct {
	Exec Words    `json:"exec,omitempty"`
	HTTP *HTTPGet `json:"http,omitempty"`
	// TCP is a host and a port.
	TCP   string        `json:"tcp,omitempty"`
	GRPC  *GRPC         `json:"grpc,omitempty"`
	Sleep time.Duration `json:"sleep,omitempty"`
}

// HTTPGet is a request that must be answered with a status from 200 to 399.
type HTTPGet struct {
	URL     string              `json:"url"`
	Headers map[string][]string `json:"headers,omitempty"`
}

// GRPC is a call of gRPC's health service.
type GRPC struct {
	Address string `json:"address"`
	Service string `json:"service,omitempty"`
}

// Words are strings that may hold a Secret's bytes. They travel as base64, because JSON would mangle what is not UTF-8.
type Words []string

// MarshalJSON writes a list of base64 strings.
func (w Words) MarshalJSON() ([]byte, error) {
	list := make([][]byte, len(w))
	for i, word := range w {
		list[i] = []byte(word)
	}
	return json.Marshal(list)
}

// UnmarshalJSON reads what MarshalJSON wrote.
func (w *Words) UnmarshalJSON(data []byte) error {
	var list [][]byte
	if err := json.Unmarshal(data, &list); err != nil {
		return err
	}
	*w = nil
	for _, word := range list {
		*w = append(*w, string(word))
	}
	return nil
}
