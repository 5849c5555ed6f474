apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  {{- include "readiness.webhookMetadata" . | nindent 2 }}
webhooks:
  {{- range $path, $resource := dict "rules" "nodereadinessrules" "policies" "nodereadinesspolicies" }}
  - name: {{ $path }}.readiness.node.x-k8s.io
    {{- include "readiness.webhook" (list $ (print "/" $path)) | nindent 4 }}
    failurePolicy: Fail
    sideEffects: NoneOnDryRun
    rules:
      - apiGroups: [readiness.node.x-k8s.io]
        apiVersions: [v1alpha1]
        resources: [{{ $resource }}]
        operations: [CREATE, UPDATE]
    matchConditions:
      # So that a finalizer can be removed while we are down.
      - name: spec-changes
        expression: request.operation == 'CREATE' || object.spec != oldObject.spec
  {{- end }}
  - name: rule-deletions.readiness.node.x-k8s.io
    {{- include "readiness.webhook" (list . "/rule-deletions") | nindent 4 }}
    failurePolicy: Ignore
    sideEffects: None
    rules:
      - apiGroups: [readiness.node.x-k8s.io]
        apiVersions: [v1alpha1]
        resources: [nodereadinessrules]
        operations: [DELETE]
  {{- $pods := list (dict "group" "" "resources" "pods") }}
  {{- $workloads := list
        (dict "group" "" "resources" "replicationcontrollers")
        (dict "group" "apps" "resources" "daemonsets, deployments, replicasets, statefulsets")
        (dict "group" "batch" "resources" "jobs") }}
  {{- $cronjobs := list (dict "group" "batch" "resources" "cronjobs") }}
  {{- $hooks := list
        (dict "name" "pod" "rules" $pods "at" "spec.?tolerations")
        (dict "name" "template" "rules" $workloads "at" "spec.?template.?spec.?tolerations")
        (dict "name" "cronjob" "rules" $cronjobs "at" "spec.?jobTemplate.?spec.?template.?spec.?tolerations") }}
  {{- if not .Values.manageDaemonSets }}
  {{- $hooks = append $hooks (dict "name" "daemonset-pod" "rules" $pods "at" "spec.?tolerations") }}
  {{- end }}
  {{- range $hooks }}
  - name: {{ .name }}-tolerations.readiness.node.x-k8s.io
    {{- include "readiness.webhook" (list $ "/workloads") | nindent 4 }}
    {{- /* Our own pods may need an agent, so an agent's pod must not need us. */}}
    failurePolicy: {{ eq .name "daemonset-pod" | ternary "Ignore" $.Values.tolerationPolicy.failurePolicy }}
    sideEffects: None
    rules:
      {{- range .rules }}
      - apiGroups: [{{ quote .group }}]
        apiVersions: [v1]
        resources: [{{ .resources }}]
        operations: [CREATE, UPDATE]
      {{- end }}
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: [kube-system, {{ $.Release.Namespace }}]
    matchConditions:
      - {{ include "readiness.notUs" $ | nindent 8 | trim }}
      {{- if eq .name "pod" }}
      # Its pods have another review, which applies the policy to them and fails open.
      - name: not-the-daemonset-controller
        expression: request.userInfo.username != 'system:serviceaccount:kube-system:daemon-set-controller'
      {{- else if eq .name "daemonset-pod" }}
      - name: the-daemonset-controller
        expression: request.userInfo.username == 'system:serviceaccount:kube-system:daemon-set-controller'
      {{- end }}
      - name: adds-a-wildcard-or-gate-toleration
        expression: >-
          object.{{ .at }}.orValue([]).exists(t,
          t.?key.orValue('').matches('^(readiness[.]k8s[.]io/|(startup|status)-taint[.]cluster-autoscaler[.]kubernetes[.]io/|$)')
          && (request.operation == 'CREATE' || !(t in oldObject.{{ .at }}.orValue([]))))
  {{- end }}
