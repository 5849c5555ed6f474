# Takes a worker out of service when node-problem-detector reports one of its default problems.
apiVersion: readiness.node.x-k8s.io/v1alpha1
kind: NodeReadinessRule
metadata: {name: node-health}
spec:
  nodeSelector:
    matchLabels: {kubernetes.io/os: linux}
    matchExpressions:
      - {key: node-role.kubernetes.io/control-plane, operator: DoesNotExist}
      # Name your system pool here, so that DNS always has somewhere to run.
      - {key: pool, operator: NotIn, values: [system]}
  taint: {key: readiness.k8s.io/node-health, effect: NoSchedule}
  enforcementMode: continuous
  # These are True when something is wrong, and absent until the detector first reports.
  conditions:
    - {type: KernelDeadlock, requiredStatus: "False", defaultStatus: "False"}
    - {type: ReadonlyFilesystem, requiredStatus: "False", defaultStatus: "False"}
  # When the detector restarts, it shows a sick node as healthy for about 2 s. This outlasts that.
  # A new node waits as long.
  stableSeconds: 10
  cordon: true
  maxDisrupted: 10%
