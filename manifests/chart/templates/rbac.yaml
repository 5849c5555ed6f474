{{- $name := include "readiness.name" . -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "readiness.metadata" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "readiness.clusterMetadata" . | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list, watch, patch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
  - apiGroups: [storage.k8s.io]
    resources: [csinodes]
    verbs: [list, watch]
  - apiGroups: [resource.k8s.io]
    resources: [resourceslices]
    verbs: [list, watch]
  - apiGroups: [apps]
    resources: [daemonsets]
    verbs: [list, watch]
  - apiGroups: [readiness.node.x-k8s.io]
    resources: [nodereadinessrules]
    verbs: [get, list, watch, patch]
  - apiGroups: [readiness.node.x-k8s.io]
    resources: [nodereadinessrules/status]
    verbs: [patch]
  - apiGroups: [readiness.node.x-k8s.io]
    resources: [nodereadinesspolicies]
    verbs: [list, watch]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingadmissionpolicies]
    resourceNames: [{{ $name }}]
    verbs: [list, watch{{ if .Values.backstop.enabled }}, patch{{ end }}]
  {{- if .Values.manageDaemonSets }}
  {{- include "readiness.daemonSetRights" . | nindent 2 }}
  {{- end }}
  {{- if .Values.replacement.enabled }}
  - apiGroups: [""]
    resources: [nodes]
    verbs: [delete]
  - apiGroups: [""]
    resources: [nodes/status]
    verbs: [patch]
  {{- end }}
  {{- if not .Values.certManager.enabled }}
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [{{ $name }}]
    verbs: [list, watch, patch]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  {{- include "readiness.clusterMetadata" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, namespace: {{ .Release.Namespace }}, name: {{ $name }}}
---
# Nothing binds this. Bind it in each namespace where a rule's test is to run.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-tests
rules:
  - apiGroups: [""]
    resources: [podtemplates, pods]
    verbs: [list, watch]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [list, watch, create, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "readiness.metadata" . | nindent 2 }}
# RBAC cannot tie create to a name, so that verb has entries of its own.
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ $name }}]
    verbs: [get, list, watch, update, patch]
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [create]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [{{ $name }}]
    verbs: [get, update]
  {{- if .Values.prefetch.enabled }}
  - apiGroups: [""]
    resources: [pods]
    verbs: [create, delete]
  {{- end }}
  {{- if not .Values.certManager.enabled }}
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [{{ $name }}]
    verbs: [list, watch, update]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "readiness.metadata" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, namespace: {{ .Release.Namespace }}, name: {{ $name }}}
