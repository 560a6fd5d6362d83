package providers

import (
	"slices"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
)

// Feature is something that not every provider can honour. Its value is the
// name of the field that asks for it.
type Feature string

// Features that a Pod or a pool can ask for, and that some provider has without the agent.
const (
	// ImageEntrypoint is asked for by leaving out the container's command.
	ImageEntrypoint Feature = "spec.containers[].command (unset)"
	ExecReadiness   Feature = "spec.containers[].readinessProbe.exec"
	TCPReadiness    Feature = "spec.containers[].readinessProbe.tcpSocket"
	// LongGrace is a grace period beyond Kubernetes' default, which shows that the Pod has work to save when it is stopped.
	LongGrace Feature = "spec.terminationGracePeriodSeconds"
	// RootUser is for a provider that runs every container as root, whatever its image says.
	RootUser        Feature = "securityContext.runAsUser: 0"
	PublicPorts     Feature = "the annotation " + v1alpha1.PublicPortsAnnotation
	SpotCapacity    Feature = "the capacity type Spot"
	EgressBlocked   Feature = "the pool's egress.mode Blocked"
	EgressAllowlist Feature = "the pool's egress.mode Allowlist"
	MinCUDAVersion  Feature = "the pool's minCudaVersion"
)

// Features of a provider that can run the agent.
const (
	// Agent means that Launch honours Workload.Agent.
	Agent Feature = "the pool's agent: Always"
	// MaxIdle is honoured by the agent alone.
	MaxIdle Feature = "the pool's limits.maxIdle"
	// Service is honoured by the agent alone.
	Service Feature = "the Service that selects the Pod"
	// LastingReadiness is a readiness probe that goes on after it has passed, and waits however long that takes.
	LastingReadiness Feature = "spec.containers[].readinessProbe (for the container's whole run)"
	// ImageFile means that the machine's host writes protocol.ImageFile for the agent.
	ImageFile Feature = "the image's entrypoint, while its registry does not answer the manager"
)

// Features that a user asks for with kubectl, once the Pod runs.
const (
	Logs Feature = "kubectl logs"
	Exec Feature = "kubectl exec"
)

// Need is a feature that a Pod uses.
type Need struct {
	Feature Feature
	// Agent means that the agent honours it, on any provider.
	Agent bool
	// Optional means that the Pod runs without it too, though less well.
	Optional bool
	// Fix is set if nothing can honour it, and says what to do instead.
	Fix string
}

// FeaturesOf returns a provider's declared features, and those of the optional interfaces that it implements.
func FeaturesOf(provider Provider) []Feature {
	features := slices.Clone(provider.Capabilities().Features)
	if _, ok := provider.(Logger); ok {
		features = append(features, Logs)
	}
	if _, ok := provider.(Executor); ok {
		features = append(features, Exec)
	}
	return features
}
