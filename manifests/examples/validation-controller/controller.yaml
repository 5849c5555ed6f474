apiVersion: v1
kind: Namespace
metadata: {name: node-validation}
---
apiVersion: v1
kind: ServiceAccount
metadata: {namespace: node-validation, name: burn-in}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: burn-in}
rules:
  - {apiGroups: [readiness.node.x-k8s.io], resources: [nodereadinessrules], resourceNames: [burn-in], verbs: [get]}
  - {apiGroups: [""], resources: [nodes], verbs: [list, watch]}
  - {apiGroups: [""], resources: [nodes/status], verbs: [patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: burn-in}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: burn-in}
subjects: [{kind: ServiceAccount, namespace: node-validation, name: burn-in}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {namespace: node-validation, name: burn-in}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [create, get, delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {namespace: node-validation, name: burn-in}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: burn-in}
subjects: [{kind: ServiceAccount, namespace: node-validation, name: burn-in}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {namespace: node-validation, name: burn-in}
spec:
  selector: {matchLabels: {app: burn-in}}
  template:
    metadata: {labels: {app: burn-in}}
    spec:
      serviceAccountName: burn-in
      containers:
        - name: controller
          # Any image with Python and the kubernetes package will do, such as the webhook's.
          image: localhost/node-readiness-webhook:0.1.0
          command: [python, /code/controller.py]
          volumeMounts: [{name: code, mountPath: /code}]
      volumes: [{name: code, configMap: {name: burn-in-code}}]
