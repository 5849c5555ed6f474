---
apiVersion: v1
kind: Namespace
metadata:
  name: agents
---
apiVersion: v1
kind: Namespace
metadata:
  name: node-tests
---
apiVersion: v1
kind: PodTemplate
metadata:
  namespace: node-tests
  name: validation
template:
  metadata:
    labels:
      app: validation
  spec:
    containers:
    - name: test
      image: example.com/validation
      resources:
        limits:
          example.com/gpu: "1"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  namespace: node-tests
  name: node-readiness-webhook-tests
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: node-readiness-webhook-tests
subjects:
- kind: ServiceAccount
  namespace: readiness-system
  name: node-readiness-webhook
---
apiVersion: readiness.node.x-k8s.io/v1alpha1
kind: NodeReadinessRule
metadata:
  name: cni
spec:
  nodeSelector:
    matchLabels:
      pool: gpu
  taint:
    key: readiness.k8s.io/cni
    effect: NoSchedule
  enforcementMode: bootstrap-only
  daemonSets:
  - namespace: agents
    name: cni
---
apiVersion: readiness.node.x-k8s.io/v1alpha1
kind: NodeReadinessRule
metadata:
  name: storage
spec:
  nodeSelector:
    matchLabels:
      pool: gpu
  taint:
    key: readiness.k8s.io/storage
    effect: NoSchedule
  enforcementMode: bootstrap-only
  dependsOn:
  - cni
  daemonSets:
  - namespace: agents
    name: storage
  csiDrivers:
  - disks.example.com
---
apiVersion: readiness.node.x-k8s.io/v1alpha1
kind: NodeReadinessRule
metadata:
  name: gpu-driver
spec:
  nodeSelector:
    matchLabels:
      pool: gpu
  taint:
    key: readiness.k8s.io/gpu-driver
    effect: NoSchedule
  enforcementMode: continuous
  dependsOn:
  - cni
  daemonSets:
  - namespace: agents
    name: gpu-driver
  allocatable:
    example.com/gpu: All
  gracePeriodSeconds: 0
  maxDisrupted: 25%
---
apiVersion: readiness.node.x-k8s.io/v1alpha1
kind: NodeReadinessRule
metadata:
  name: validation
spec:
  nodeSelector:
    matchLabels:
      pool: gpu
  taint:
    key: readiness.k8s.io/validation
    effect: NoSchedule
  enforcementMode: bootstrap-only
  dependsOn:
  - "*"
  test:
    namespace: node-tests
    podTemplate: validation
  deadlineSeconds: 3600
  recheckAfter:
  - Recovery
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  namespace: agents
  name: cni
spec:
  selector:
    matchLabels:
      app: cni
  template:
    metadata:
      labels:
        app: cni
    spec:
      nodeSelector:
        pool: gpu
      containers:
      - name: agent
        image: example.com/cni
        readinessProbe:
          httpGet:
            port: 8080
      tolerations:
      - key: readiness.k8s.io/cni
        operator: Exists
        effect: NoSchedule
      - key: readiness.k8s.io/gpu-driver
        operator: Exists
        effect: NoSchedule
      - key: readiness.k8s.io/storage
        operator: Exists
        effect: NoSchedule
      - key: readiness.k8s.io/validation
        operator: Exists
        effect: NoSchedule
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  namespace: agents
  name: storage
spec:
  selector:
    matchLabels:
      app: storage
  template:
    metadata:
      labels:
        app: storage
    spec:
      nodeSelector:
        pool: gpu
      tolerations:
      - operator: Exists
      containers:
      - name: agent
        image: example.com/storage
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  namespace: agents
  name: gpu-driver
spec:
  selector:
    matchLabels:
      app: gpu-driver
  template:
    metadata:
      labels:
        app: gpu-driver
    spec:
      nodeSelector:
        pool: gpu
      containers:
      - name: agent
        image: example.com/gpu-driver
      tolerations:
      - key: readiness.k8s.io/gpu-driver
        operator: Exists
        effect: NoSchedule
      - key: readiness.k8s.io/storage
        operator: Exists
        effect: NoSchedule
      - key: readiness.k8s.io/validation
        operator: Exists
        effect: NoSchedule
