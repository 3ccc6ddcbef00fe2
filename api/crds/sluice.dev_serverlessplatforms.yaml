---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: serverlessplatforms.sluice.dev
spec:
  group: sluice.dev
  names:
    categories:
    - sluice
    kind: ServerlessPlatform
    listKind: ServerlessPlatformList
    plural: serverlessplatforms
    shortNames:
    - swp
    singular: serverlessplatform
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.phase
      name: Phase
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
        description: ServerlessPlatform holds the settings with which a namespace's
          workflows are built and run.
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
            description: ServerlessPlatformSpec holds a platform's settings.
            properties:
              configuration:
                description: Configuration gives properties to every workflow of the
                  namespace. A workflow's own win.
                properties:
                  type:
                    description: Type is the kind of the object.
                    enum:
                    - configmap
                    - secret
                    type: string
                  value:
                    description: Value names the object.
                    properties:
                      name:
                        description: Name of the object.
                        maxLength: 253
                        minLength: 1
                        type: string
                    required:
                    - name
                    type: object
                required:
                - type
                - value
                type: object
              platform:
                description: Platform says how workflows are built.
                properties:
                  baseImage:
                    description: BaseImage is the image that a definition is added
                      to. It needs a cluster.
                    type: string
                  registry:
                    description: Registry is where images go. It needs a cluster.
                    properties:
                      address:
                        description: Address is the registry's host and port.
                        type: string
                      ca:
                        description: CA names the ConfigMap with the registry's certificate
                          authority.
                        type: string
                      insecure:
                        description: Insecure allows plain HTTP.
                        type: boolean
                      organization:
                        description: Organization is the path below the address. The
                          default is the namespace.
                        type: string
                      secret:
                        description: Secret names the Secret with the registry's credentials.
                        type: string
                    type: object
                  timeout:
                    description: Timeout bounds one build, in whole seconds. The default
                      is 5m.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a positive duration such as 500ms, 30s, 5m
                        or 24h
                      rule: self.matches('^([0-9]+([.][0-9]+)?(ns|us|ms|s|m|h))+$')
                        && duration(self) > duration('0s')
                type: object
            type: object
          status:
            description: ServerlessPlatformStatus is the spec with its defaults, and
              the platform's phase.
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
              configuration:
                description: Configuration gives properties to every workflow of the
                  namespace. A workflow's own win.
                properties:
                  type:
                    description: Type is the kind of the object.
                    enum:
                    - configmap
                    - secret
                    type: string
                  value:
                    description: Value names the object.
                    properties:
                      name:
                        description: Name of the object.
                        maxLength: 253
                        minLength: 1
                        type: string
                    required:
                    - name
                    type: object
                required:
                - type
                - value
                type: object
              observedGeneration:
                description: ObservedGeneration is the generation of the spec that
                  this status describes.
                format: int64
                type: integer
              phase:
                description: Phase is Creating, Ready, Error or Duplicate.
                type: string
              platform:
                description: Platform says how workflows are built.
                properties:
                  baseImage:
                    description: BaseImage is the image that a definition is added
                      to. It needs a cluster.
                    type: string
                  registry:
                    description: Registry is where images go. It needs a cluster.
                    properties:
                      address:
                        description: Address is the registry's host and port.
                        type: string
                      ca:
                        description: CA names the ConfigMap with the registry's certificate
                          authority.
                        type: string
                      insecure:
                        description: Insecure allows plain HTTP.
                        type: boolean
                      organization:
                        description: Organization is the path below the address. The
                          default is the namespace.
                        type: string
                      secret:
                        description: Secret names the Secret with the registry's credentials.
                        type: string
                    type: object
                  timeout:
                    description: Timeout bounds one build, in whole seconds. The default
                      is 5m.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a positive duration such as 500ms, 30s, 5m
                        or 24h
                      rule: self.matches('^([0-9]+([.][0-9]+)?(ns|us|ms|s|m|h))+$')
                        && duration(self) > duration('0s')
                type: object
              version:
                description: Version is the version of the standard that the platform
                  runs.
                type: string
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
