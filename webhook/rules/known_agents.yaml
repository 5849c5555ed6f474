# The agents that their shape does not give away, or of which there is more to know.
# Agent in known_agents.py says what each field means.

- title: Cilium
  role: network
  names: [cilium]
  taint: node.cilium.io/agent-not-ready
  controller: cilium-operator
- {title: Cilium's Envoy proxy, role: network, names: [cilium-envoy]}
- title: Calico
  role: network
  names: [calico-node, canal]
  controller: Calico's Typha (if you run it)
- {title: kube-proxy, role: network, names: [kube-proxy]}
- {title: the node's DNS cache, role: network, names: [node-local-dns, k8s-dns-node-cache]}
- {title: the EKS Pod Identity agent, role: network, names: [eks-pod-identity-agent]}

- {title: Multus, role: network-plugins, names: [multus, multus-ds, multus-cni]}
- title: Istio CNI
  role: network-plugins
  names: [istio-cni-node, istio-cni]
  taint: cni.istio.io/not-ready
  controller: istiod
- {title: Istio's ztunnel, role: network-plugins, names: [ztunnel], controller: istiod}

- title: Node Feature Discovery
  role: node-features
  names: [nfd-worker, node-feature-discovery-worker]
  controller: Node Feature Discovery's master

- {title: the SPIRE agent, role: security, names: [spire-agent], controller: the SPIRE server}
- {title: Falco, role: security, names: [falco, falco-no-driver]}

- title: the GPU operator's validator
  role: validator
  names: [nvidia-operator-validator, nvidia-dra-validator]
  controller: the GPU operator
