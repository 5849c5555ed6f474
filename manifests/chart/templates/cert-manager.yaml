{{- if .Values.certManager.enabled }}
{{- $name := include "readiness.name" . }}
{{- if not .Values.certManager.issuerRef }}
# A lasting CA of its own. A self-signed serving certificate would change caBundle at each
# renewal, before the kubelet brings the pods the new files.
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: {namespace: {{ .Release.Namespace }}, name: {{ $name }}-self-signed}
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {namespace: {{ .Release.Namespace }}, name: {{ $name }}-ca}
spec:
  isCA: true
  commonName: {{ $name }} CA
  duration: 87600h
  secretName: {{ $name }}-ca
  privateKey: {algorithm: ECDSA, rotationPolicy: Never}
  issuerRef: {name: {{ $name }}-self-signed}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "readiness.metadata" . | nindent 2 }}
spec:
  ca: {secretName: {{ $name }}-ca}
---
{{- end }}
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "readiness.metadata" . | nindent 2 }}
spec:
  dnsNames: [{{ $name }}.{{ .Release.Namespace }}.svc]
  secretName: {{ $name }}-cert-manager
  privateKey: {algorithm: ECDSA}
  issuerRef: {{ .Values.certManager.issuerRef | default (dict "name" $name) | toJson }}
{{- end }}
