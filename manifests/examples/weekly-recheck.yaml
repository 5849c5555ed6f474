# Tests each idle node of the gpu-node example again, once a week.
apiVersion: batch/v1
kind: CronJob
metadata: {namespace: readiness-system, name: weekly-recheck}
spec:
  # Every hour, so that a node is tested soon after it is both due and idle.
  schedule: "0 * * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      template:
        spec:
          serviceAccountName: weekly-recheck
          restartPolicy: Never
          securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
          containers:
            - name: recheck
              # Name the image that you installed the server from.
              image: example.com/node-readiness-webhook
              args: [recheck, validation, --all, --idle, --older-than=7d, --yes]
              securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
---
apiVersion: v1
kind: ServiceAccount
metadata: {namespace: readiness-system, name: weekly-recheck}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: weekly-recheck}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [get, list, patch]}
  - {apiGroups: [""], resources: [pods], verbs: [list]}
  - {apiGroups: [apps], resources: [daemonsets], verbs: [list]}
  - {apiGroups: [readiness.node.x-k8s.io], resources: [nodereadinessrules], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: weekly-recheck}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: weekly-recheck}
subjects: [{kind: ServiceAccount, namespace: readiness-system, name: weekly-recheck}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {namespace: node-tests, name: weekly-recheck}
rules:
  - {apiGroups: [""], resources: [podtemplates], verbs: [list]}
  - {apiGroups: [batch], resources: [jobs], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {namespace: node-tests, name: weekly-recheck}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: weekly-recheck}
subjects: [{kind: ServiceAccount, namespace: readiness-system, name: weekly-recheck}]
