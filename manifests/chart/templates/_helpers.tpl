{{/* A cluster has one installation, and the server finds its objects by this name. */}}
{{- define "readiness.name" -}}node-readiness-webhook{{- end }}

{{- define "readiness.labels" -}}
app.kubernetes.io/name: {{ include "readiness.name" . }}
{{- end }}

{{- define "readiness.clusterMetadata" -}}
name: {{ include "readiness.name" . }}
labels:
  {{- include "readiness.labels" . | nindent 2 }}
{{- end }}

{{- define "readiness.metadata" -}}
namespace: {{ .Release.Namespace }}
{{ include "readiness.clusterMetadata" . }}
{{- end }}

{{- define "readiness.monitoringMetadata" -}}
{{ include "readiness.metadata" . }}
{{- with .Values.monitoring.labels }}
{{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{- define "readiness.webhookMetadata" -}}
{{ include "readiness.clusterMetadata" . }}
  admissions.enforcer/disabled: "true"
annotations:
  # Without this, AKS keeps the webhooks away from kube-system, where most agents run.
  admissions.enforcer/disabled: "true"
{{- if .Values.certManager.enabled }}
  cert-manager.io/inject-ca-from: {{ .Release.Namespace }}/{{ include "readiness.name" . }}
{{- end }}
{{- end }}

{{/* Takes the root and a path. caBundle is left out, so that no apply wipes it or reports drift. */}}
{{- define "readiness.webhook" -}}
admissionReviewVersions: [v1]
timeoutSeconds: 3
clientConfig:
  service:
    namespace: {{ (first .).Release.Namespace }}
    name: {{ include "readiness.name" (first .) }}
    port: 8443
    path: {{ last . }}
{{- end }}

{{- define "readiness.user" -}}
system:serviceaccount:{{ .Release.Namespace }}:{{ include "readiness.name" . }}
{{- end }}

{{- define "readiness.notUs" -}}
name: not-us
expression: request.userInfo.username != '{{ include "readiness.user" . }}'
{{- end }}

{{/* The rights that manageDaemonSets brings. */}}
{{- define "readiness.daemonSetRights" -}}
- apiGroups: [""]
  resources: [pods]
  verbs: [patch]
- apiGroups: [apps]
  resources: [daemonsets]
  verbs: [get, patch]
- apiGroups: [apps]
  resources: [controllerrevisions]
  verbs: [list, delete]
{{- end }}

{{/* What the server's pods and the cleanup job's have in common. */}}
{{- define "readiness.pod" -}}
{{- if .Values.hostNetwork -}}
hostNetwork: true
{{ end -}}
{{- with .Values.imagePullSecrets -}}
imagePullSecrets: {{ toJson . }}
{{ end -}}
nodeSelector: {{ toJson .Values.nodeSelector }}
{{- with .Values.priorityClassName }}
priorityClassName: {{ quote . }}
{{- end }}
# Gate keys are the user's to choose, so only a wildcard covers them all. The first match
# counts, which lets the two timed entries move a pod off a dead node.
tolerations:
  {{- range .Values.tolerations }}
  - {{ toJson . }}
  {{- end }}
  - {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 60}
  - {key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 300}
  - {operator: Exists}
# The image names its user. OpenShift assigns another, and refuses a pod that insists.
securityContext:
  runAsNonRoot: true
  seccompProfile: {type: RuntimeDefault}
{{- end }}

{{- define "readiness.container" -}}
{{- /* A tag of digits arrives as a number, which a template would print as 2.0270104e+07. */ -}}
{{- $tag := .Values.image.tag -}}
{{- $tag = kindIs "string" $tag | ternary $tag (toJson $tag) -}}
image: "{{ .Values.image.repository }}:{{ $tag | default .Chart.AppVersion }}{{ with .Values.image.digest }}@{{ . }}{{ end }}"
imagePullPolicy: {{ .Values.image.pullPolicy }}
resources: {{ toJson .Values.resources }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}
