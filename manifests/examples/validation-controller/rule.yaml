apiVersion: readiness.node.x-k8s.io/v1alpha1
kind: NodeReadinessRule
metadata: {name: burn-in}
spec:
  nodeSelector: {matchLabels: {pool: gpu}}
  taint: {key: readiness.k8s.io/burn-in, effect: NoSchedule}
  enforcementMode: bootstrap-only
  dependsOn: ["*"]
  conditions: [{type: example.com/BurnInPassed, requiredStatus: "True"}]
