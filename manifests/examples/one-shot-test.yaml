# A test that runs once on each new node, after every other gate, with no controller.
apiVersion: readiness.node.x-k8s.io/v1alpha1
kind: NodeReadinessRule
metadata: {name: smoke-test}
spec:
  nodeSelector: {matchLabels: {pool: gpu}}
  taint: {key: readiness.k8s.io/smoke-test, effect: NoSchedule}
  # Not continuous: the pod is removed once it has passed, and the rule would be unmet again.
  enforcementMode: bootstrap-only
  dependsOn: ["*"]
  daemonSets: [{namespace: kube-system, name: smoke-test}]
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {namespace: kube-system, name: smoke-test}
spec:
  selector: {matchLabels: {app: smoke-test}}
  template:
    metadata: {labels: {app: smoke-test}}
    spec:
      # The rule's go signal. A node has it only while it is this test's turn.
      nodeSelector: {active.readiness.k8s.io/smoke-test: "true"}
      # The pod turns Ready only after the test has passed. A failing test is retried.
      initContainers:
        - name: test
          image: busybox:1.37
          command: [nslookup, kubernetes.default.svc.cluster.local]
      containers:
        - {name: passed, image: "busybox:1.37", command: [sleep, infinity]}
      terminationGracePeriodSeconds: 1
