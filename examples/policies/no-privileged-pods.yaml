# No container is privileged, and no pod shares the node's namespaces or mounts its files.
apiVersion: sluice.dev/v1alpha1
kind: PolicyWorkflow
metadata:
  name: no-privileged-pods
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
                  !pod.?hostPID.orValue(false) && !pod.?hostIPC.orValue(false) && !pod.?hostNetwork.orValue(false) &&
                  pod.?volumes.orValue([]).all(volume, !has(volume.hostPath)) &&
                  (pod.containers + pod.?initContainers.orValue([]) + pod.?ephemeralContainers.orValue([]))
                    .all(container, !container.?securityContext.?privileged.orValue(false)))
              message: may not use privileged, hostPID, hostIPC, hostNetwork or a hostPath volume
