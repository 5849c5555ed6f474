# A pool with well-known agents and no rules yet, for the tutorial to order.
apiVersion: apps/v1
kind: DaemonSet
metadata: {namespace: kube-system, name: calico-node}
spec:
  selector: {matchLabels: {app: calico-node}}
  template:
    metadata: {labels: {app: calico-node}}
    spec:
      nodeSelector: {pool: workers}
      hostNetwork: true
      tolerations: [{operator: Exists}]
      containers:
        - {name: agent, image: example.com/calico/node, readinessProbe: {httpGet: {port: 9099}}}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {namespace: kube-system, name: ebs-csi-node}
spec:
  selector: {matchLabels: {app: ebs-csi-node}}
  template:
    metadata: {labels: {app: ebs-csi-node}}
    spec:
      nodeSelector: {pool: workers}
      tolerations: [{operator: Exists}]
      containers:
        - {name: agent, image: example.com/aws-ebs-csi-driver}
        - {name: registrar, image: example.com/csi-node-driver-registrar}
      volumes: [{name: socket, hostPath: {path: /var/lib/kubelet/plugins/ebs.csi.aws.com/}}]
