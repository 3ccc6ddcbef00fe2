# Every object has these labels, with a value. Separate the names with commas.
apiVersion: sluice.dev/v1alpha1
kind: PolicyWorkflow
metadata:
  name: required-labels
spec:
  defaultArgs:
    labels: owner,app.kubernetes.io/name
  workflow: |
    jobs:
      check:
        outputs:
          allow: ${{ steps.rule.outputs.allow }}
          violations: ${{ steps.rule.outputs.violations }}
        steps:
          - id: rule
            uses: sluice/cel@v1
            with:
              params: ${{ inputs.policy-args }}
              rule: |
                params.labels.split(',').all(name, object.metadata.?labels[?name.trim()].orValue('') != '')
              message-expression: |
                'needs the labels ' + params.labels.split(',').map(name, name.trim())
                  .filter(name, object.metadata.?labels[?name].orValue('') == '').join(', ')
