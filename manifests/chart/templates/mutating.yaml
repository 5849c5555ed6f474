apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  {{- include "readiness.webhookMetadata" . | nindent 2 }}
# All of these fail open: a node must be able to join while we are down. The backstop then keeps
# work off it until the reconciler has added its gates.
webhooks:
  - name: nodes.readiness.node.x-k8s.io
    {{- include "readiness.webhook" (list . "/nodes") | nindent 4 }}
    failurePolicy: Ignore
    sideEffects: None
    reinvocationPolicy: IfNeeded
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [nodes], operations: [CREATE]}
  - name: node-labels.readiness.node.x-k8s.io
    {{- include "readiness.webhook" (list . "/nodes") | nindent 4 }}
    failurePolicy: Ignore
    sideEffects: None
    reinvocationPolicy: IfNeeded
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [nodes], operations: [UPDATE]}
    matchConditions:
      # Either can bring an agent to the node. The taints that Kubernetes itself moves cannot.
      - name: a-controller-changes-labels-or-lifts-a-taint
        expression: >-
          request.userInfo.username != '{{ include "readiness.user" . }}'
          && !('system:nodes' in request.userInfo.groups)
          && (object.metadata.?labels.orValue({}) != oldObject.metadata.?labels.orValue({})
          || oldObject.spec.?taints.orValue([]).exists(t, !t.key.startsWith('node.kubernetes.io/')
          && !(t in object.spec.?taints.orValue([]))))
  {{- if .Values.manageDaemonSets }}
  - name: daemonsets.readiness.node.x-k8s.io
    {{- include "readiness.webhook" (list . "/daemonsets") | nindent 4 }}
    failurePolicy: Ignore
    sideEffects: None
    # Whether the owner changed the template is known only once other webhooks have had their turn.
    reinvocationPolicy: IfNeeded
    rules:
      - {apiGroups: [apps], apiVersions: [v1], resources: [daemonsets], operations: [CREATE, UPDATE]}
  - name: pods.readiness.node.x-k8s.io
    {{- include "readiness.webhook" (list . "/pods") | nindent 4 }}
    failurePolicy: Ignore
    sideEffects: None
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
    # The leader finds gated pods by this label. It also spares most other pods the condition.
    objectSelector:
      matchExpressions:
        - {key: controller-revision-hash, operator: Exists}
    matchConditions:
      - name: owned-by-a-daemonset
        expression: object.metadata.?ownerReferences.orValue([]).exists(o, o.kind == 'DaemonSet')
  {{- end }}
  - name: own-pods.readiness.node.x-k8s.io
    {{- include "readiness.webhook" (list . "/own-pods") | nindent 4 }}
    failurePolicy: Ignore
    sideEffects: None
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
    namespaceSelector:
      matchLabels: {kubernetes.io/metadata.name: {{ quote .Release.Namespace }}}
    matchConditions:
      - name: runs-as-the-server-or-its-cleanup
        expression: object.spec.?serviceAccountName.orValue('').startsWith('{{ include "readiness.name" . }}')
