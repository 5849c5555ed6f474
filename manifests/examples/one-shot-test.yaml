# A test that runs once on each new node, after every other gate. Exit code 0 passes.
# Whoever can write to this namespace decides the verdicts, so keep it for tests alone.
apiVersion: v1
kind: Namespace
metadata: {name: smoke-test}
---
# The webhook may make Jobs only where this role is bound.
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {namespace: smoke-test, name: node-readiness-webhook-tests}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: node-readiness-webhook-tests}
subjects: [{kind: ServiceAccount, namespace: readiness-system, name: node-readiness-webhook}]
---
apiVersion: v1
kind: PodTemplate
metadata: {namespace: smoke-test, name: dns}
template:
  metadata: {labels: {app: smoke-test}}
  spec:
    containers:
      - name: test
        image: busybox:1.37
        command: [nslookup, kubernetes.default.svc.cluster.local]
---
apiVersion: readiness.node.x-k8s.io/v1alpha1
kind: NodeReadinessRule
metadata: {name: smoke-test}
spec:
  nodeSelector: {matchLabels: {pool: gpu}}
  taint: {key: readiness.k8s.io/smoke-test, effect: NoSchedule}
  enforcementMode: bootstrap-only
  dependsOn: ["*"]
  # The node is Failed, and stays held, if both attempts fail.
  test: {namespace: smoke-test, podTemplate: dns, attempts: 2}
