---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.22.0
  name: gitsources.nebula.inftyai.com
spec:
  group: nebula.inftyai.com
  names:
    categories:
    - nebula
    kind: GitSource
    listKind: GitSourceList
    plural: gitsources
    singular: gitsource
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.url
      name: URL
      type: string
    - jsonPath: .spec.sourceRef.name
      name: Flux
      priority: 1
      type: string
    - jsonPath: .spec.suspend
      name: Suspended
      type: boolean
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Status
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          GitSource keeps the cluster's NodePools, Budgets, CostReports and catalog overrides
          equal to a folder in a Git repository.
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
            description: GitSourceSpec says what to fetch, and how often. Its Secrets
              are in Nebula's namespace.
            properties:
              allowEmpty:
                description: AllowEmpty accepts a revision with no NodePool.
                type: boolean
              forge:
                description: Forge lets Nebula open pull requests, comment on them
                  and set commit statuses.
                properties:
                  apiURL:
                    description: APIURL is the forge's address, if not that of the
                      repository.
                    maxLength: 2048
                    pattern: ^https?://[^@]+$
                    type: string
                  failPlanAbove:
                    anyOf:
                    - type: integer
                    - type: string
                    description: |-
                      FailPlanAbove fails the plan of a change that would have made the last 7 days dearer by more than
                      this. It is dollars, as in 500, or a percentage, as in 10%. For kubectl, quote it if it has a point.
                    pattern: ^(\$?[0-9]{1,9}(\.[0-9]{1,9})?|[0-9]{1,9}(\.[0-9]{1,9})?%)$
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: must be from 0 to 999999999
                      rule: type(self) == string || self >= 0 && self <= 999999999
                  publishSpend:
                    description: PublishSpend lets plans and cost reports show spend
                      although the repository is public.
                    type: boolean
                  secretRef:
                    description: SecretRef holds token, or the keys of a GitHub App,
                      and may hold ca.crt.
                    properties:
                      name:
                        description: Name of the referent.
                        type: string
                    required:
                    - name
                    type: object
                  type:
                    description: ForgeType names a forge's API.
                    enum:
                    - github
                    - gitea
                    type: string
                required:
                - secretRef
                - type
                type: object
              interval:
                default: 1m
                description: Interval is the time between fetches.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: must be a duration from 1s to 720h
                  rule: duration(self) >= duration('1s') && duration(self) <= duration('720h')
              path:
                description: Path is the folder to apply. Empty means the repository's
                  root.
                maxLength: 512
                type: string
                x-kubernetes-validations:
                - message: must stay inside the repository
                  rule: '!self.matches(''(^|/)[.][.](/|$)'')'
              priceRefresh:
                description: PriceRefresh proposes the providers' current prices as
                  a pull request.
                properties:
                  schedule:
                    description: Schedule is a cron expression, in UTC.
                    maxLength: 128
                    minLength: 1
                    type: string
                required:
                - schedule
                type: object
              provider:
                description: Provider is github to sign in as a GitHub App.
                enum:
                - generic
                - github
                type: string
              prune:
                description: Prune deletes what this source applied once it has left
                  the folder.
                type: boolean
              ref:
                description: |-
                  GitRef says which commit to fetch. As in Flux, the first of commit, name,
                  semver, tag and branch that is set counts, and none means the branch master.
                properties:
                  branch:
                    description: Branch is also where pull requests go.
                    maxLength: 255
                    type: string
                  commit:
                    pattern: ^[0-9a-f]{40}$
                    type: string
                  name:
                    description: Name is a full reference, such as refs/heads/main.
                    maxLength: 255
                    type: string
                  semver:
                    description: SemVer is a range such as ">=1.0.0 <2". The highest
                      tag in it is fetched.
                    maxLength: 255
                    type: string
                  tag:
                    maxLength: 255
                    type: string
                type: object
              secretRef:
                description: SecretRef holds the credentials, under the keys that
                  Flux uses.
                properties:
                  name:
                    description: Name of the referent.
                    type: string
                required:
                - name
                type: object
              sourceRef:
                description: SourceRef names a Flux GitRepository, whose artifact
                  is read in place of url.
                properties:
                  kind:
                    default: GitRepository
                    enum:
                    - GitRepository
                    type: string
                  name:
                    minLength: 1
                    type: string
                  namespace:
                    default: flux-system
                    minLength: 1
                    type: string
                required:
                - name
                type: object
              suspend:
                description: Suspend stops syncing, planning and price refreshes.
                  What was applied stays.
                type: boolean
              timeout:
                default: 60s
                description: Timeout bounds one fetch.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: must be a duration from 1s to 10m
                  rule: duration(self) >= duration('1s') && duration(self) <= duration('10m')
              url:
                description: 'URL is the repository''s address: https://, http://
                  or ssh://.'
                maxLength: 2048
                type: string
                x-kubernetes-validations:
                - message: must be like https://host/owner/name or ssh://git@host/owner/name
                  rule: self.matches('^(https?|ssh)://[^/]+/.+$')
                - message: put credentials in secretRef, not in the URL
                  rule: '!self.matches(''^https?://[^/]*@|^ssh://[^/]*:[^/]*@|[?#]'')'
              webhookSecretRef:
                description: WebhookSecretRef holds token, the key that webhooks are
                  signed with.
                properties:
                  name:
                    description: Name of the referent.
                    type: string
                required:
                - name
                type: object
            type: object
            x-kubernetes-validations:
            - message: set either url or sourceRef
              rule: has(self.url) != has(self.sourceRef)
            - message: ref, secretRef and provider go with url; a GitRepository has
                its own
              rule: has(self.url) || !has(self.ref) && !has(self.secretRef) && !has(self.provider)
            - message: priceRefresh needs a forge to open pull requests with
              rule: '!has(self.priceRefresh) || has(self.forge)'
          status:
            default:
              observedGeneration: -1
            description: GitSourceStatus is the outcome of the last sync.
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
              conflict:
                description: Conflict is set while the source writes nothing to its
                  forge, because another install publishes under its name.
                properties:
                  install:
                    description: Install is the other one's id.
                    type: string
                  observedGeneration:
                    description: ObservedGeneration is that of the spec that met it.
                      After an edit, the forge is looked at afresh.
                    format: int64
                    type: integer
                required:
                - install
                - observedGeneration
                type: object
              inventory:
                description: |-
                  Inventory lists what this source has applied, as in NodePool/training.
                  Nothing else is ever pruned.
                items:
                  type: string
                type: array
                x-kubernetes-list-type: atomic
              lastAppliedRevision:
                description: LastAppliedRevision is the revision in force, as in main@sha1:<commit>.
                type: string
              lastAttemptedRevision:
                description: LastAttemptedRevision is the last one fetched, accepted
                  or not.
                type: string
              lastHandledReconcileAt:
                description: |-
                  LastHandledReconcileAt holds the value of the most recent
                  reconcile request value, so a change of the annotation value
                  can be detected.
                type: string
              lastPriceRefresh:
                description: RefreshedPrices is the outcome of a price refresh.
                properties:
                  error:
                    description: Error says what could not be read or published.
                    type: string
                  time:
                    format: date-time
                    type: string
                  url:
                    description: URL is that of the pull request, and empty if no
                      price had changed.
                    type: string
                required:
                - time
                type: object
              observedGeneration:
                format: int64
                type: integer
              otherInputs:
                description: |-
                  OtherInputs lists the files that the revision in force was built from,
                  beside the manifests and prices under path.
                items:
                  type: string
                type: array
                x-kubernetes-list-type: atomic
            type: object
        required:
        - spec
        type: object
        x-kubernetes-validations:
        - message: the name goes in a label, so it must be at most 63 characters
          rule: self.metadata.name.size() <= 63
    served: true
    storage: true
    subresources:
      status: {}
