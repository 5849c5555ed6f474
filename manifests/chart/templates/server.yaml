apiVersion: v1
kind: Service
metadata:
  {{- include "readiness.metadata" . | nindent 2 }}
spec:
  selector:
    {{- include "readiness.labels" . | nindent 4 }}
  ports:
    - {name: webhook, port: 8443, targetPort: webhook}
    - {name: health, port: 8080, targetPort: health}
---
# Outside kube-system, GKE admits a critical pod only under a quota for its class.
apiVersion: v1
kind: ResourceQuota
metadata:
  {{- include "readiness.metadata" . | nindent 2 }}
spec:
  hard: {pods: "1G"}
  scopeSelector:
    matchExpressions:
      - {scopeName: PriorityClass, operator: In, values: [system-cluster-critical]}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "readiness.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "readiness.labels" . | nindent 6 }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "readiness.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    {{- if .Values.hostNetwork }}
    # A new pod may need the host ports of an old one.
    rollingUpdate: {maxSurge: 1, maxUnavailable: 1}
    {{- else }}
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
    {{- end }}
  selector:
    matchLabels:
      {{- include "readiness.labels" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "readiness.labels" . | nindent 8 }}
    spec:
      serviceAccountName: {{ include "readiness.name" . }}
      {{- include "readiness.pod" . | nindent 6 }}
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    {{- include "readiness.labels" . | nindent 20 }}
      containers:
        - name: server
          {{- include "readiness.container" . | nindent 10 }}
          args:
            - serve
            - --host=$(POD_IP)
            - --namespace={{ .Release.Namespace }}
            - --port={{ .Values.ports.webhook }}
            - --health-port={{ .Values.ports.health }}
            {{- if .Values.certManager.enabled }}
            - --cert-dir=/certs
            {{- end }}
          env:
            # The pod's own address, so that IPv6 clusters work too.
            - name: POD_IP
              valueFrom:
                fieldRef: {fieldPath: status.podIP}
          ports:
            - {name: webhook, containerPort: {{ .Values.ports.webhook }}}
            - {name: health, containerPort: {{ .Values.ports.health }}}
          readinessProbe:
            httpGet: {path: /readyz, port: health}
            periodSeconds: 2
            timeoutSeconds: 2
          livenessProbe:
            httpGet: {path: /healthz, port: health}
            timeoutSeconds: 5
            failureThreshold: 6
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            {{- if .Values.certManager.enabled }}
            - {name: certs, mountPath: /certs, readOnly: true}
            {{- end }}
      volumes:
        # OpenSSL loads a key only from a file. In memory, it never reaches a disk.
        - name: tmp
          emptyDir: {medium: Memory, sizeLimit: 8Mi}
        {{- if .Values.certManager.enabled }}
        - name: certs
          secret: {secretName: {{ include "readiness.name" . }}-cert-manager}
        {{- end }}
