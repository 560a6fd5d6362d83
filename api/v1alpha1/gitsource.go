package v1alpha1

import (
	"slices"
	"strings"

	"github.com/fluxcd/pkg/apis/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// GitSource keeps the cluster's NodePools, Budgets, CostReports and catalog overrides
// equal to a folder in a Git repository.
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,categories=nebula
// +kubebuilder:subresource:status
// +kubebuilder:validation:XValidation:rule="self.metadata.name.size() <= 63",message="the name goes in a label, so it must be at most 63 characters"
// +kubebuilder:printcolumn:name="URL",type=string,JSONPath=`.spec.url`
// +kubebuilder:printcolumn:name="Flux",type=string,JSONPath=`.spec.sourceRef.name`,priority=1
// +kubebuilder:printcolumn:name="Suspended",type=boolean,JSONPath=`.spec.suspend`
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Status",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type GitSource struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec GitSourceSpec `json:"spec"`
	// +kubebuilder:default={observedGeneration:-1}
	Status GitSourceStatus `json:"status,omitempty"`
}

// GitSourceSpec says what to fetch, and how often. Its Secrets are in Nebula's namespace.
// +kubebuilder:validation:XValidation:rule="has(self.url) != has(self.sourceRef)",message="set either url or sourceRef"
// +kubebuilder:validation:XValidation:rule="has(self.url) || !has(self.ref) && !has(self.secretRef) && !has(self.provider)",message="ref, secretRef and provider go with url; a GitRepository has its own"
// +kubebuilder:validation:XValidation:rule="!has(self.priceRefresh) || has(self.forge)",message="priceRefresh needs a forge to open pull requests with"
type GitSourceSpec struct {
	// URL is the repository's address: https://, http:// or ssh://.
	// +kubebuilder:validation:MaxLength=2048
	// +kubebuilder:validation:XValidation:rule="self.matches('^(https?|ssh)://[^/]+/.+$')",message="must be like https://host/owner/name or ssh://git@host/owner/name"
	// +kubebuilder:validation:XValidation:rule="!self.matches('^https?://[^/]*@|^ssh://[^/]*:[^/]*@|[?#]')",message="put credentials in secretRef, not in the URL"
	URL string `json:"url,omitempty"`

	Ref GitRef `json:"ref,omitempty,omitzero"`

	// SecretRef holds the credentials, under the keys that Flux uses.
	SecretRef *meta.LocalObjectReference `json:"secretRef,omitempty"`

	// Provider is github to sign in as a GitHub App.
	Provider GitProvider `json:"provider,omitempty"`

	// SourceRef names a Flux GitRepository, whose artifact is read in place of url.
	SourceRef *FluxSource `json:"sourceRef,omitempty"`

	// Path is the folder to apply. Empty means the repository's root.
	// +kubebuilder:validation:MaxLength=512
	// +kubebuilder:validation:XValidation:rule="!self.matches('(^|/)[.][.](/|$)')",message="must stay inside the repository"
	Path string `json:"path,omitempty"`

	// Interval is the time between fetches.
	// +kubebuilder:default="1m"
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule="duration(self) >= duration('1s') && duration(self) <= duration('720h')",message="must be a duration from 1s to 720h"
	Interval *metav1.Duration `json:"interval,omitempty"`

	// Timeout bounds one fetch.
	// +kubebuilder:default="60s"
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule="duration(self) >= duration('1s') && duration(self) <= duration('10m')",message="must be a duration from 1s to 10m"
	Timeout *metav1.Duration `json:"timeout,omitempty"`

	// Suspend stops syncing, planning and price refreshes. What was applied stays.
	Suspend bool `json:"suspend,omitempty"`

	// Prune deletes what this source applied once it has left the folder.
	Prune bool `json:"prune,omitempty"`

	// AllowEmpty accepts a revision with no NodePool.
	AllowEmpty bool `json:"allowEmpty,omitempty"`

	// WebhookSecretRef holds token, the key that webhooks are signed with.
	WebhookSecretRef *meta.LocalObjectReference `json:"webhookSecretRef,omitempty"`

	// Forge lets Nebula open pull requests, comment on them and set commit statuses.
	Forge *Forge `json:"forge,omitempty"`

	// PriceRefresh proposes the providers' current prices as a pull request.
	PriceRefresh *PriceRefresh `json:"priceRefresh,omitempty"`
}

// PriceRefresh says when prices are read.
type PriceRefresh struct {
	// Schedule is a cron expression, in UTC.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=128
	Schedule string `json:"schedule"`
}

// RefreshedPrices is the outcome of a price refresh.
type RefreshedPrices struct {
	Time metav1.Time `json:"time"`
	// URL is that of the pull request, and empty if no price had changed.
	URL string `json:"url,omitempty"`
	// Error says what could not be read or published.
	Error string `json:"error,omitempty"`
}

