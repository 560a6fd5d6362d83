---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.22.0
  name: costreports.nebula.inftyai.com
spec:
  group: nebula.inftyai.com
  names:
    categories:
    - nebula
    kind: CostReport
    listKind: CostReportList
    plural: costreports
    singular: costreport
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.period
      name: Period
      type: string
    - jsonPath: .spec.schedule
      name: Schedule
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Status
      type: string
    - jsonPath: .status.lastReport.url
      name: Last PR
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: CostReport opens a pull request with the cost of each period
          that has ended.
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
            description: CostReportSpec says what to report, when, and where to.
            properties:
              billingAccounts:
                additionalProperties:
                  type: string
                description: BillingAccounts has, by provider, the account id for
                  the CSV. None means the provider's name.
                maxProperties: 16
                type: object
              groupBy:
                description: GroupBy adds a table for each cost label or built-in
                  dimension.
                items:
                  maxLength: 317
                  minLength: 1
                  type: string
                maxItems: 8
                type: array
                x-kubernetes-list-type: atomic
              labels:
                description: Labels are put on each pull request, and created if need
                  be.
                items:
                  maxLength: 50
                  minLength: 1
                  type: string
                maxItems: 15
                type: array
                x-kubernetes-list-type: atomic
              path:
                description: Path is the folder that gets the files. Empty means reports/<name>.
                maxLength: 512
                type: string
                x-kubernetes-validations:
                - message: must stay inside the repository
                  rule: '!self.matches(''(^|/)[.]([.]|git)(/|$)'')'
              period:
                default: Weekly
                description: Period is a span of the calendar. Weeks start on Monday.
                enum:
                - Weekly
                - Monthly
                type: string
              proposeSavings:
                description: |-
                  ProposeSavings opens a pull request for each edit to a pool that would have cost less,
                  and for each price that the bill keeps contradicting. At most three are open at a time.
                type: boolean
              reviewers:
                description: 'Reviewers are asked to review each pull request: logins,
                  or teams as in acme/finance.'
                items:
                  maxLength: 128
                  minLength: 1
                  type: string
                maxItems: 15
                type: array
                x-kubernetes-list-type: atomic
              schedule:
                default: 0 8 * * MON
                description: |-
                  Schedule is a cron expression. A period is reported at its first firing
                  after the period has ended.
                maxLength: 128
                minLength: 1
                type: string
              sourceRef:
                description: SourceRef names the GitSource whose repository gets the
                  pull request.
                properties:
                  name:
                    description: Name of the referent.
                    type: string
                required:
                - name
                type: object
              statementsBy:
                description: StatementsBy is a cost label, namespace or pool. Each
                  of its values gets a statement, with a CSV of its own.
                maxLength: 317
                minLength: 1
                type: string
                x-kubernetes-validations:
                - message: must be a cost label, namespace or pool
                  rule: '!(self in [''provider'', ''region'', ''capacityType'', ''accelerator'',
                    ''workload'', ''pod'', ''outcome'', ''day'', ''week'', ''month''])'
              timeZone:
                default: UTC
                description: TimeZone is the IANA zone of both the schedule and the
                  periods.
                maxLength: 64
                minLength: 1
                type: string
            required:
            - sourceRef
            type: object
          status:
            default:
              observedGeneration: -1
            description: CostReportStatus is the outcome of the last pass.
            properties:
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
              lastReport:
                description: LastReport is the latest closed period that has a pull
                  request.
                properties:
                  end:
                    format: date-time
                    type: string
                  period:
                    description: Period is named as in 2026-W52 or 2026-12.
                    type: string
                  url:
                    type: string
                  warning:
                    description: Warning says why its reviewers or labels could not
                      be set.
                    type: string
                required:
                - end
                - period
                - url
                type: object
              observedGeneration:
                format: int64
                type: integer
              savings:
                description: Savings is set while spec.proposeSavings is.
                properties:
                  error:
                    description: Error says why they could not be brought up to date.
                    type: string
                  urls:
                    description: URLs are those of the pull requests that are open.
                    items:
                      type: string
                    type: array
                    x-kubernetes-list-type: atomic
                type: object
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
