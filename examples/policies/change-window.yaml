# Plans pass only on these days, from the hour fromHour until just before the hour untilHour.
# A plan that was denied is not judged again when the window opens: use `sluice retry`.
apiVersion: sluice.dev/v1alpha1
kind: PolicyWorkflow
metadata:
  name: change-window
spec:
  defaultArgs:
    days: Mon,Tue,Wed,Thu
    fromHour: "9"
    untilHour: "16"
    timeZone: UTC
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
              scope: plan
              params: ${{ inputs.policy-args }}
              rule: |
                params.days.contains(['Sun', 'Mon', 'Tue', 'Wed', 'Thu', 'Fri', 'Sat'][now.getDayOfWeek(params.timeZone)]) &&
                now.getHours(params.timeZone) >= int(params.fromHour) &&
                now.getHours(params.timeZone) < int(params.untilHour)
              message-expression: |
                'changes are allowed only on ' + params.days + ' from ' + params.fromHour + ':00 to ' +
                  params.untilHour + ':00 (' + params.timeZone + ')'
