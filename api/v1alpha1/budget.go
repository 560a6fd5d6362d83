package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// Budget bounds what a team, or any other set of runs, spends in each period and runs at one time.
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,categories=nebula
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Period",type=string,JSONPath=`.status.period`
// +kubebuilder:printcolumn:name="Budget",type=string,JSONPath=`.spec.usd`
// +kubebuilder:printcolumn:name="Spent",type=string,JSONPath=`.status.spentUSD`
// +kubebuilder:printcolumn:name="Share",type=string,JSONPath=`.status.share`
// +kubebuilder:printcolumn:name="USD/h",type=string,JSONPath=`.status.burnRateUSDPerHour`
// +kubebuilder:printcolumn:name="Runs out",type=string,JSONPath=`.status.runsOutAt`
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Action",type=string,JSONPath=`.spec.onExhausted`,priority=1
// +kubebuilder:printcolumn:name="GPUs",type=integer,JSONPath=`.status.gpus`,priority=1
// +kubebuilder:printcolumn:name="Status",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`,priority=1
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type Budget struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec BudgetSpec `json:"spec"`
	// +kubebuilder:default={observedGeneration:-1}
	Status BudgetStatus `json:"status,omitempty"`
}

// BudgetSpec says which runs share the budget, and what they are allowed.
type BudgetSpec struct {
	Selector  BudgetSelector `json:"selector"`
	Allowance `json:",inline"`
	Limits    UsageLimits `json:"limits,omitempty,omitzero"`
}

// BudgetSelector picks runs and volumes. All of its fields that are set must match, so {} picks everything.
type BudgetSelector struct {
	// CostLabels must be among the manager's --cost-labels. A namespace's label beats that of its Pods.
	// +kubebuilder:validation:MinProperties=1
	// +kubebuilder:validation:MaxProperties=8
	CostLabels map[string]LabelValue `json:"costLabels,omitempty"`

	// Namespaces lists those of which any will do.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=256
	// +kubebuilder:validation:items:MaxLength=63
	// +kubebuilder:validation:items:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`
	// +listType=atomic
	Namespaces []string `json:"namespaces,omitempty"`

	// Pools lists the NodePools of which any will do.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=256
	// +kubebuilder:validation:items:MaxLength=63
	// +kubebuilder:validation:items:Pattern=`^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$`
	// +listType=atomic
	Pools []string `json:"pools,omitempty"`
}

// LabelValue is a label's value that is not empty.
// +kubebuilder:validation:MaxLength=63
// +kubebuilder:validation:Pattern=`^[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$`
type LabelValue string

// BudgetAction is what happens once a budget is spent.
// +kubebuilder:validation:Enum=Warn;Hold;Terminate
type BudgetAction string

// The budget actions.
const (
	// Warn only tells of it, and never keeps a Pod from running.
	Warn BudgetAction = "Warn"
	// Hold keeps new Pods and restarts waiting.
	Hold BudgetAction = "Hold"
	// Terminate also fails the Pods that run.
	Terminate BudgetAction = "Terminate"
)

// Allowance is what may be spent in each period.
type Allowance struct {
	// USD is the amount. For kubectl, quote it if it has a point.
	// +kubebuilder:validation:XIntOrString
	// +kubebuilder:validation:Pattern=`^[0-9]{1,9}(\.[0-9]{1,9})?$`
	// +kubebuilder:validation:XValidation:rule="type(self) == string || self >= 0 && self <= 999999999",message="must be from 0 to 999999999"
	USD intstr.IntOrString `json:"usd"`

	// +kubebuilder:default=Weekly
	// +kubebuilder:validation:Enum=Weekly;Monthly;Quarterly
	Period Period `json:"period,omitempty"`

	// TimeZone is the IANA zone of the periods.
	// +kubebuilder:default=UTC
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=64
	TimeZone string `json:"timeZone,omitempty"`

	// +kubebuilder:default=Hold
	OnExhausted BudgetAction `json:"onExhausted,omitempty"`
}

// Enforced reports whether the allowance can keep a Pod from running. A nil one cannot.
func (a *Allowance) Enforced() bool { return a != nil && a.OnExhausted != Warn }

// UsageLimits bound what runs at one time. Lowering one ends nothing that runs.
type UsageLimits struct {
	// GPUs counts those of every instance that is starting, running or ending.
	// +kubebuilder:validation:Minimum=0
	GPUs *int32 `json:"gpus,omitempty"`

	// USDPerHour bounds the sum of those instances' prices. For kubectl, quote it if it has a point.
	// +kubebuilder:validation:XIntOrString
	// +kubebuilder:validation:Pattern=`^[0-9]{1,9}(\.[0-9]{1,9})?$`
	// +kubebuilder:validation:XValidation:rule="type(self) == string || self >= 0 && self <= 999999999",message="must be from 0 to 999999999"
	USDPerHour *intstr.IntOrString `json:"usdPerHour,omitempty"`
}

// BudgetStatus is where a Budget stands in its current period.
type BudgetStatus struct {
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
	// Period is named as in 2026-W52, 2026-12 or 2026-Q4.
	Period string `json:"period,omitempty"`
	// SpentUSD is the spend in that period. It is absent while it is unknown, and so is Share.
	SpentUSD string `json:"spentUSD,omitempty"`
	// Share is the part of the budget that is spent, as in 42%.
	Share string `json:"share,omitempty"`
	// BurnRateUSDPerHour is the sum of the prices of the instances and volumes that are billed now.
	BurnRateUSDPerHour string `json:"burnRateUSDPerHour,omitempty"`
	// RunsOutAt is when the budget is spent if that rate lasts. It is absent if that is past, or after the period's end.
	RunsOutAt *metav1.Time `json:"runsOutAt,omitempty"`
	// GPUs counts those that limits.gpus does.
	GPUs int32 `json:"gpus,omitempty"`
	// Revision is the Git revision that last changed the Budget.
	Revision string `json:"revision,omitempty"`
}

// GetConditions returns the status conditions.
func (b *Budget) GetConditions() []metav1.Condition { return b.Status.Conditions }

// SetConditions replaces the status conditions.
func (b *Budget) SetConditions(c []metav1.Condition) { b.Status.Conditions = c }

// BudgetList is a list of Budgets.
// +kubebuilder:object:root=true
type BudgetList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []Budget `json:"items"`
}
