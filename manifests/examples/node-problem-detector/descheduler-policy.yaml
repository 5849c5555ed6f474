# Has the descheduler evict from the nodes that the rule taints, within each pod's disruption
# budget. Mount it as the descheduler's --policy-config-file.
apiVersion: v1
kind: ConfigMap
metadata: {namespace: kube-system, name: descheduler-node-health}
data:
  policy.yaml: |
    apiVersion: descheduler/v1alpha2
    kind: DeschedulerPolicy
    profiles:
      - name: node-health
        pluginConfig:
          - name: RemovePodsViolatingNodeTaints
            args:
              includedTaints: [readiness.k8s.io/node-health]
        plugins:
          deschedule:
            enabled: [RemovePodsViolatingNodeTaints]
