package v1alpha1

import (
	"github.com/fluxcd/pkg/apis/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Period is a span of the calendar. Weeks start on Monday.
type Period string

// The periods.
const (
	Weekly  Period = "Weekly"
	Monthly Period = "Monthly"
	// Quarterly is only for budgets. Quarters start in January, April, July and October.
	Quarterly Period = "Quarterly"
)

// CostReport opens a pull request with the cost of each period that has ended.
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,categories=nebula
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Period",type=string,JSONPath=`.spec.period`
// +kubebuilder:printcolumn:name="Schedule",type=string,JSONPath=`.spec.schedule`
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Status",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
// +kubebuilder:printcolumn:name="Last PR",type=string,JSONPath=`.status.lastReport.url`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type CostReport struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec CostReportSpec `json:"spec"`
	// +kubebuilder:default={observedGeneration:-1}
	Status CostReportStatus `json:"status,omitempty"`
}

// CostReportSpec says what to report, when, and where to.
type CostReportSpec struct {
	// SourceRef names the GitSource whose repository gets the pull request.
	SourceRef meta.LocalObjectReference `json:"sourceRef"`

	// +kubebuilder:default=Weekly
	// +kubebuilder:validation:Enum=Weekly;Monthly
	Period Period `json:"period,omitempty"`

	// Schedule is a cron expression. A period is reported at its first firing
	// after the period has ended.
	// +kubebuilder:default="0 8 * * MON"
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=128
	Schedule string `json:"schedule,omitempty"`

	// TimeZone is the IANA zone of both the schedule and the periods.
	// +kubebuilder:default=UTC
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=64
	TimeZone string `json:"timeZone,omitempty"`

	// Path is the folder that gets the files. Empty means reports/<name>.
	// +kubebuilder:validation:MaxLength=512
	// +kubebuilder:validation:XValidation:rule="!self.matches('(^|/)[.]([.]|git)(/|$)')",message="must stay inside the repository"
	Path string `json:"path,omitempty"`

	// GroupBy adds a table for each cost label or built-in dimension.
	// +kubebuilder:validation:MaxItems=8
	// +kubebuilder:validation:items:MinLength=1
	// +kubebuilder:validation:items:MaxLength=317
	// +listType=atomic
	GroupBy []string `json:"groupBy,omitempty"`

	// StatementsBy is a cost label, namespace or pool. Each of its values gets a statement, with a CSV of its own.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=317
	// +kubebuilder:validation:XValidation:rule="!(self in ['provider', 'region', 'capacityType', 'accelerator', 'workload', 'pod', 'outcome', 'day', 'week', 'month'])",message="must be a cost label, namespace or pool"
	StatementsBy string `json:"statementsBy,omitempty"`

	// ProposeSavings opens a pull request for each edit to a pool that would have cost less,
	// and for each price that the bill keeps contradicting. At most three are open at a time.
	ProposeSavings bool `json:"proposeSavings,omitempty"`

	// Reviewers are asked to review each pull request: logins, or teams as in acme/finance.
	// +kubebuilder:validation:MaxItems=15
	// +kubebuilder:validation:items:MinLength=1
	// +kubebuilder:validation:items:MaxLength=128
	// +listType=atomic
	Reviewers []string `json:"reviewers,omitempty"`

	// Labels are put on each pull request, and created if need be.
	// +kubebuilder:validation:MaxItems=15
	// +kubebuilder:validation:items:MinLength=1
	// +kubebuilder:validation:items:MaxLength=50
	// +listType=atomic
	Labels []string `json:"labels,omitempty"`

	// BillingAccounts has, by provider, the account id for the CSV. None means the provider's name.
	// +kubebuilder:validation:MaxProperties=16
	BillingAccounts map[string]string `json:"billingAccounts,omitempty"`
}

// CostReportStatus is the outcome of the last pass.
type CostReportStatus struct {
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
	// LastReport is the latest closed period that has a pull request.
	LastReport *PublishedReport `json:"lastReport,omitempty"`
	// Savings is set while spec.proposeSavings is.
	Savings *ProposedSavings `json:"savings,omitempty"`
}

// ProposedSavings is the outcome of the last look for savings.
type ProposedSavings struct {
	// URLs are those of the pull requests that are open.
	// +listType=atomic
	URLs []string `json:"urls,omitempty"`
	// Error says why they could not be brought up to date.
	Error string `json:"error,omitempty"`
}

// PublishedReport is a period and its pull request.
type PublishedReport struct {
	// Period is named as in 2026-W52 or 2026-12.
	Period string      `json:"period"`
	End    metav1.Time `json:"end"`
	URL    string      `json:"url"`
	// Warning says why its reviewers or labels could not be set.
	Warning string `json:"warning,omitempty"`
}

// GetConditions returns the status conditions.
func (r *CostReport) GetConditions() []metav1.Condition { return r.Status.Conditions }

// SetConditions replaces the status conditions.
func (r *CostReport) SetConditions(c []metav1.Condition) { r.Status.Conditions = c }

// CostReportList is a list of CostReports.
// +kubebuilder:object:root=true
type CostReportList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []CostReport `json:"items"`
}
