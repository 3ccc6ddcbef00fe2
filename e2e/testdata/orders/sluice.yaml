apiVersion: sluice.dev/v1alpha1
kind: PolicyWorkflow
metadata: {name: named}
spec:
  workflow: |
    jobs:
      check:
        outputs:
          allow: ${{ steps.rule.outputs.allow }}
        steps:
          - {id: rule, uses: sluice/cel@v1, with: {rule: has(object.metadata.name), message: needs a name}}
---
apiVersion: sluice.dev/v1alpha1
kind: ProjectDelivery
metadata: {name: orders}
spec:
  workflow: {path: build.yml}
  stages:
    - name: production
      composition:
        synthesizer: {name: manifests}
        source: {path: deploy}
        gates: [{workflowRef: named}]
