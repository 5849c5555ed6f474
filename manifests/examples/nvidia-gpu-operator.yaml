# The NVIDIA GPU operator, installed as the release gpu-operator in the namespace of that name.
#
# We add no tolerations to DaemonSets that an operator owns. So first give its chart these values,
# with one more line for each other gate that these nodes have:
#
#   daemonsets:
#     tolerations:
#       - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
#       - {key: readiness.k8s.io/nvidia-driver, operator: Exists, effect: NoSchedule}
#       - {key: readiness.k8s.io/nvidia-validator, operator: Exists, effect: NoSchedule}
#
# An NVIDIADriver object takes the same in spec.tolerations. Keep the operator itself and Node
# Feature Discovery's master on another pool.
#
# The rules select a label that the pool has from the start. The operator's nvidia.com labels come
# only after Node Feature Discovery has run, and a node could take work before that.
apiVersion: readiness.node.x-k8s.io/v1alpha1
kind: NodeReadinessRule
metadata: {name: nvidia-labels}
spec:
  nodeSelector: {matchLabels: {pool: gpu}}
  taint: {key: readiness.k8s.io/nvidia-labels, effect: NoSchedule}
  enforcementMode: bootstrap-only
  existingNodes: Skip
  # Helm owns this one, so it gets its tolerations from us.
  daemonSets: [{namespace: gpu-operator, name: gpu-operator-node-feature-discovery-worker}]
---
apiVersion: readiness.node.x-k8s.io/v1alpha1
kind: NodeReadinessRule
metadata: {name: nvidia-driver}
spec:
  nodeSelector: {matchLabels: {pool: gpu}}
  taint: {key: readiness.k8s.io/nvidia-driver, effect: NoSchedule}
  # The gate closes again while the driver is upgraded or broken.
  enforcementMode: continuous
  gracePeriodSeconds: 0
  maxDisrupted: 25%
  existingNodes: Skip
  dependsOn: [nvidia-labels]
  # It has only a startup probe, and a kubelet that restarts can call it Ready before that passes.
  stableSeconds: 5
  # Precompiled drivers have one DaemonSet for each kernel. A node that none of them fits stays held.
  daemonSets:
    - namespace: gpu-operator
      selector: {matchLabels: {app.kubernetes.io/component: nvidia-driver}}
---
apiVersion: readiness.node.x-k8s.io/v1alpha1
kind: NodeReadinessRule
metadata: {name: nvidia-validator}
spec:
  nodeSelector: {matchLabels: {pool: gpu}}
  taint: {key: readiness.k8s.io/nvidia-validator, effect: NoSchedule}
  enforcementMode: bootstrap-only
  existingNodes: Skip
  dependsOn: [nvidia-driver]
  # One rule for all of these, because the validator waits for the toolkit and the plugin.
  # Do not make them WhereItRuns: the MIG manager stops them for a while, and the gate would open.
  # If the operator runs its DRA driver, name that and its validator in place of these three.
  daemonSets:
    - {namespace: gpu-operator, name: nvidia-container-toolkit-daemonset}
    - {namespace: gpu-operator, name: nvidia-device-plugin-daemonset}
    # Its tests are init containers, so it is Ready only once they have passed.
    - {namespace: gpu-operator, name: nvidia-operator-validator}
    - {namespace: gpu-operator, name: gpu-feature-discovery, require: Never}
    - {namespace: gpu-operator, name: nvidia-dcgm-exporter, require: Never}
    - {namespace: gpu-operator, name: nvidia-mig-manager, require: Never}
    - {namespace: gpu-operator, name: nvidia-device-plugin-mps-control-daemon, require: Never}
  stableSeconds: 5
  # Add what every node of your pool offers. A node that never offers it stays held.
  #   Whole GPUs:  allocatable: {nvidia.com/gpu: All}
  #   MIG slices:  allocatable: {nvidia.com/mig-1g.10gb: All}
  #                nodeLabels: {matchLabels: {nvidia.com/mig.config.state: success}}
  #   DRA:         devices: [{driver: gpu.nvidia.com}]
  # A node that the driver's rule took out of service must pass this one again before it returns.
  recheckAfter: [Reboot, Recovery]