// GitRef says which commit to fetch. As in Flux, the first of commit, name,
// semver, tag and branch that is set counts, and none means the branch master.
type GitRef struct {
	// Branch is also where pull requests go.
	// +kubebuilder:validation:MaxLength=255
	Branch string `json:"branch,omitempty"`
	// +kubebuilder:validation:MaxLength=255
	Tag string `json:"tag,omitempty"`
	// SemVer is a range such as ">=1.0.0 <2". The highest tag in it is fetched.
	// +kubebuilder:validation:MaxLength=255
	SemVer string `json:"semver,omitempty"`
	// Name is a full reference, such as refs/heads/main.
	// +kubebuilder:validation:MaxLength=255
	Name string `json:"name,omitempty"`
	// +kubebuilder:validation:Pattern=`^[0-9a-f]{40}$`
	Commit string `json:"commit,omitempty"`
}

// GitProvider is a way to sign in to a repository.
// +kubebuilder:validation:Enum=generic;github
type GitProvider string

// GitHubApp signs in as an installation of a GitHub App.
const GitHubApp GitProvider = "github"

// FluxSource identifies a GitRepository.
type FluxSource struct {
	// +kubebuilder:default=GitRepository
	// +kubebuilder:validation:Enum=GitRepository
	Kind string `json:"kind,omitempty"`
	// +kubebuilder:validation:MinLength=1
	Name string `json:"name"`
	// +kubebuilder:default=flux-system
	// +kubebuilder:validation:MinLength=1
	Namespace string `json:"namespace,omitempty"`
}

// ForgeType names a forge's API.
// +kubebuilder:validation:Enum=github;gitea
type ForgeType string

// The forges.
const (
	GitHub ForgeType = "github"
	// Gitea is also Forgejo's API.
	Gitea ForgeType = "gitea"
)

// Forge is the service that hosts the repository.
type Forge struct {
	Type ForgeType `json:"type"`

	// SecretRef holds token, or the keys of a GitHub App, and may hold ca.crt.
	SecretRef meta.LocalObjectReference `json:"secretRef"`

	// APIURL is the forge's address, if not that of the repository.
	// +kubebuilder:validation:MaxLength=2048
	// +kubebuilder:validation:Pattern=`^https?://[^@]+$`
	APIURL string `json:"apiURL,omitempty"`

	// PublishSpend lets plans and cost reports show spend although the repository is public.
	PublishSpend bool `json:"publishSpend,omitempty"`

	// FailPlanAbove fails the plan of a change that would have made the last 7 days dearer by more than
	// this. It is dollars, as in 500, or a percentage, as in 10%. For kubectl, quote it if it has a point.
	// +kubebuilder:validation:XIntOrString
	// +kubebuilder:validation:Pattern=`^(\$?[0-9]{1,9}(\.[0-9]{1,9})?|[0-9]{1,9}(\.[0-9]{1,9})?%)$`
	// +kubebuilder:validation:XValidation:rule="type(self) == string || self >= 0 && self <= 999999999",message="must be from 0 to 999999999"
	FailPlanAbove *intstr.IntOrString `json:"failPlanAbove,omitempty"`
}

// GitSourceStatus is the outcome of the last sync.
type GitSourceStatus struct {
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
	// LastAppliedRevision is the revision in force, as in main@sha1:<commit>.
	LastAppliedRevision string `json:"lastAppliedRevision,omitempty"`
	// LastAttemptedRevision is the last one fetched, accepted or not.
	LastAttemptedRevision string `json:"lastAttemptedRevision,omitempty"`

	meta.ReconcileRequestStatus `json:",inline"`

	// Inventory lists what this source has applied, as in NodePool/training.
	// Nothing else is ever pruned.
	// +listType=atomic
	Inventory []string `json:"inventory,omitempty"`
	// OtherInputs lists the files that the revision in force was built from,
	// beside the manifests and prices under path.
	// +listType=atomic
	OtherInputs []string `json:"otherInputs,omitempty"`

	LastPriceRefresh *RefreshedPrices `json:"lastPriceRefresh,omitempty"`

	// Conflict is set while the source writes nothing to its forge, because another install publishes under its name.
	Conflict *ForgeConflict `json:"conflict,omitempty"`
}

// ForgeConflict is a clash with another install of Nebula.
type ForgeConflict struct {
	// Install is the other one's id.
	Install string `json:"install"`
	// ObservedGeneration is that of the spec that met it. After an edit, the forge is looked at afresh.
	ObservedGeneration int64 `json:"observedGeneration"`
}

// Replaces reports whether the source's annotation says that this install has taken another's place.
func (s *GitSource) Replaces(install string) bool {
	return slices.Contains(strings.Split(s.Annotations[ReplacesInstallAnnotation], ","), install)
}

// GetConditions returns the status conditions.
func (s *GitSource) GetConditions() []metav1.Condition { return s.Status.Conditions }

// SetConditions replaces the status conditions.
func (s *GitSource) SetConditions(c []metav1.Condition) { s.Status.Conditions = c }

// GitSourceList is a list of GitSources.
// +kubebuilder:object:root=true
type GitSourceList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []GitSource `json:"items"`
}
