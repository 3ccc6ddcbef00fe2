# Every container's image is pinned by digest, so that what was judged is what runs.
apiVersion: sluice.dev/v1alpha1
kind: PolicyWorkflow
metadata:
  name: images-by-digest
spec:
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
              kinds: Pod, Deployment, StatefulSet, DaemonSet, ReplicaSet, ReplicationController, Job, CronJob
              rule: |
                [object.kind == 'Pod' ? object.spec :
                 object.kind == 'CronJob' ? object.spec.jobTemplate.spec.template.spec :
                 object.spec.template.spec].all(pod,
                  (pod.containers + pod.?initContainers.orValue([]) + pod.?ephemeralContainers.orValue([]))
                    .all(container, container.image.matches('@sha256:[0-9a-f]{64}$')))
              message: has an image that is not pinned; write it as NAME@sha256:DIGEST
