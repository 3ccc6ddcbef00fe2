---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: synthesizers.sluice.dev
spec:
  group: sluice.dev
  names:
    categories:
    - sluice
    kind: Synthesizer
    listKind: SynthesizerList
    plural: synthesizers
    singular: synthesizer
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.builtin
      name: Builtin
      type: string
    - jsonPath: .spec.image
      name: Image
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Synthesizer is a program that turns inputs into objects.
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
            default: {}
            description: SynthesizerSpec describes a program that speaks the KRM ResourceList
              protocol.
            properties:
              builtin:
                description: Builtin uses a synthesizer inside the control plane instead
                  of a program.
                enum:
                - manifests
                - helm
                type: string
              command:
                default:
                - synthesize
                description: |-
                  Command is the program and its arguments. A relative path such as
                  "./render.sh" is a file in the Composition's source folder.
                items:
                  type: string
                minItems: 1
                type: array
              execTimeout:
                default: 10s
                description: ExecTimeout bounds the program.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: must be a positive duration such as 500ms, 30s, 5m or 24h
                  rule: self.matches('^([0-9]+([.][0-9]+)?(ns|us|ms|s|m|h))+$') &&
                    duration(self) > duration('0s')
              image:
                description: Image holds the program. The process executor runs the
                  command on the host instead.
                type: string
              podOverrides:
                description: PodOverrides applies where the program runs in a pod.
                  Status says when it does not.
                properties:
                  affinity:
                    description: Affinity of the pod.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  annotations:
                    additionalProperties:
                      type: string
                    description: Annotations of the pod.
                    type: object
                  labels:
                    additionalProperties:
                      type: string
                    description: Labels of the pod.
                    type: object
                  resources:
                    description: Resources of the synthesizer's container.
                    properties:
                      claims:
                        description: |-
                          Claims lists the names of resources, defined in spec.resourceClaims,
                          that are used by this container.

                          This field depends on the
                          DynamicResourceAllocation feature gate.

                          This field is immutable. It can only be set for containers.
                        items:
                          description: ResourceClaim references one entry in PodSpec.ResourceClaims.
                          properties:
                            name:
                              description: |-
                                Name must match the name of one entry in pod.spec.resourceClaims of
                                the Pod where this field is used. It makes that resource available
                                inside a container.
                              type: string
                            request:
                              description: |-
                                Request is the name chosen for a request in the referenced claim.
                                If empty, everything from the claim is made available, otherwise
                                only the result of this request.
                              type: string
                          required:
                          - name
                          type: object
                        type: array
                        x-kubernetes-list-map-keys:
                        - name
                        x-kubernetes-list-type: map
                      limits:
                        additionalProperties:
                          anyOf:
                          - type: integer
                          - type: string
                          pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                          x-kubernetes-int-or-string: true
                        description: |-
                          Limits describes the maximum amount of compute resources allowed.
                          More info: https://kubernetes.io/docs/concepts/configuration/manage-resources-containers/
                        type: object
                      requests:
                        additionalProperties:
                          anyOf:
                          - type: integer
                          - type: string
                          pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                          x-kubernetes-int-or-string: true
                        description: |-
                          Requests describes the minimum amount of compute resources required.
                          If Requests is omitted for a container, it defaults to Limits if that is explicitly specified,
                          otherwise to an implementation-defined value. Requests cannot exceed Limits.
                          More info: https://kubernetes.io/docs/concepts/configuration/manage-resources-containers/
                        type: object
                    type: object
                type: object
              podTimeout:
                default: 2m
                description: PodTimeout bounds the whole synthesis, with the checkout
                  and the inputs.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: must be a positive duration such as 500ms, 30s, 5m or 24h
                  rule: self.matches('^([0-9]+([.][0-9]+)?(ns|us|ms|s|m|h))+$') &&
                    duration(self) > duration('0s')
              refs:
                description: Refs declare the inputs.
                items:
                  description: InputRef declares an input of a Synthesizer.
                  properties:
                    defer:
                      description: Defer makes a change to the input wait for the
                        rollout cooldown.
                      type: boolean
                    key:
                      description: Key is what a Composition's binding refers to.
                      minLength: 1
                      type: string
                    optional:
                      description: Optional lets a synthesis run without the input.
                      type: boolean
                    resource:
                      description: Resource is the input's kind.
                      properties:
                        group:
                          description: Group is the API group; it is empty for the
                            core group.
                          type: string
                        kind:
                          description: Kind of the object.
                          minLength: 1
                          type: string
                        name:
                          description: Name binds the input for every Composition,
                            whatever its bindings say.
                          type: string
                        namespace:
                          description: Namespace goes with Name. It defaults to the
                            Composition's.
                          type: string
                        version:
                          description: Version is the API version. It defaults to
                            the one that the server prefers.
                          type: string
                      required:
                      - kind
                      type: object
                  required:
                  - key
                  - resource
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - key
                x-kubernetes-list-type: map
            type: object
            x-kubernetes-validations:
            - message: execTimeout may not exceed podTimeout
              rule: '!has(self.execTimeout) || !has(self.podTimeout) || duration(self.execTimeout)
                <= duration(self.podTimeout)'
            - message: a built-in synthesizer takes no image, command or podOverrides
              rule: '!has(self.builtin) || (!has(self.image) && !has(self.podOverrides)
                && (!has(self.command) || self.command == [''synthesize'']))'
          status:
            description: SynthesizerStatus says how the synthesizer is run.
            properties:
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
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
