# The agents that `suggest` and the warning about probes know. Agent in known_agents.py says what
# each field means. Of two entries that fit a DaemonSet equally well, the earlier one wins.

- title: Cilium
  rule: network
  images: [cilium/cilium]
  names: [cilium, cilium-agent]
  taint: node.cilium.io/agent-not-ready
  controller: cilium-operator
- {title: Cilium's Envoy proxy, rule: network, images: [cilium-envoy], names: [cilium-envoy]}
- {title: Cilium's node set-up, rule: network, names: [cilium-node-init]}
- title: Calico
  rule: network
  images: [calico/node]
  names: [calico-node, canal, canal-node]
  controller: Calico's Typha (if you run it)
  tolerationsIn: the Installation's spec.calicoNodeDaemonSet.spec.template.spec.tolerations
- title: Flannel
  rule: network
  images: [flannel]
  names: [flannel, kube-flannel, kube-flannel-ds]
  taint: node.kubernetes.io/not-ready
- {title: the Amazon VPC CNI, rule: network, images: [amazon-k8s-cni], names: [aws-node]}
- {title: kube-proxy, rule: network, images: [kube-proxy], names: [kube-proxy]}
- {title: the node's DNS cache, rule: network, images: [k8s-dns-node-cache], names: [node-local-dns]}
- title: the API server's tunnel
  rule: network
  images: [kas-network-proxy/proxy-agent]
  names: [konnectivity-agent]
  holds: false
- title: the EKS Pod Identity agent, which gives other agents their credentials
  rule: network
  images: [eks-pod-identity-agent]
  names: [eks-pod-identity-agent]

- title: Node Feature Discovery
  rule: node-features
  images: [node-feature-discovery]
  names: [nfd-worker, node-feature-discovery-worker]
  controller: Node Feature Discovery's master
- title: Node Feature Discovery's topology updater
  rule: node-features
  images: [node-feature-discovery]
  names: [nfd-topology-updater, topology-updater]
  holds: false

- title: the EBS CSI driver
  rule: ebs-csi
  images: [aws-ebs-csi-driver]
  names: [ebs-csi-node, aws-ebs-csi-driver]
  csiDriver: ebs.csi.aws.com
- title: the EFS CSI driver
  rule: efs-csi
  images: [aws-efs-csi-driver]
  names: [efs-csi-node, aws-efs-csi-driver]
  csiDriver: efs.csi.aws.com
- title: the Secrets Store CSI driver
  rule: secrets-store
  images: [csi-secrets-store/driver]
  names: [csi-secrets-store, secrets-store-csi-driver]
  csiDriver: secrets-store.csi.k8s.io
  csiDriverFlag: drivername
- title: a provider for the Secrets Store CSI driver
  rule: secrets-store
  images: [secrets-store-csi-driver-provider-aws, vault-csi-provider]
  names: [secrets-store-csi-driver-provider-aws, csi-secrets-store-provider-aws, vault-csi-provider]

- title: Istio CNI
  rule: istio
  images: [istio/install-cni, istio-release/install-cni]
  names: [istio-cni-node, istio-cni]
  taint: cni.istio.io/not-ready
  controller: istiod
- {title: Istio's ztunnel, rule: istio, images: [ztunnel], names: [ztunnel], controller: istiod}
- title: the SPIRE agent
  rule: spire
  images: [spire-agent]
  names: [spire-agent]
  controller: the SPIRE server
- title: the SPIFFE CSI driver
  rule: spire
  images: [spiffe-csi-driver]
  names: [spiffe-csi-driver]
  csiDriver: csi.spiffe.io
  csiDriverFlag: plugin-name
- {title: Falco, rule: falco, images: [falco, falco-no-driver], names: [falco]}

- title: NVIDIA's device plugin
  rule: gpu
  images: [nvidia/k8s-device-plugin]
  names: [nvidia-device-plugin, nvidia-device-plugin-daemonset, nvidia-device-plugin-ds]
  resource: nvidia.com/gpu
  tolerationsIn: &operator the GPU operator's Helm value daemonsets.tolerations
- title: NVIDIA's driver
  rule: gpu
  images: [nvidia/driver]
  names: [nvidia-driver, nvidia-driver-daemonset]
  sharedLabel: {app.kubernetes.io/component: nvidia-driver}
  controller: the GPU operator
  tolerationsIn: the GPU operator's Helm value daemonsets.tolerations, or the NVIDIADriver's spec.tolerations
- title: NVIDIA's container toolkit
  rule: gpu
  images: [k8s/container-toolkit, nvidia/container-toolkit]
  names: [nvidia-container-toolkit-daemonset]
  tolerationsIn: *operator
- title: the GPU operator's validator
  rule: gpu
  images: [gpu-operator-validator, nvidia/gpu-operator]
  names: [nvidia-operator-validator]
  controller: the GPU operator
  tolerationsIn: *operator
- title: NVIDIA's feature discovery
  rule: gpu
  images: [gpu-feature-discovery, nvidia/k8s-device-plugin]
  names: [gpu-feature-discovery]
  tolerationsIn: *operator
- title: NVIDIA's MPS daemon
  rule: gpu
  images: [nvidia/k8s-device-plugin]
  names: [mps-control-daemon]
  tolerationsIn: *operator
- title: NVIDIA's MIG manager
  rule: gpu
  images: [k8s-mig-manager]
  names: [nvidia-mig-manager]
  tolerationsIn: *operator
- title: NVIDIA's GPU metrics
  rule: gpu
  images: [dcgm, dcgm-exporter, gpu-operator-validator, nvidia/gpu-operator]
  names: [nvidia-dcgm, dcgm-exporter, nvidia-node-status-exporter]
  holds: false
  tolerationsIn: *operator

- {title: Fluent Bit, rule: monitoring, images: [fluent-bit, aws-for-fluent-bit], names: [fluent-bit, fluentbit]}
- {title: Fluentd, rule: monitoring, images: [fluentd, fluentd-kubernetes-daemonset], names: [fluentd, fluentd-logging]}
- {title: Vector, rule: monitoring, images: [timberio/vector], names: [vector]}
- {title: Promtail, rule: monitoring, images: [promtail], names: [promtail]}
- {title: Grafana Alloy, rule: monitoring, images: [grafana/alloy], names: [alloy]}
- title: an Elastic shipper
  rule: monitoring
  images: [filebeat, metricbeat, elastic-agent]
  names: [filebeat, metricbeat, elastic-agent]
- title: the Datadog agent
  rule: monitoring
  images: [datadog/agent, datadoghq/agent]
  names: [datadog, datadog-agent]
- {title: the CloudWatch agent, rule: monitoring, images: [cloudwatch-agent], names: [cloudwatch-agent]}
- title: the OpenTelemetry Collector
  rule: monitoring
  images: [opentelemetry-collector, opentelemetry-collector-contrib, opentelemetry-collector-k8s]
  names: [opentelemetry-collector]
- {title: the Prometheus node exporter, rule: monitoring, images: [node-exporter], names: [node-exporter, prometheus-node-exporter]}
- {title: node-problem-detector, rule: monitoring, images: [node-problem-detector], names: [node-problem-detector]}
