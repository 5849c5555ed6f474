apiVersion: v1
kind: Namespace
metadata: {name: agents}
---
# Stand-ins for real agents. The webhook adds the tolerations that each one needs.
apiVersion: apps/v1
kind: DaemonSet
metadata: {namespace: agents, name: cni}
spec:
  selector: {matchLabels: {app: cni}}
  template:
    metadata: {labels: {app: cni}}
    spec:
      nodeSelector: {pool: gpu}
      containers:
        - {name: agent, image: example.com/cni, readinessProbe: {httpGet: {port: 8080}}}
---
# Like most real agents, this one tolerates everything. A scheduling gate holds it back.
apiVersion: apps/v1
kind: DaemonSet
metadata: {namespace: agents, name: storage}
spec:
  selector: {matchLabels: {app: storage}}
  template:
    metadata: {labels: {app: storage}}
    spec:
      nodeSelector: {pool: gpu}
      tolerations: [{operator: Exists}]
      containers: [{name: agent, image: example.com/storage}]
---
# It has no tolerations of its own.
apiVersion: apps/v1
kind: DaemonSet
metadata: {namespace: agents, name: gpu-driver}
spec:
  selector: {matchLabels: {app: gpu-driver}}
  template:
    metadata: {labels: {app: gpu-driver}}
    spec:
      nodeSelector: {pool: gpu}
      containers: [{name: agent, image: example.com/gpu-driver}]
