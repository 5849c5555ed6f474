image:
  # No image is published. Build the Dockerfile, push it, and name it here or to `make dist`.
  repository: localhost/node-readiness-webhook
  # Defaults to the chart's appVersion.
  tag: ""
  # Such as sha256:4f53... It pins the image, whatever the tag is.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# All serve the webhooks, and one reconciles.
replicas: 2
resources:
  requests: {cpu: 100m, memory: 128Mi}
  limits: {memory: 512Mi}
nodeSelector:
  kubernetes.io/os: linux
# These come before our own, which always end in a wildcard.
tolerations: []
# Replaces the preference for a node that has no other replica and is not Karpenter's.
affinity: {}
podAnnotations: {}
podLabels: {}
priorityClassName: system-cluster-critical

# Add tolerations to listed DaemonSets, and scheduling gates to their pods. With false, we have no
# right to change either, and you give each agent its rule's status.tolerations.
manageDaemonSets: true

backstop:
  # Have the API server keep a new node closed while no replica answers.
  enabled: true

prefetch:
  # Pull a new node's images while it waits at its gates. We may then make pods in our namespace.
  enabled: false
  # Secrets in our namespace, for images that the node's own credentials do not cover.
  imagePullSecrets: []

replacement:
  # Grant the rights that onFailure: Replace needs, to set a node's conditions and to delete a Node.
  enabled: false

# For clusters where the CNI's rule has dependencies, or the API server cannot reach pods.
hostNetwork: false
# With hostNetwork, these must be free on the node.
ports:
  webhook: 8443
  health: 8080

# Helm makes the namespace with --create-namespace. This is for plain manifests.
createNamespace: false

tolerationPolicy:
  # Fail refuses workloads with a wildcard or gate toleration while the webhook is down.
  failurePolicy: Ignore

certManager:
  # Have cert-manager issue the certificate and fill in caBundle.
  enabled: false
  # The issuer must put its CA in the Secret's ca.crt. Left empty, the chart makes a CA.
  issuerRef: {}

monitoring:
  # Extra labels on the three objects below, for the operator's selectors.
  labels: {}
  serviceMonitor: false
  alerts: false
  # A ConfigMap with the label that Grafana's sidecar looks for.
  dashboard: false
