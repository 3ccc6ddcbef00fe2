---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: symphonies.sluice.dev
spec:
  group: sluice.dev
  names:
    categories:
    - sluice
    kind: Symphony
    listKind: SymphonyList
    plural: symphonies
    singular: symphony
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Symphony keeps one Composition for each of its variations.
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
            description: SymphonySpec lists related Compositions and what they share.
            properties:
              bindings:
                description: Bindings go to every Composition.
                items:
                  description: Binding chooses the object for one of a Synthesizer's
                    refs.
                  properties:
                    key:
                      description: Key of the ref. A key that the Synthesizer does
                        not declare is allowed.
                      minLength: 1
                      type: string
                    resource:
                      description: Resource is the object.
                      properties:
                        name:
                          description: Name of the object.
                          minLength: 1
                          type: string
                        namespace:
                          description: Namespace of the object. It defaults to the
                            Composition's.
                          type: string
                      required:
                      - name
                      type: object
                  required:
                  - key
                  - resource
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - key
                x-kubernetes-list-type: map
              synthesisEnv:
                description: SynthesisEnv goes to every Composition.
                items:
                  description: SynthesisEnvVar is an environment variable of a synthesizer
                    program.
                  properties:
                    name:
                      description: Name of the variable.
                      maxLength: 100
                      minLength: 1
                      pattern: ^[^=]+$
                      type: string
                    value:
                      description: Value of the variable.
                      type: string
                  required:
                  - name
                  type: object
                maxItems: 500
                type: array
              variations:
                description: Variations each become a Composition. Removing one deletes
                  its Composition and objects.
                items:
                  description: Variation describes one Composition of a Symphony.
                  properties:
                    annotations:
                      additionalProperties:
                        type: string
                      description: Annotations are set on the Composition. An empty
                        value removes the key.
                      type: object
                    bindings:
                      description: Bindings win over the Symphony's.
                      items:
                        description: Binding chooses the object for one of a Synthesizer's
                          refs.
                        properties:
                          key:
                            description: Key of the ref. A key that the Synthesizer
                              does not declare is allowed.
                            minLength: 1
                            type: string
                          resource:
                            description: Resource is the object.
                            properties:
                              name:
                                description: Name of the object.
                                minLength: 1
                                type: string
                              namespace:
                                description: Namespace of the object. It defaults
                                  to the Composition's.
                                type: string
                            required:
                            - name
                            type: object
                        required:
                        - key
                        - resource
                        type: object
                      type: array
                      x-kubernetes-list-map-keys:
                      - key
                      x-kubernetes-list-type: map
                    dependsOn:
                      description: DependsOn lists variations that must be ready first.
                      items:
                        description: VariationDependency names another variation of
                          the same Symphony.
                        properties:
                          synthesizer:
                            description: Synthesizer is the name of that variation's
                              Synthesizer.
                            maxLength: 253
                            minLength: 1
                            type: string
                        required:
                        - synthesizer
                        type: object
                      maxItems: 50
                      type: array
                    labels:
                      additionalProperties:
                        type: string
                      description: Labels are set on the Composition. An empty value
                        removes the key.
                      type: object
                    optional:
                      description: Optional leaves the Composition out of the Symphony's
                        status.
                      type: boolean
                    synthesisEnv:
                      description: SynthesisEnv wins over the Symphony's.
                      items:
                        description: SynthesisEnvVar is an environment variable of
                          a synthesizer program.
                        properties:
                          name:
                            description: Name of the variable.
                            maxLength: 100
                            minLength: 1
                            pattern: ^[^=]+$
                            type: string
                          value:
                            description: Value of the variable.
                            type: string
                        required:
                        - name
                        type: object
                      maxItems: 500
                      type: array
                    synthesizer:
                      description: Synthesizer must differ from those of the other
                        variations.
                      properties:
                        labelSelector:
                          description: LabelSelector is refused. It is declared so
                            that it cannot be dropped unnoticed.
                          properties:
                            matchExpressions:
                              description: matchExpressions is a list of label selector
                                requirements. The requirements are ANDed.
                              items:
                                description: |-
                                  A label selector requirement is a selector that contains values, a key, and an operator that
                                  relates the key and values.
                                properties:
                                  key:
                                    description: key is the label key that the selector
                                      applies to.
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
                        name:
                          description: Name of the Synthesizer. The control plane
                            provides "manifests" and "helm".
                          maxLength: 253
                          minLength: 1
                          type: string
                      required:
                      - name
                      type: object
                      x-kubernetes-validations:
                      - message: labelSelector is not supported; name the Synthesizer
                          in name
                        rule: '!has(self.labelSelector)'
                  required:
                  - synthesizer
                  type: object
                maxItems: 200
                type: array
                x-kubernetes-validations:
                - message: each variation needs a different synthesizer
                  rule: self.all(a, self.exists_one(b, a.synthesizer.name == b.synthesizer.name))
            type: object
          status:
            description: SymphonyStatus rolls up the variations that are not optional.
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
              ready:
                description: Ready is when the last of them became ready.
                format: date-time
                type: string
              reconciled:
                description: Reconciled is when the last of them was applied.
                format: date-time
                type: string
              synthesized:
                description: Synthesized is when the last of them was synthesized.
                format: date-time
                type: string
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
