---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.22.0
  name: budgets.nebula.inftyai.com
spec:
  group: nebula.inftyai.com
  names:
    categories:
    - nebula
    kind: Budget
    listKind: BudgetList
    plural: budgets
    singular: budget
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.period
      name: Period
      type: string
    - jsonPath: .spec.usd
      name: Budget
      type: string
    - jsonPath: .status.spentUSD
      name: Spent
      type: string
    - jsonPath: .status.share
      name: Share
      type: string
    - jsonPath: .status.burnRateUSDPerHour
      name: USD/h
      type: string
    - jsonPath: .status.runsOutAt
      name: Runs out
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .spec.onExhausted
      name: Action
      priority: 1
      type: string
    - jsonPath: .status.gpus
      name: GPUs
      priority: 1
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Status
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Budget bounds what a team, or any other set of runs, spends in
          each period and runs at one time.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: BudgetSpec says which runs share the budget, and what they
              are allowed.
            properties:
              limits:
                description: UsageLimits bound what runs at one time. Lowering one
                  ends nothing that runs.
                properties:
                  gpus:
                    description: GPUs counts those of every instance that is starting,
                      running or ending.
                    format: int32
                    minimum: 0
                    type: integer
                  usdPerHour:
                    anyOf:
                    - type: integer
                    - type: string
                    description: USDPerHour bounds the sum of those instances' prices.
                      For kubectl, quote it if it has a point.
                    pattern: ^[0-9]{1,9}(\.[0-9]{1,9})?$
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: must be from 0 to 999999999
                      rule: type(self) == string || self >= 0 && self <= 999999999
                type: object
              onExhausted:
                default: Hold
                description: BudgetAction is what happens once a budget is spent.
                enum:
                - Warn
                - Hold
                - Terminate
                type: string
              period:
                default: Weekly
                description: Period is a span of the calendar. Weeks start on Monday.
                enum:
                - Weekly
                - Monthly
                - Quarterly
                type: string
              selector:
                description: BudgetSelector picks runs and volumes. All of its fields
                  that are set must match, so {} picks everything.
                properties:
                  costLabels:
                    additionalProperties:
                      description: LabelValue is a label's value that is not empty.
                      maxLength: 63
                      pattern: ^[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$
                      type: string
                    description: CostLabels must be among the manager's --cost-labels.
                      A namespace's label beats that of its Pods.
                    maxProperties: 8
                    minProperties: 1
                    type: object
                  namespaces:
                    description: Namespaces lists those of which any will do.
                    items:
                      maxLength: 63
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                    maxItems: 256
                    minItems: 1
                    type: array
                    x-kubernetes-list-type: atomic
                  pools:
                    description: Pools lists the NodePools of which any will do.
                    items:
                      maxLength: 63
                      pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                      type: string
                    maxItems: 256
                    minItems: 1
                    type: array
                    x-kubernetes-list-type: atomic
                type: object
              timeZone:
                default: UTC
                description: TimeZone is the IANA zone of the periods.
                maxLength: 64
                minLength: 1
                type: string
              usd:
                anyOf:
                - type: integer
                - type: string
                description: USD is the amount. For kubectl, quote it if it has a
                  point.
                pattern: ^[0-9]{1,9}(\.[0-9]{1,9})?$
                x-kubernetes-int-or-string: true
                x-kubernetes-validations:
                - message: must be from 0 to 999999999
                  rule: type(self) == string || self >= 0 && self <= 999999999
            required:
            - selector
            - usd
            type: object
          status:
            default:
              observedGeneration: -1
            description: BudgetStatus is where a Budget stands in its current period.
            properties:
              burnRateUSDPerHour:
                description: BurnRateUSDPerHour is the sum of the prices of the instances
                  and volumes that are billed now.
                type: string
              conditions:
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              gpus:
                description: GPUs counts those that limits.gpus does.
                format: int32
                type: integer
              observedGeneration:
                format: int64
                type: integer
              period:
                description: Period is named as in 2026-W52, 2026-12 or 2026-Q4.
                type: string
              revision:
                description: Revision is the Git revision that last changed the Budget.
                type: string
              runsOutAt:
                description: RunsOutAt is when the budget is spent if that rate lasts.
                  It is absent if that is past, or after the period's end.
                format: date-time
                type: string
              share:
                description: Share is the part of the budget that is spent, as in
                  42%.
                type: string
              spentUSD:
                description: SpentUSD is the spend in that period. It is absent while
                  it is unknown, and so is Share.
                type: string
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
