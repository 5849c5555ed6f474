apiVersion: readiness.node.x-k8s.io/v1alpha1
kind: NodeReadinessPolicy
metadata: {name: default}
spec:
  tolerations: {mode: Enforce, exemptNamespaces: [monitoring, node-validation]}
  selectorKeys:
    - {priority: 0, keys: [pool, kubernetes.io/os, node-role.kubernetes.io/control-plane]}
    - {priority: 10, keys: [pool, topology.kubernetes.io/zone]}
    - {priority: 100, keys: [pool, topology.kubernetes.io/zone, kubernetes.io/hostname]}
  nodeAliases:
    - nodeSelector: {matchLabels: {pool: gpu}}
      names: [amber, basalt, cobalt]
      hashSuffix: true
