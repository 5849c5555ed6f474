# Whoever can write to this namespace decides the verdicts, so keep it for tests alone.
apiVersion: v1
kind: Namespace
metadata: {name: node-tests}
---
# The webhook may make Jobs only where this role is bound.
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {namespace: node-tests, name: node-readiness-webhook-tests}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: node-readiness-webhook-tests}
subjects: [{kind: ServiceAccount, namespace: readiness-system, name: node-readiness-webhook}]
---
# A stand-in for a real burn-in. It runs once on each node, and exit code 0 passes.
apiVersion: v1
kind: PodTemplate
metadata: {namespace: node-tests, name: validation}
template:
  metadata: {labels: {app: validation}}
  spec:
    containers:
      - name: test
        image: example.com/validation
        resources: {limits: {example.com/gpu: "1"}}
