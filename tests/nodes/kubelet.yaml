apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration

# The cgroups, the swap and the disk are the machine's, so the kubelet manages none of them.
cgroupsPerQOS: false
enforceNodeAllocatable: []
failSwapOn: false
oomScoreAdj: 0
localStorageCapacityIsolation: false
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: 1Mi}
volumePluginDir: /var/lib/kubelet/volume-plugins

# There is no kube-proxy and no DNS.
makeIPTablesUtilChains: false
resolvConf: ""

# Quick heartbeats let the controller manager's grace period be short.
nodeLeaseDurationSeconds: 8
nodeStatusUpdateFrequency: 2s
# This is the default, but would follow the line above. Each write of the Node makes Kubernetes try
# to open it again, which would hide a node that we had left stranded.
nodeStatusReportFrequency: 5m

# For kubectl logs and exec. Nothing outside the test's network can reach the port.
authentication:
  anonymous: {enabled: true}
  webhook: {enabled: false}
authorization: {mode: AlwaysAllow}
