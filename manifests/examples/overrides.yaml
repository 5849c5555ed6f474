# The fleet-wide rule.
apiVersion: readiness.node.x-k8s.io/v1alpha1
kind: NodeReadinessRule
metadata: {name: disks}
spec:
  nodeSelector: {matchLabels: {pool: gpu}}
  taint: {key: readiness.k8s.io/disks, effect: NoSchedule}
  enforcementMode: continuous
  conditions: [{type: example.com/DisksReady, requiredStatus: "True"}]
---
# One zone's variant: the same taint at a higher priority.
apiVersion: readiness.node.x-k8s.io/v1alpha1
kind: NodeReadinessRule
metadata: {name: disks-zone-a}
spec:
  priority: 10
  nodeSelector: {matchLabels: {pool: gpu, topology.kubernetes.io/zone: a}}
  taint: {key: readiness.k8s.io/disks, effect: NoSchedule}
  enforcementMode: continuous
  conditions: [{type: example.com/LocalDisksReady, requiredStatus: "True"}]
---
# A waiver for another zone. Set expiresAt to an hour from now.
apiVersion: readiness.node.x-k8s.io/v1alpha1
kind: NodeReadinessRule
metadata: {name: disks-waiver}
spec:
  priority: 100
  suspend: true
  expiresAt: "2099-01-01T00:00:00Z"
  nodeSelector: {matchLabels: {pool: gpu, topology.kubernetes.io/zone: b}}
  taint: {key: readiness.k8s.io/disks, effect: NoSchedule}
  enforcementMode: continuous
  conditions: [{type: example.com/DisksReady, requiredStatus: "True"}]
