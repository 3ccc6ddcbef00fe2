---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: policyengines.sluice.dev
spec:
  group: sluice.dev
  names:
    categories:
    - sluice
    kind: PolicyEngine
    listKind: PolicyEngineList
    plural: policyengines
    shortNames:
    - pe
    singular: policyengine
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.ready
      name: Ready
      type: boolean
    - jsonPath: .status.conditions[?(@.type=="Fenced")].status
      name: Fenced
      type: string
    - jsonPath: .status.activeRuns
      name: Active
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: PolicyEngine executes policy runs, within its limits.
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
            description: PolicyEngineSpec configures an engine.
            properties:
              executor:
                description: Executor is where steps run. Empty means the control
                  plane's own.
                enum:
                - process
                - pod
                type: string
              limits:
                description: Limits bound what the engine's runs may cost.
                properties:
                  activeDeadlineSeconds:
                    description: ActiveDeadlineSeconds is a ceiling on any run, time
                      in the queue included.
                    format: int64
                    type: integer
                  maxCacheBytes:
                    description: MaxCacheBytes is the size of those entries together.
                      The default is 1 GiB.
                    format: int64
                    type: integer
                  maxCacheEntries:
                    description: MaxCacheEntries is how many entries of actions/cache
                      the engine keeps for each policy. The default is 512.
                    format: int32
                    type: integer
                  maxConcurrentRuns:
                    description: MaxConcurrentRuns is how many runs execute at once.
                      The default is 4.
                    format: int32
                    type: integer
                  maxConsoleBytes:
                    description: MaxConsoleBytes is how much of a log's end is kept
                      in a run's status. The default is 16 KiB, the most 256 KiB.
                    format: int64
                    maximum: 262144
                    type: integer
                  maxMemoryBytes:
                    description: MaxMemoryBytes is the memory that one step may use.
                      The default is 2 GiB.
                    format: int64
                    type: integer
                  maxOutputBytes:
                    description: MaxOutputBytes is the size of outputs past which
                      a run fails. The default is 256 KiB, the most 512 KiB.
                    format: int64
                    maximum: 524288
                    type: integer
                  maxProcesses:
                    description: MaxProcesses is how many processes one step may have
                      at once. The default is 512.
                    format: int32
                    type: integer
                  queueDepth:
                    description: QueueDepth is how many runs are queued for a slot.
                      Further ones stay Pending with the reason QueueFull. The default
                      is 64.
                    format: int32
                    type: integer
                type: object
              suspend:
                description: Suspend stops the engine. Executing runs are cancelled,
                  and others wait.
                type: boolean
            type: object
          status:
            description: PolicyEngineStatus says whether an engine works and how busy
              it is.
            properties:
              activeRuns:
                description: ActiveRuns counts executing runs, not queued ones.
                format: int32
                type: integer
              conditions:
                description: Conditions always include Ready.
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
                description: ObservedGeneration is the generation of the spec that
                  this status describes.
                format: int64
                type: integer
              phase:
                description: Phase is Pending, Running or Failed.
                type: string
              ready:
                description: Ready is true while the engine takes runs.
                type: boolean
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
