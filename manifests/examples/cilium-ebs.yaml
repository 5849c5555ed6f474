# Cilium, and then the EBS CSI driver, under the names that their charts give them.
# Keep DNS and cilium-operator on another pool: the operator is what lifts Cilium's taint.
apiVersion: readiness.node.x-k8s.io/v1alpha1
kind: NodeReadinessRule
metadata: {name: cilium}
spec:
  nodeSelector: {matchLabels: {pool: workers}}
  taint: {key: readiness.k8s.io/cilium, effect: NoSchedule}
  enforcementMode: bootstrap-only
  existingNodes: Skip
  daemonSets:
    - {namespace: kube-system, name: cilium}
    # Leave this out if Envoy runs inside the agent.
    - {namespace: kube-system, name: cilium-envoy}
  # Cilium's manual has you give new nodes this taint. It goes once Cilium runs on the node.
  absentTaints: [node.cilium.io/agent-not-ready]
---
apiVersion: readiness.node.x-k8s.io/v1alpha1
kind: NodeReadinessRule
metadata: {name: ebs-csi}
spec:
  # Select only nodes that the driver runs on. Its affinity leaves out a1 instances, for example.
  nodeSelector: {matchLabels: {pool: workers}}
  taint: {key: readiness.k8s.io/ebs-csi, effect: NoSchedule}
  enforcementMode: bootstrap-only
  existingNodes: Skip
  dependsOn: [cilium]
  # It tolerates every taint, so a scheduling gate keeps it back until the network is up.
  daemonSets: [{namespace: kube-system, name: ebs-csi-node}]
  # Its pod is Ready some seconds before volumes can be mounted. With this, nodes do not need the
  # driver's own taint, ebs.csi.aws.com/agent-not-ready.
  csiDrivers: [ebs.csi.aws.com]
