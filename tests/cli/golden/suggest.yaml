# Suggested rules. Read them, then preview them with kubectl apply --dry-run=server. existingNodes:
# Skip leaves the nodes that are in service alone. require: WhereItRuns waits for an agent only on
# the nodes that it runs on. require: Never lets it start on a held node, and does not wait for it.
#
# Some nodes must stay ungated, and these must be able to run there: DNS, the API server's tunnel,
# cilium-operator, Node Feature Discovery's master. The rules leave out the control plane's nodes.
# If your provider hides those, keep one small pool out: add its label to each nodeSelector, with
# operator NotIn. Windows nodes are not gated.
---
apiVersion: readiness.node.x-k8s.io/v1alpha1
kind: NodeReadinessRule
metadata: {name: network}
spec:
  nodeSelector:
    matchLabels: {kubernetes.io/os: linux}
    matchExpressions:
      - {key: node-role.kubernetes.io/control-plane, operator: DoesNotExist}
  taint: {key: readiness.k8s.io/network, effect: NoSchedule}
  enforcementMode: bootstrap-only
  existingNodes: Skip
  # Cilium lifts its own taint when it is ready. Kubernetes lifts not-ready once the node's network
  # is configured.
  absentTaints: [node.cilium.io/agent-not-ready, node.kubernetes.io/not-ready]
  daemonSets:
    # This is Cilium.
    - {namespace: kube-system, name: cilium, require: WhereItRuns}
    # This is kube-proxy.
    - {namespace: kube-system, name: kube-proxy, require: WhereItRuns}
    # No node waits for the rest. They are listed so that they start as before.
    - {namespace: logging, name: logs-fluent-bit, require: Never}
    - {namespace: tools, name: cache-warmer, require: Never}
---
apiVersion: readiness.node.x-k8s.io/v1alpha1
kind: NodeReadinessRule
metadata: {name: node-features}
spec:
  nodeSelector:
    matchLabels: {kubernetes.io/os: linux}
    matchExpressions:
      - {key: node-role.kubernetes.io/control-plane, operator: DoesNotExist}
  taint: {key: readiness.k8s.io/node-features, effect: NoSchedule}
  enforcementMode: bootstrap-only
  existingNodes: Skip
  dependsOn: [network]
  # Its labels come a little after its pod is Ready. This gives them time.
  stableSeconds: 10
  daemonSets:
    # This is Node Feature Discovery.
    - {namespace: nfd, name: nfd-node-feature-discovery-worker, require: WhereItRuns}
---
apiVersion: readiness.node.x-k8s.io/v1alpha1
kind: NodeReadinessRule
metadata: {name: ebs-csi}
spec:
  # Only the nodes that kube-system/ebs-csi-node runs on.
  nodeSelector:
    matchLabels: {kubernetes.io/os: linux}
    matchExpressions:
      - {key: node-role.kubernetes.io/control-plane, operator: DoesNotExist}
      - {key: node.kubernetes.io/instance-type, operator: NotIn, values: [a1.medium, a1.large]}
  taint: {key: readiness.k8s.io/ebs-csi, effect: NoSchedule}
  enforcementMode: bootstrap-only
  existingNodes: Skip
  dependsOn: [network]
  # Its pod is Ready before the driver has registered. No working node confirms this name, so check
  # it: kubectl get csidrivers
  csiDrivers: [ebs.csi.aws.com]
  daemonSets:
    # This is a CSI driver.
    - {namespace: kube-system, name: ebs-csi-node, require: WhereItRuns}
---
apiVersion: readiness.node.x-k8s.io/v1alpha1
kind: NodeReadinessRule
metadata: {name: gpu}
spec:
  # Only the nodes whose labels say that they have these devices. Unless your pool sets
  # feature.node.kubernetes.io/pci-10de.present, it comes late or never, and the node may have taken
  # work by then. Select on a label that the pool has from the start.
  nodeSelector:
    matchLabels: {kubernetes.io/os: linux}
    matchExpressions:
      - {key: node-role.kubernetes.io/control-plane, operator: DoesNotExist}
      - {key: feature.node.kubernetes.io/pci-10de.present, operator: In, values: ["true"]}
  taint: {key: readiness.k8s.io/gpu, effect: NoSchedule}
  enforcementMode: bootstrap-only
  existingNodes: Skip
  dependsOn: [network, node-features]
  # With no readiness probe, Ready only means started.
  stableSeconds: 5
  # No working node shows what these nodes offer. Add allocatable or devices yourself, or run
  # suggest on a cluster that has such a node.
  daemonSets:
    # This is a device plugin.
    - {namespace: nvidia, name: nvdp-nvidia-device-plugin, require: WhereItRuns}

# No new rule waits for these DaemonSets:
# logging/logs-fluent-bit: nothing shows that workloads need it.
# tools/cache-warmer: nothing shows that workloads need it.

# Karpenter 1.13 and later need no setting. With an older one, add these to a NodePool, but only
# those whose rule selects all of its nodes, since nothing else would lift them:
#   startupTaints:
#     - {key: readiness.k8s.io/network, effect: NoSchedule}
#     - {key: readiness.k8s.io/node-features, effect: NoSchedule}
#     - {key: readiness.k8s.io/ebs-csi, effect: NoSchedule}
#     - {key: readiness.k8s.io/gpu, effect: NoSchedule}
# Cluster Autoscaler 1.36 and later need --startup-taint-prefix=readiness.k8s.io/ and older ones
# need these flags:
#   --startup-taint=readiness.k8s.io/network
#   --startup-taint=readiness.k8s.io/node-features
#   --startup-taint=readiness.k8s.io/ebs-csi
#   --startup-taint=readiness.k8s.io/gpu
# On GKE and AKS it takes no flags, so start each taint's key with
# startup-taint.cluster-autoscaler.kubernetes.io/ there.
