package providers

import (
	"time"

	"github.com/google/go-containerregistry/pkg/authn"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/catalog"
)

// Workload is a container with every reference resolved, and the machine for it.
// It holds Secret values: never log it.
type Workload struct {
	// Image has a digest, as in ubuntu@sha256:…, unless its registry did not answer the manager.
	Image string
	// Registry is the login for the image's registry, if the Pod has one.
	Registry *RegistryLogin
	// Agent is set if the machine is to run the agent, as root. The workload then has no command, variables or probe.
	Agent *AgentLaunch
	// Mounts come only with Agent, in the order of their paths. The machine must be in the Zone of their volumes, whatever Region says.
	Mounts []Mount

	// Command replaces the image's ENTRYPOINT and CMD.
	Command []string
	// Args replaces only the image's CMD.
	Args       []string
	WorkingDir string
	Env        []EnvVar
	// PublicPorts are the TCP ports to open to the internet, in ascending order.
	PublicPorts []int32
	// Readiness is nil if the container is ready once it runs.
	Readiness *Probe
	// Lifetime is when the provider should end the instance by itself, in case
	// Nebula cannot. Zero means as late as the provider allows.
	Lifetime time.Duration

	Shape catalog.Shape
	// Limits has the container's CPU and memory limits. Zero means none.
	Limits        catalog.Shape
	AcceleratorID string
	CapacityType  v1alpha1.CapacityType
	// MinCUDAVersion is the oldest CUDA that the machine's driver may stop at, as in 12.8. Empty means any.
	MinCUDAVersion string
	// Region is empty when the provider may choose.
	Region string
	// Egress is nil when the pool has no policy.
	Egress *v1alpha1.Egress
	// Quote is the catalog's rate for the machine, without its extras.
	Quote catalog.Rate `json:"-"`
	// Approve is nil if the machine may be bought at any price.
	Approve Approval `json:"-"`
}

// EnvVar is one environment variable. Names in a Workload are unique.
type EnvVar struct {
	Name  string
	Value string
}

// Probe is a readiness probe: a command to run, or else a TCP port to connect to.
type Probe struct {
	Command  []string
	Port     int32
	Interval time.Duration
}

// RegistryLogin is a user name and password for an image registry.
type RegistryLogin struct {
	Username string
	Password string
}

// Authenticator signs in with the login, or not at all if it is nil or empty.
func (l *RegistryLogin) Authenticator() authn.Authenticator {
	if l == nil || *l == (RegistryLogin{}) {
		return authn.Anonymous
	}
	return &authn.Basic{Username: l.Username, Password: l.Password}
}
