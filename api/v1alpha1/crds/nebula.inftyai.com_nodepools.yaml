---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.22.0
  name: nodepools.nebula.inftyai.com
spec:
  group: nebula.inftyai.com
  names:
    categories:
    - nebula
    kind: NodePool
    listKind: NodePoolList
    plural: nodepools
    shortNames:
    - np
    singular: nodepool
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.strategy
      name: Strategy
      type: string
    - jsonPath: .status.placed
      name: Placed
      type: string
    - jsonPath: .status.burnRateUSDPerHour
      name: USD/h
      type: string
    - jsonPath: .status.spentUSD
      name: Spent
      type: string
    - jsonPath: .spec.budget.usd
      name: Budget
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Status
      type: string
    - jsonPath: .status.revision
      name: Revision
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: NodePool says where labelled Pods may run, and in which order
          to try.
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
            description: NodePoolSpec is a placement policy.
            properties:
              agent:
                description: Agent says which Pods run under Nebula's agent. None
                  means Auto.
                enum:
                - Auto
                - Always
                - Never
                type: string
              budget:
                description: Allowance is what may be spent in each period.
                properties:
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
                    description: Period is a span of the calendar. Weeks start on
                      Monday.
                    enum:
                    - Weekly
                    - Monthly
                    - Quarterly
                    type: string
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
                    description: USD is the amount. For kubectl, quote it if it has
                      a point.
                    pattern: ^[0-9]{1,9}(\.[0-9]{1,9})?$
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: must be from 0 to 999999999
                      rule: type(self) == string || self >= 0 && self <= 999999999
                required:
                - usd
                type: object
              capacityTypes:
                default:
                - OnDemand
                - Spot
                description: CapacityTypes are tiers, tried in order.
                items:
                  description: CapacityType is a way to buy a machine.
                  enum:
                  - OnDemand
                  - Spot
                  type: string
                maxItems: 2
                minItems: 1
                type: array
                x-kubernetes-list-type: atomic
                x-kubernetes-validations:
                - message: a capacity type may be listed only once
                  rule: self.size() < 2 || self[0] != self[1]
              egress:
                description: |-
                  Egress limits where workloads may connect to. A provider that cannot
                  enforce it is ruled out.
                properties:
                  mode:
                    default: Open
                    description: EgressMode says where a workload may connect to.
                    enum:
                    - Open
                    - Blocked
                    - Allowlist
                    type: string
                  targets:
                    description: Targets are CIDR blocks and domain names.
                    items:
                      maxLength: 253
                      minLength: 1
                      type: string
                      x-kubernetes-validations:
                      - message: must be a CIDR block, an address, or a domain such
                          as *.example.com
                        rule: isCIDR(self) || isIP(self) || self.matches('^([*][.])?([A-Za-z0-9_-]+[.])*[A-Za-z][A-Za-z0-9-]*$')
                    maxItems: 128
                    type: array
                    x-kubernetes-list-type: atomic
                type: object
                x-kubernetes-validations:
                - message: targets go with mode Allowlist, which needs at least one
                  rule: (self.mode == 'Allowlist') == (has(self.targets) && self.targets.size()
                    > 0)
              failover:
                default: {}
                description: Failover says when to give up on an offer, and for how
                  long.
                properties:
                  blocklistTTL:
                    default: 30s
                    description: BlocklistTTL is how long a refusal keeps Pods away
                      from what was refused.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration from 1s to 24h
                      rule: duration(self) >= duration('1s') && duration(self) <=
                        duration('24h')
                  launchTimeout:
                    default: 5m
                    description: LaunchTimeout is how long an instance may wait in
                      a provider's queue.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration from 1s to 24h
                      rule: duration(self) >= duration('1s') && duration(self) <=
                        duration('24h')
                type: object
              ignoreNodeSelectors:
                description: IgnoreNodeSelectors are the keys that admission removes
                  from a Pod's nodeSelector and node affinity. A * stands for any
                  text.
                items:
                  maxLength: 317
                  pattern: ^[A-Za-z0-9*][A-Za-z0-9*._/-]*$
                  type: string
                maxItems: 64
                type: array
                x-kubernetes-list-type: atomic
              limits:
                description: Limits bound what a pool runs at one time, and for how
                  long.
                properties:
                  gpus:
                    description: GPUs counts those of every instance that is starting,
                      running or ending.
                    format: int32
                    minimum: 0
                    type: integer
                  maxIdle:
                    description: MaxIdle fails a Pod whose GPUs have all been idle
                      for this long. It also applies to the Pods that run already.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration from 1s to 8760h
                      rule: duration(self) >= duration('1s') && duration(self) <=
                        duration('8760h')
                  maxLifetime:
                    description: MaxLifetime fails a Pod this long after its first
                      start.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration from 1s to 8760h
                      rule: duration(self) >= duration('1s') && duration(self) <=
                        duration('8760h')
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
              namespaceSelector:
                description: NamespaceSelector says who may spend from the pool. Empty
                  means everyone.
                properties:
                  matchExpressions:
                    description: matchExpressions is a list of label selector requirements.
                      The requirements are ANDed.
                    items:
                      description: |-
                        A label selector requirement is a selector that contains values, a key, and an operator that
                        relates the key and values.
                      properties:
                        key:
                          description: key is the label key that the selector applies
                            to.
                          type: string
                        operator:
                          description: |-
                            operator represents a key's relationship to a set of values.
                            Valid operators are In, NotIn, Exists and DoesNotExist.
                          type: string
                        values:
                          description: |-
                            values is an array of string values. If the operator is In or NotIn,
                            the values array must be non-empty. If the operator is Exists or DoesNotExist,
                            the values array must be empty. This array is replaced during a strategic
                            merge patch.
                          items:
                            type: string
                          type: array
                          x-kubernetes-list-type: atomic
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: |-
                      matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                      map is equivalent to an element of matchExpressions, whose key field is "key", the
                      operator is "In", and the values array contains only "value". The requirements are ANDed.
                    type: object
                type: object
                x-kubernetes-map-type: atomic
              providers:
                description: Providers are the clouds that the pool may buy from.
                items:
                  description: PoolProvider is one cloud in a pool.
                  properties:
                    minCudaVersion:
                      description: MinCUDAVersion keeps launches off hosts whose driver
                        is too old for this CUDA. Quote it, as in "12.8".
                      pattern: ^[0-9]{1,2}\.[0-9]{1,2}$
                      type: string
                    name:
                      maxLength: 40
                      pattern: ^[a-z]([a-z0-9-]*[a-z0-9])?$
                      type: string
                    regions:
                      description: Regions are geographies (us) or single regions
                        (eu-west-1). None means anywhere.
                      items:
                        maxLength: 40
                        pattern: ^[A-Za-z0-9]+(-[A-Za-z0-9]+)*$
                        type: string
                      maxItems: 16
                      type: array
                      x-kubernetes-list-type: atomic
                    weight:
                      description: Weight is the provider's share of Pods under the
                        Weighted strategy. None means 1.
                      format: int32
                      maximum: 1000000
                      minimum: 1
                      type: integer
                  required:
                  - name
                  type: object
                maxItems: 8
                minItems: 1
                type: array
                x-kubernetes-list-type: atomic
                x-kubernetes-validations:
                - message: a provider may be listed only once
                  rule: self.all(a, self.exists_one(b, a.name == b.name))
              strategy:
                default: Ordered
                description: Strategy ranks the offers within a tier.
                enum:
                - Ordered
                - LowestPrice
                - Weighted
                type: string
            required:
            - providers
            type: object
            x-kubernetes-validations:
            - message: the Weighted strategy needs a weight on at least one provider
              rule: self.strategy != 'Weighted' || self.providers.exists(p, has(p.weight))
            - message: limits.maxIdle needs the agent, which measures the GPUs
              rule: '!has(self.limits) || !has(self.limits.maxIdle) || !has(self.agent)
                || self.agent != ''Never'''
          status:
            default:
              observedGeneration: -1
            description: NodePoolStatus is a pool's health and load.
            properties:
              blocked:
                description: Blocked lists the recent refusals that placement steers
                  around.
                items:
                  description: Block is a refusal that is still in force. Fields finer
                    than its scope are empty.
                  properties:
                    accelerator:
                      type: string
                    capacityType:
                      description: CapacityType is a way to buy a machine.
                      enum:
                      - OnDemand
                      - Spot
                      type: string
                    message:
                      type: string
                    provider:
                      type: string
                    reason:
                      description: Reason says why a NodeClaim's attempt ended, or
                        is ending.
                      type: string
                    region:
                      type: string
                    scope:
                      description: BlockScope is how much of a provider a refusal
                        rules out.
                      enum:
                      - Offer
                      - Region
                      - Account
                      - Agent
                      type: string
                    until:
                      description: Until is absent while the provider cannot be reached
                        at all.
                      format: date-time
                      type: string
                  required:
                  - provider
                  - reason
                  - scope
                  type: object
                type: array
              budgetPeriod:
                description: BudgetPeriod is named as in 2026-W52, 2026-12 or 2026-Q4.
                type: string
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
              observedGeneration:
                format: int64
                type: integer
              placed:
                additionalProperties:
                  format: int32
                  type: integer
                description: Placed counts the running instances by provider.
                type: object
              revision:
                description: Revision is the Git revision that last changed the pool.
                type: string
              spentUSD:
                description: SpentUSD is the spend in BudgetPeriod. It is absent with
                  no budget, and while it is unknown.
                type: string
            type: object
        required:
        - spec
        type: object
        x-kubernetes-validations:
        - message: the name goes in a Pod label, so it must be at most 63 characters
          rule: self.metadata.name.size() <= 63
    served: true
    storage: true
    subresources:
      status: {}
