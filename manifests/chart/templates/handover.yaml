{{- $name := print (include "readiness.name" .) "-handover" -}}
{{- $hook := dict "root" . "name" $name "events" "post-upgrade,post-rollback"
      "account" $name "flag" "--daemonsets-only" -}}
{{- $live := lookup "admissionregistration.k8s.io/v1" "MutatingWebhookConfiguration" "" (include "readiness.name" .) -}}
{{- if and (not .Values.manageDaemonSets) (toJson $live.webhooks | contains "\"/daemonsets\"") }}
# Only in the upgrade that turns manageDaemonSets off. Once no webhook can gate a pod or begin a
# pause, this finishes what the server no longer may.
apiVersion: v1
kind: ServiceAccount
metadata:
  namespace: {{ .Release.Namespace }}
  {{- include "readiness.hookMetadata" $hook | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "readiness.hookMetadata" $hook | nindent 2 }}
rules:
  - apiGroups: ["", apps]
    resources: [nodes, pods, daemonsets]
    verbs: [list]
  {{- include "readiness.daemonSetRights" . | nindent 2 }}
---
{{ include "readiness.hook" $hook }}
{{- end }}
