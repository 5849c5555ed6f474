{{- if .Values.monitoring.serviceMonitor }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "readiness.monitoringMetadata" . | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "readiness.labels" . | nindent 6 }}
  endpoints:
    - port: health
{{- end }}
{{- if .Values.monitoring.alerts }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "readiness.monitoringMetadata" . | nindent 2 }}
spec:
  {{- .Files.Get "monitoring/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if .Values.monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  namespace: {{ .Release.Namespace }}
  name: {{ include "readiness.name" . }}-dashboard
  labels: {{ merge (dict "grafana_dashboard" "1") .Values.monitoring.labels | toJson }}
data:
  node-readiness.json: {{ .Files.Get "monitoring/dashboard.yaml" | fromYaml | toJson | quote }}
{{- end }}
