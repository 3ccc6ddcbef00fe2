# One plan deletes only a few objects, and none that holds data.
apiVersion: sluice.dev/v1alpha1
kind: PolicyWorkflow
metadata:
  name: deletion-cap
spec:
  defaultArgs:
    max: "5"
    protect: Namespace, PersistentVolumeClaim, PersistentVolume, CustomResourceDefinition
  workflow: |
    jobs:
      check:
        outputs:
          allow: ${{ steps.rule.outputs.allow }}
          violations: ${{ steps.rule.outputs.violations }}
        steps:
          - id: rule
            uses: sluice/deletion-limit@v1
            with:
              max: ${{ fromJSON(inputs.policy-args).max }}
              protect: ${{ fromJSON(inputs.policy-args).protect }}
