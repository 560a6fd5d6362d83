package v1alpha1

// Namespace holds Nebula's Secrets and catalog overrides.
const Namespace = "nebula-system"

// LeaseName is the Lease that the running manager holds.
const LeaseName = "nebula-manager"

// KubeletCSRName is the CertificateSigningRequest for the manager's kubelet port. It exists only until it is signed.
const KubeletCSRName = "nebula-kubelet"

// Labels by which a Pod opts in.
const (
	EnabledLabel     = Group + "/enabled"
	NodePoolLabel    = Group + "/nodepool"
	AcceleratorLabel = Group + "/accelerator-type"
)

// GPUResource is the resource by which a Pod asks for its GPU count.
const GPUResource = "nvidia.com/gpu"

// SchedulingGate holds a Pod until a provider has committed capacity to it.
const SchedulingGate = Group + "/provider-selection"

// Annotations that Nebula writes on a Pod for people to read. It never reads them back.
const (
	CapacityTypeAnnotation = Group + "/capacity-type"
	RegionAnnotation       = Group + "/region"
	InstanceIDAnnotation   = Group + "/instance-id"
	EndpointAnnotation     = Group + "/endpoint"
)

// Annotations that tell a Pod's owner what it costs, in US dollars. Each is absent while its figure is unknown.
const (
	// PriceAnnotation is the hourly price of the Pod's latest machine.
	PriceAnnotation = Group + "/price-usd-per-hour"
	// CostAnnotation is the cost of all of the Pod's machines. It is set along with the Pod's last status.
	CostAnnotation = Group + "/cost-usd"
)

// RemovedSelectorsAnnotation on a Pod lists what admission has taken out of its nodeSelector and its node affinity.
const RemovedSelectorsAnnotation = Group + "/removed-selectors"

// AcceleratorTypesAnnotation on a Pod lists, with commas, the types of GPU that would do, the best first.
const AcceleratorTypesAnnotation = Group + "/accelerator-types"

// PublicPortsAnnotation on a Pod lists the container ports, by name or number, to open to the internet.
const PublicPortsAnnotation = Group + "/public-ports"

// MaxLifetimeAnnotation on a Pod is a duration, such as 90m, that shortens its pool's maxLifetime.
const MaxLifetimeAnnotation = Group + "/max-lifetime"

// PausedAnnotation on a NodePool holds new launches, unless its value is "false".
const PausedAnnotation = Group + "/paused"

// Keys on a virtual Node.
const (
	// ProviderLabel names the Node's provider. It is also the key of the Node's taints.
	ProviderLabel = Group + "/provider"
	// CapacityRevisionLabel is a number that rises whenever the Node's capacity changes.
	CapacityRevisionLabel = Group + "/capacity-revision"
	// FeaturesAnnotation lists the optional features that the provider honours.
	FeaturesAnnotation = Group + "/features"
	// NoAgentAnnotation is set while a provider that could run the agent is not set up for it, and says why.
	NoAgentAnnotation = Group + "/no-agent"
	// AgentChecksumAnnotation is the SHA-256 of the manager's agent, which a machine's download must have.
	AgentChecksumAnnotation = Group + "/agent-sha256"
	// ApproveSweepAnnotation lets one sweep end up to this many orphans.
	ApproveSweepAnnotation = Group + "/approve-sweep"
	// NodeFinalizer keeps Kubernetes from collecting the Pods of a deleted Node.
	NodeFinalizer = Group + "/virtual-node"
)

// Keys on a NodeClaim.
const (
	// TerminateFinalizer stays until the instance has ended and the ledger has the run.
	TerminateFinalizer = Group + "/terminate-instance"
	// ManagerAnnotation names the manager process that created the claim. Any
	// other process must assume that the launch was already sent.
	ManagerAnnotation = Group + "/manager"
)

// ReplacesInstallAnnotation on a GitSource lists, with commas, the installs whose pull requests and statuses it takes over.
const ReplacesInstallAnnotation = Group + "/replaces-install"

// Keys on what a GitSource applies.
const (
	// SourceLabel names the GitSource that owns an object.
	SourceLabel = Group + "/source"
	// RevisionAnnotation is the revision that last changed an object.
	RevisionAnnotation = Group + "/revision"
	// ChecksumAnnotation tells whether a revision has changed an object.
	ChecksumAnnotation = Group + "/checksum"
	// CatalogLabel marks a ConfigMap in Namespace as holding catalog overrides.
	CatalogLabel = Group + "/catalog"
)

// NodeName returns the name of a provider's virtual Node.
func NodeName(provider string) string { return "nebula-" + provider }
