# Holds workloads until every DaemonSet that runs on the node is Ready, those added later too.
apiVersion: readiness.node.x-k8s.io/v1alpha1
kind: NodeReadinessRule
metadata: {name: daemon-sets}
spec:
  # Keep DNS, and the controllers that your agents need, on another pool.
  nodeSelector: {matchLabels: {pool: workers}}
  taint: {key: readiness.k8s.io/daemon-sets, effect: NoSchedule}
  enforcementMode: bootstrap-only
  existingNodes: Skip
  # One entry for each namespace that has DaemonSets. Those that another rule names are skipped.
  daemonSets:
    - {namespace: kube-system, selector: {}, require: WhereItRuns}
    - {namespace: logging, selector: {}, require: WhereItRuns}
    - {namespace: monitoring, selector: {}, require: WhereItRuns}
  # Many agents have no readiness probe, and are Ready as soon as they start.
  stableSeconds: 5
