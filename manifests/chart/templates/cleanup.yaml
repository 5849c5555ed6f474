{{- define "readiness.cleanupMetadata" -}}
name: {{ include "readiness.name" . }}-cleanup
annotations:
  helm.sh/hook: pre-delete
  helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
{{- end }}
{{- $name := include "readiness.name" . -}}
{{- /*
To kubectl a hook is an ordinary Job, which would run at once and remove us. A lookup finds nothing
under `helm template`, so only a real install or upgrade renders this.
*/}}
{{- if lookup "v1" "Namespace" "" "kube-system" }}
# The account and its rights exist only while `helm uninstall` runs.
apiVersion: v1
kind: ServiceAccount
metadata:
  namespace: {{ .Release.Namespace }}
  {{- include "readiness.cleanupMetadata" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "readiness.cleanupMetadata" . | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [nodes, pods]
    verbs: [get, list, patch]
  - apiGroups: [""]
    resources: [nodes/status]
    verbs: [patch]
  - apiGroups: [readiness.node.x-k8s.io]
    resources: [nodereadinessrules]
    verbs: [get, list, patch]
  - apiGroups: [admissionregistration.k8s.io]
    resources:
      - mutatingwebhookconfigurations
      - validatingwebhookconfigurations
      - validatingadmissionpolicies
      - validatingadmissionpolicybindings
    resourceNames: [{{ $name }}]
    verbs: [get, delete]
  - apiGroups: [apps]
    resources: [daemonsets]
    verbs: [get, list, patch]
  - apiGroups: [apps]
    resources: [controllerrevisions]
    verbs: [list, delete]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [list, delete]
  - apiGroups: [apps]
    resources: [deployments, deployments/scale]
    resourceNames: [{{ $name }}]
    verbs: [get, patch]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ $name }}]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  {{- include "readiness.cleanupMetadata" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}-cleanup}
subjects:
  - {kind: ServiceAccount, namespace: {{ .Release.Namespace }}, name: {{ $name }}-cleanup}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  namespace: {{ .Release.Namespace }}
  {{- include "readiness.cleanupMetadata" . | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  namespace: {{ .Release.Namespace }}
  {{- include "readiness.cleanupMetadata" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}-cleanup}
subjects:
  - {kind: ServiceAccount, namespace: {{ .Release.Namespace }}, name: {{ $name }}-cleanup}
---
apiVersion: batch/v1
kind: Job
metadata:
  namespace: {{ .Release.Namespace }}
  {{- include "readiness.cleanupMetadata" . | nindent 2 }}
spec:
  backoffLimit: 3
  template:
    spec:
      restartPolicy: Never
      serviceAccountName: {{ $name }}-cleanup
      {{- include "readiness.pod" . | nindent 6 }}
      containers:
        - name: cleanup
          {{- include "readiness.container" . | nindent 10 }}
          args: [cleanup, --yes, --namespace={{ .Release.Namespace }}]
{{- end }}
