{{- $name := include "readiness.name" . -}}
{{- $hook := dict "root" . "name" (print $name "-cleanup") "events" "pre-delete"
      "account" $name "flag" (print "--namespace=" .Release.Namespace) -}}
{{- /*
To kubectl a hook is an ordinary Job, which would run at once and remove us. A lookup finds nothing
under `helm template`, so only a real install or upgrade renders this.
*/}}
{{- if lookup "v1" "Namespace" "" "kube-system" }}
# The Job has the server's account, which can delete the Jobs of tests just where they were allowed.
# These further rights exist only while `helm uninstall` runs.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "readiness.hookMetadata" $hook | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [nodes/status]
    verbs: [patch]
  - apiGroups: [admissionregistration.k8s.io]
    resources:
      - mutatingwebhookconfigurations
      - validatingwebhookconfigurations
      - validatingadmissionpolicies
      - validatingadmissionpolicybindings
    resourceNames: [{{ $name }}]
    verbs: [get, delete]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [list{{ if .Values.manageDaemonSets }}, delete{{ end }}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  namespace: {{ .Release.Namespace }}
  {{- include "readiness.hookMetadata" $hook | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [delete]
  - apiGroups: [apps]
    resources: [deployments, deployments/scale]
    resourceNames: [{{ $name }}]
    verbs: [get, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  namespace: {{ .Release.Namespace }}
  {{- include "readiness.hookMetadata" $hook | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $hook.name }}}
subjects:
  - {kind: ServiceAccount, namespace: {{ .Release.Namespace }}, name: {{ $name }}}
---
{{ include "readiness.hook" $hook }}
{{- end }}
