{{/* Takes a hook's root, name and events. Its rights must not outlast it, even if it fails. */}}
{{- define "readiness.hookMetadata" -}}
name: {{ .name }}
annotations:
  helm.sh/hook: {{ .events }}
  helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded,hook-failed
{{- end }}

{{/* A Job that runs `cleanup`, and the binding of its ClusterRole. Also takes account and flag. */}}
{{- define "readiness.hook" -}}
{{- $namespace := .root.Release.Namespace -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  {{- include "readiness.hookMetadata" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ .name }}}
subjects:
  - {kind: ServiceAccount, namespace: {{ $namespace }}, name: {{ .account }}}
---
apiVersion: batch/v1
kind: Job
metadata:
  namespace: {{ $namespace }}
  {{- /* A Job that failed stays, for its log. */}}
  {{- include "readiness.hookMetadata" . | trimSuffix ",hook-failed" | nindent 2 }}
spec:
  backoffLimit: 3
  template:
    spec:
      restartPolicy: Never
      serviceAccountName: {{ .account }}
      {{- include "readiness.pod" .root | nindent 6 }}
      containers:
        - name: cleanup
          {{- include "readiness.container" .root | nindent 10 }}
          args: [cleanup, --yes, {{ .flag }}]
{{- end }}
