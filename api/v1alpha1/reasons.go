package v1alpha1

// Reason says why a NodeClaim's attempt ended, or is ending.
type Reason string

// The container ended by itself, or the provider took it away.
const (
	ReasonCompleted  Reason = "Completed"
	ReasonError      Reason = "Error"
	ReasonStartError Reason = "StartError"
	ReasonPreempted  Reason = "Preempted"
	// ReasonCrashLoop means that the agent gave the machine up, rather than wait minutes for a container's next restart.
	ReasonCrashLoop Reason = "CrashLoop"
	// ReasonProviderTimeout means that the provider's limit on an instance's life ran out.
	ReasonProviderTimeout Reason = "ProviderTimeout"
	// ReasonLost means that the container ran, or may have, and left no result.
	ReasonLost Reason = "Lost"
)

// Nebula ended the attempt.
const (
	ReasonPodDeleted       Reason = "PodDeleted"
	ReasonPodFinished      Reason = "PodFinished"
	ReasonClaimDeleted     Reason = "ClaimDeleted"
	ReasonDeadlineExceeded Reason = "DeadlineExceeded"
	ReasonLaunchTimeout    Reason = "LaunchTimeout"
	// These three fail the Pod under any restart policy.
	ReasonMaxLifetime     Reason = "MaxLifetimeExceeded"
	ReasonBudgetExhausted Reason = "BudgetExhausted"
	ReasonIdleTimeout     Reason = "IdleTimeout"
	// ReasonSuperseded means that the Pod no longer asks for what the claim holds.
	ReasonSuperseded Reason = "Superseded"
)

// The launch came to nothing.
const (
	ReasonNoCapacity    Reason = "NoCapacity"
	ReasonQuotaExceeded Reason = "QuotaExceeded"
	ReasonUnauthorized  Reason = "Unauthorized"
	ReasonNoBalance     Reason = "InsufficientBalance"
	ReasonThrottled     Reason = "Throttled"
	ReasonBadWorkload   Reason = "BadWorkload"
	// ReasonOverLimit means that the machine would cost more than was quoted, and that a limit has no room for that.
	ReasonOverLimit Reason = "OverLimit"
	// ReasonAgentUnreachable means that the machine could not download the agent, or that the manager got no handshake from it.
	ReasonAgentUnreachable Reason = "AgentUnreachable"
	// ReasonUnfitImage means that the provider cannot start the agent in the Pod's image.
	ReasonUnfitImage Reason = "UnfitImage"
	// ReasonNeverStarted means that no instance appeared, or that it ended while queued.
	ReasonNeverStarted Reason = "NeverStarted"
)

// Outcomes that only the ledger has.
const (
	// ReasonOrphan is the time that an instance ran with no claim.
	ReasonOrphan Reason = "Orphan"
	// ReasonVanished means that the claim was removed before its run had ended.
	ReasonVanished Reason = "Vanished"
)

// BudgetLowCondition is true of a NodePool or a Budget that has spent 80% of its budget, and absent otherwise.
const BudgetLowCondition = "BudgetLow"

// Reasons in the status of a Pod, beside those of its claim.
const (
	PodGateLifted  = "GateLifted"
	PodBindTimeout = "BindTimeout"
	PodNotRun      = "NotRunOnVirtualNode"
)

// Reasons of conditions, beside Flux's Succeeded and Progressing.
const (
	FetchFailedReason         = "FetchFailed"
	InvalidRevisionReason     = "InvalidRevision"
	ConflictReason            = "Conflict"
	BudgetWarningReason       = "BudgetWarning"
	BudgetExhaustedReason     = string(ReasonBudgetExhausted)
	PausedReason              = "Paused"
	ApplyFailedReason         = "ApplyFailed"
	InvalidSpecReason         = "InvalidSpec"
	PublishFailedReason       = "PublishFailed"
	PublicRepositoryReason    = "PublicRepository"
	RepositoryMovedReason     = "RepositoryMoved"
	RefreshFailedReason       = "PriceRefreshFailed"
	ProviderUnavailableReason = "ProviderUnavailable"
	LedgerUnavailableReason   = "LedgerUnavailable"
)
