---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.22.0
  name: nodeclaims.nebula.inftyai.com
spec:
  group: nebula.inftyai.com
  names:
    categories:
    - nebula
    kind: NodeClaim
    listKind: NodeClaimList
    plural: nodeclaims
    shortNames:
    - nc
    singular: nodeclaim
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.podRef.namespace
      name: Namespace
      type: string
    - jsonPath: .spec.podRef.name
      name: Pod
      type: string
    - jsonPath: .spec.poolRef
      name: Pool
      type: string
    - jsonPath: .spec.provider
      name: Provider
      type: string
    - jsonPath: .spec.accelerator
      name: Accelerator
      type: string
    - jsonPath: .status.priceUSDPerHour
      name: USD/h
      type: string
    - jsonPath: .status.estimatedCostUSD
      name: Cost
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.state
      name: State
      priority: 1
      type: string
    - jsonPath: .status.instanceID
      name: Instance
      priority: 1
      type: string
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
        description: |-
          NodeClaim is one launch attempt: at most one instance, and one run in the
          ledger. Only Nebula writes it, and does so before it calls the provider.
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
            description: NodeClaimSpec is what was asked for, at which price, and
              who pays.
            properties:
              accelerator:
                description: Accelerator is the GPU type and count, as in H100:8.
                  Empty means CPU only.
                pattern: ^[^:]+:[1-9][0-9]{0,3}$
                type: string
              acceleratorID:
                description: AcceleratorID is the provider's own name for the GPU
                  or the machine.
                type: string
              acceleratorTypes:
                description: AcceleratorTypes lists all that the Pod would have taken,
                  if that is more than one. A restart chooses among them again.
                items:
                  type: string
                type: array
                x-kubernetes-list-type: atomic
              account:
                description: Account is the one that the provider's credentials were
                  for when the claim was made.
                type: string
              adoptedFrom:
                description: |-
                  AdoptedFrom is the UID of a claim that the cluster has lost, as in a restore of etcd. This claim
                  takes over that one's instance and its run in the ledger, and launches nothing.
                type: string
              agent:
                description: Agent is set if the machine runs the agent.
                properties:
                  image:
                    description: Image is absent if the image's registry did not answer
                      the manager.
                    properties:
                      cmd:
                        items:
                          type: string
                        type: array
                        x-kubernetes-list-type: atomic
                      entrypoint:
                        items:
                          type: string
                        type: array
                        x-kubernetes-list-type: atomic
                      home:
                        description: Home is the image's own $HOME.
                        type: string
                      stopSignal:
                        type: string
                      user:
                        type: string
                      workingDir:
                        type: string
                    type: object
                  keyGeneration:
                    description: KeyGeneration names the entry of the Secret nebula-agent-keys
                      that the manager's key derives from.
                    type: string
                  relayPorts:
                    description: RelayPorts are the TCP ports that a relay in the
                      cluster carries to the Pod. With none, the claim has no relay.
                    items:
                      format: int32
                      type: integer
                    type: array
                    x-kubernetes-list-type: atomic
                required:
                - keyGeneration
                type: object
              attempt:
                description: Attempt counts the Pod's claims, from 1.
                format: int32
                minimum: 1
                type: integer
              capacityType:
                description: CapacityType is a way to buy a machine.
                enum:
                - OnDemand
                - Spot
                type: string
              costLabels:
                additionalProperties:
                  type: string
                description: CostLabels are the values that the manager's --cost-labels
                  had for the Pod.
                type: object
              cpuMillis:
                format: int64
                minimum: 0
                type: integer
              crashes:
                description: Crashes counts the short runs in a row before this one,
                  for the restart backoff.
                format: int32
                minimum: 0
                type: integer
              diskBytes:
                description: DiskBytes is what the Pod asks for on top of the machine's
                  default disk.
                format: int64
                minimum: 0
                type: integer
              earlierCostUSD:
                description: EarlierCostUSD is what the Pod's attempts before this
                  one have cost. After the first attempt, empty means unknown.
                pattern: ^[0-9]{1,9}(\.[0-9]{1,9})?$
                type: string
              egress:
                description: Egress and Failover are the pool's, copied so that the
                  claim can outlive it.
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
              failedStarts:
                description: FailedStarts counts the attempts before this one, since
                  the Pod's last run, that were billed and never started.
                format: int32
                minimum: 0
                type: integer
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
              gpus:
                description: GPUs is how many the machine has, which can be more than
                  Accelerator asks for. The pool's limit counts these.
                format: int32
                minimum: 0
                type: integer
              image:
                description: Image is the container's image by its digest. It is empty
                  if the launch goes by the tag.
                type: string
              listPriceUSDPerHour:
                description: ListPriceUSDPerHour is set if the rate was negotiated,
                  and the list price is known.
                pattern: ^[0-9]{1,9}(\.[0-9]{1,9})?$
                type: string
              maxLifetime:
                description: MaxLifetime is the pool's.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: must be a duration from 1s to 8760h
                  rule: duration(self) >= duration('1s') && duration(self) <= duration('8760h')
              memoryBytes:
                format: int64
                minimum: 0
                type: integer
              minCudaVersion:
                description: MinCUDAVersion is the pool's, for this provider.
                type: string
              minimumSeconds:
                description: MinimumSeconds is the least that the provider bills for
                  an instance that has started.
                format: int32
                minimum: 0
                type: integer
              namespaceLabels:
                additionalProperties:
                  type: string
                description: NamespaceLabels are the values that they had on the Pod's
                  namespace. For a Budget, these beat CostLabels.
                type: object
              podRef:
                description: PodRef identifies one Pod, and not a later one of the
                  same name.
                properties:
                  name:
                    type: string
                  namespace:
                    type: string
                  uid:
                    description: |-
                      UID is a type that holds unique ID values, including UUIDs.  Because we
                      don't ONLY use UUIDs, this is an alias to string.  Being a type captures
                      intent and helps make sure that UIDs and names do not get conflated.
                    type: string
                required:
                - name
                - namespace
                - uid
                type: object
              poolRef:
                type: string
              priceDate:
                description: PriceDate is that of the oldest list price in the rate.
                pattern: ^[0-9]{4}-[0-9]{2}-[0-9]{2}$
                type: string
              priceParts:
                description: PriceParts add up to that rate. There are none if the
                  provider bills only for the machine.
                items:
                  description: PricePart is one part of an instance's price.
                  properties:
                    name:
                      description: PricePartName says what a part of a price is for.
                      enum:
                      - machine
                      - disk
                      - address
                      type: string
                    quantity:
                      description: Quantity is a disk's size in GB, or the number
                        of addresses.
                      format: int32
                      minimum: 0
                      type: integer
                    unitUSDPerHour:
                      description: UnitUSDPerHour is the price of one GB, or of one
                        address.
                      pattern: ^[0-9]{1,9}(\.[0-9]{1,9})?$
                      type: string
                    usdPerHour:
                      description: USDPerHour is the part's share of the price. Empty
                        means unpriced.
                      pattern: ^[0-9]{1,9}(\.[0-9]{1,9})?$
                      type: string
                  required:
                  - name
                  type: object
                maxItems: 8
                type: array
                x-kubernetes-list-type: atomic
              priceSource:
                description: PriceSource says where the rate came from.
                type: string
              priceUSDPerHour:
                description: PriceUSDPerHour is the quoted rate for the whole instance.
                  Empty means unpriced.
                pattern: ^[0-9]{1,9}(\.[0-9]{1,9})?$
                type: string
              provider:
                type: string
              region:
                description: Region is empty when the provider may choose.
                type: string
              restartCount:
                description: RestartCount is the sum of the restart counts that the
                  Pod's containers have at least on this machine.
                format: int32
                minimum: 0
                type: integer
              revision:
                description: Revision is the Git revision of the pool.
                type: string
              soldOutZones:
                description: SoldOutZones lists the zones in which this offer had
                  no machine for the Pod's new volumes, in this round of failover.
                items:
                  type: string
                type: array
                x-kubernetes-list-type: atomic
              tried:
                description: Tried lists the offers of this round of failover, this
                  claim's included.
                items:
                  type: string
                type: array
                x-kubernetes-list-type: atomic
              unfitFor:
                description: UnfitFor lists the providers that could not start the
                  agent in the Pod's image, in the attempts before this one.
                items:
                  type: string
                type: array
                x-kubernetes-list-type: atomic
              volumes:
                description: Volumes are those of the Pod's PersistentVolumeClaims.
                items:
                  description: ClaimVolume is a volume that a claim's machine mounts.
                    The claim holds it until it has ended.
                  properties:
                    ephemeral:
                      description: Ephemeral means that the PersistentVolumeClaim
                        goes with the Pod, so it ties no other Pod to its place.
                      type: boolean
                    name:
                      description: Name is that of the PersistentVolumeClaim, in the
                        Pod's namespace.
                      type: string
                    new:
                      description: New means that the PersistentVolumeClaim was not
                        bound when the claim was made.
                      type: boolean
                    persistentVolume:
                      type: string
                    readOnly:
                      description: ReadOnly means that no mount of the volume may
                        write.
                      type: boolean
                    shared:
                      description: Shared means that other machines may have the volume
                        at the same time, if they share it too.
                      type: boolean
                  required:
                  - name
                  - persistentVolume
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              workload:
                description: Workload is the Pod's owner, as in Job/train, or else
                  the Pod.
                type: string
            required:
            - attempt
            - capacityType
            - podRef
            - poolRef
            - provider
            type: object
            x-kubernetes-map-type: atomic
          status:
            default:
              phase: Provisioning
            description: NodeClaimStatus says where the attempt stands, and what the
              provider has reported.
            properties:
              account:
                description: Account identifies the account, or workspace, that the
                  instance is in, or may be in after a launch with no answer.
                type: string
              agent:
                description: Agent is where the link to the machine's agent stands.
                properties:
                  address:
                    description: Address is where the manager reaches the agent. With
                      it, a new manager links up even while the provider is down.
                    type: string
                  bootID:
                    description: BootID is the fingerprint of the agent's host key.
                      It is set by the first handshake, and the Pod starts on no other
                      boot.
                    type: string
                  unreachableSince:
                    description: UnreachableSince is set while the manager has no
                      link to a workload that has started.
                    format: date-time
                    pattern: T[0-9:]{8}\.[0-9]{6}Z$
                    type: string
                type: object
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
              costLabels:
                additionalProperties:
                  type: string
                description: CostLabels are those that the run is booked to.
                type: object
              dueAt:
                description: DueAt is when an instance that Nebula gave up should
                  be gone, its grace period included.
                format: date-time
                pattern: T[0-9:]{8}\.[0-9]{6}Z$
                type: string
              endEstimated:
                description: EndEstimated means that billing ended at some time from
                  LastSeenAt to EndedAt.
                type: boolean
              endedAt:
                description: EndedAt is when billing ended.
                format: date-time
                pattern: T[0-9:]{8}\.[0-9]{6}Z$
                type: string
              endpoint:
                description: Endpoint has the URL of each public port, with commas
                  between.
                type: string
              estimatedCostUSD:
                description: EstimatedCostUSD is the run's cost up to LastAccruedAt.
                  The ledger is ahead of it.
                type: string
              excessUSDPerHour:
                description: ExcessUSDPerHour is the share of that rate which paid
                  for CPU and memory above the request. It is known once the run has
                  ended.
                pattern: ^[0-9]{1,9}(\.[0-9]{1,9})?$
                type: string
              exitCode:
                description: ExitCode is absent when the provider does not know it.
                format: int32
                type: integer
              finishedAt:
                description: FinishedAt is when the container ended.
                format: date-time
                pattern: T[0-9:]{8}\.[0-9]{6}Z$
                type: string
              gpuTime:
                description: GPUTime is as of the claim's last change of state. The
                  ledger is ahead of it while the Pod runs.
                properties:
                  busyMillis:
                    format: int64
                    minimum: 0
                    type: integer
                  idleMillis:
                    format: int64
                    minimum: 0
                    type: integer
                  sampledAt:
                    description: SampledAt is when the manager heard of the latest
                      sample.
                    format: date-time
                    pattern: T[0-9:]{8}\.[0-9]{6}Z$
                    type: string
                  untouched:
                    description: Untouched counts the GPUs that every sample has shown
                      idle, and with next to nothing in their memory.
                    format: int32
                    minimum: 0
                    type: integer
                required:
                - sampledAt
                type: object
              instanceID:
                description: InstanceID is the provider's name for the machine.
                type: string
              lastAccruedAt:
                format: date-time
                pattern: T[0-9:]{8}\.[0-9]{6}Z$
                type: string
              lastSeenAt:
                description: LastSeenAt is a time at which the provider showed the
                  instance running.
                format: date-time
                pattern: T[0-9:]{8}\.[0-9]{6}Z$
                type: string
              launch:
                description: Launch records the calls that asked the provider for
                  the machine.
                properties:
                  checkedAt:
                    description: CheckedAt is a time up to which the provider was
                      watched, and showed no run.
                    format: date-time
                    pattern: T[0-9:]{8}\.[0-9]{6}Z$
                    type: string
                  message:
                    description: Message is the last call's error, without the values
                      of Secrets.
                    type: string
                  refusal:
                    description: Refusal is the provider's reason, if it refused the
                      last call.
                    type: string
                  retryAt:
                    description: RetryAt is the earliest time for the next call.
                    format: date-time
                    pattern: T[0-9:]{8}\.[0-9]{6}Z$
                    type: string
                  sent:
                    description: Sent counts the launch calls that are known to have
                      been sent.
                    format: int32
                    minimum: 0
                    type: integer
                  sentAt:
                    description: SentAt is the time of the earliest call that may
                      have made an instance.
                    format: date-time
                    pattern: T[0-9:]{8}\.[0-9]{6}Z$
                    type: string
                  unanswered:
                    description: Unanswered counts the calls whose outcome is unknown.
                    format: int32
                    minimum: 0
                    type: integer
                type: object
              message:
                type: string
              phase:
                description: Phase is a summary of State and Workload.
                enum:
                - Provisioning
                - Bound
                - Terminating
                - Terminated
                type: string
              priceParts:
                description: PriceParts add up to that rate.
                items:
                  description: PricePart is one part of an instance's price.
                  properties:
                    name:
                      description: PricePartName says what a part of a price is for.
                      enum:
                      - machine
                      - disk
                      - address
                      type: string
                    quantity:
                      description: Quantity is a disk's size in GB, or the number
                        of addresses.
                      format: int32
                      minimum: 0
                      type: integer
                    unitUSDPerHour:
                      description: UnitUSDPerHour is the price of one GB, or of one
                        address.
                      pattern: ^[0-9]{1,9}(\.[0-9]{1,9})?$
                      type: string
                    usdPerHour:
                      description: USDPerHour is the part's share of the price. Empty
                        means unpriced.
                      pattern: ^[0-9]{1,9}(\.[0-9]{1,9})?$
                      type: string
                  required:
                  - name
                  type: object
                maxItems: 8
                type: array
                x-kubernetes-list-type: atomic
              priceUSDPerHour:
                description: |-
                  PriceUSDPerHour is the rate that the run is booked at. It goes by the provider's own
                  price for the machine, if it reports one, and by the disk and the address that the instance really has. It includes ExcessUSDPerHour.
                pattern: ^[0-9]{1,9}(\.[0-9]{1,9})?$
                type: string
              readyAt:
                description: ReadyAt is when the Pod's readiness probe first passed.
                format: date-time
                pattern: T[0-9:]{8}\.[0-9]{6}Z$
                type: string
              reason:
                description: Reason says why the attempt ended, or is ending.
                type: string
              region:
                description: Region is the one that the claim's volumes tie its launch
                  to.
                type: string
              startedAt:
                description: StartedAt is when the instance started, and billing with
                  it.
                format: date-time
                pattern: T[0-9:]{8}\.[0-9]{6}Z$
                type: string
              state:
                description: State is where the machine stands. It is empty until
                  the first launch call has returned.
                enum:
                - Pending
                - Launching
                - Throttled
                - Unconfirmed
                - Queued
                - Running
                - Missing
                - Stopping
                - Ended
                type: string
              workload:
                description: Workload is where the Pod's containers stand on that
                  machine.
                properties:
                  containers:
                    items:
                      description: ContainerStatus is the state of one of the Pod's
                        containers.
                      properties:
                        backoffSeconds:
                          description: BackoffSeconds is the length of the wait before
                            a restart, while the container is in one.
                          format: int32
                          minimum: 0
                          type: integer
                        exit:
                          description: Exit is how the container ended. A Terminated
                            one has none if nobody saw that, or if it succeeded on
                            an earlier machine.
                          properties:
                            code:
                              format: int32
                              type: integer
                            finishedAt:
                              format: date-time
                              pattern: T[0-9:]{8}\.[0-9]{6}Z$
                              type: string
                            interrupted:
                              description: Interrupted means that the container was
                                told to stop, so its work is not done, whatever its
                                code.
                              type: boolean
                            message:
                              description: Message is the container's termination
                                message.
                              type: string
                            reason:
                              description: Reason is Completed, Error, StartError
                                or OOMKilled.
                              type: string
                            startedAt:
                              format: date-time
                              pattern: T[0-9:]{8}\.[0-9]{6}Z$
                              type: string
                          required:
                          - code
                          - reason
                          type: object
                        lastExit:
                          description: LastExit is how the run before ended, if that
                            was on this machine.
                          properties:
                            code:
                              format: int32
                              type: integer
                            finishedAt:
                              format: date-time
                              pattern: T[0-9:]{8}\.[0-9]{6}Z$
                              type: string
                            interrupted:
                              description: Interrupted means that the container was
                                told to stop, so its work is not done, whatever its
                                code.
                              type: boolean
                            message:
                              description: Message is the container's termination
                                message.
                              type: string
                            reason:
                              description: Reason is Completed, Error, StartError
                                or OOMKilled.
                              type: string
                            startedAt:
                              format: date-time
                              pattern: T[0-9:]{8}\.[0-9]{6}Z$
                              type: string
                          required:
                          - code
                          - reason
                          type: object
                        name:
                          type: string
                        ready:
                          type: boolean
                        restartCount:
                          description: RestartCount includes the container's runs
                            on the Pod's earlier machines.
                          format: int32
                          minimum: 0
                          type: integer
                        started:
                          description: Started means that the startup probe has passed.
                            Only an agent reports this and the fields below.
                          type: boolean
                        startedAt:
                          format: date-time
                          pattern: T[0-9:]{8}\.[0-9]{6}Z$
                          type: string
                        state:
                          description: ContainerState is where one container stands,
                            in a Pod's own words.
                          enum:
                          - Waiting
                          - Running
                          - Terminated
                          type: string
                      required:
                      - name
                      - state
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  startedAt:
                    description: StartedAt is set if the workload started later than
                      its machine, as it does after a pull.
                    format: date-time
                    pattern: T[0-9:]{8}\.[0-9]{6}Z$
                    type: string
                  state:
                    description: WorkloadState is how far a claim's workload has got.
                      Failover follows the workload.
                    enum:
                    - NotStarted
                    - StartSent
                    - Started
                    - Finished
                    type: string
                type: object
              zone:
                description: Zone is the provider's name for the one place whose machines
                  can mount those volumes.
                type: string
            type: object
            x-kubernetes-map-type: atomic
        required:
        - spec
        type: object
        x-kubernetes-validations:
        - fieldPath: .spec
          message: a NodeClaim's spec is immutable
          rule: has(self.status.phase) && has(oldSelf.status.phase) && self.status.phase
            != oldSelf.status.phase || self.spec == oldSelf.spec
    selectableFields:
    - jsonPath: .spec.podRef.uid
    served: true
    storage: true
    subresources:
      status: {}
