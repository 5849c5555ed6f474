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
      - {scopeName: PriorityClass, operator: In, values: [system-cluster-critical, system-node-critical]}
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
        {{- merge (include "readiness.labels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations: {{ toJson . }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "readiness.name" . }}
      {{- include "readiness.pod" . | nindent 6 }}
      # Only pods of one rollout count, or those on their way out would herd the new ones together.
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              {{- include "readiness.labels" . | nindent 14 }}
      {{- if .Values.affinity }}
      affinity: {{ toJson .Values.affinity }}
      {{- else }}
      affinity:
        # Karpenter ignores the disruption budget of pods that tolerate every taint, and so can
        # remove the nodes of all replicas at once.
        nodeAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              preference:
                matchExpressions: [{key: karpenter.sh/nodepool, operator: DoesNotExist}]
        # This also counts a pod that is stuck terminating, and so steers clear of its dead node.
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                matchLabelKeys: [pod-template-hash]
                labelSelector:
                  matchLabels:
                    {{- include "readiness.labels" . | nindent 20 }}
      {{- end }}
      containers:
        - name: server
          {{- include "readiness.container" . | nindent 10 }}
          args:
            - serve
            - --host=$(POD_IPS)
            - --pod-name=$(POD_NAME)
            - --namespace={{ .Release.Namespace }}
            - --port={{ .Values.ports.webhook }}
            - --health-port={{ .Values.ports.health }}
            {{- if not .Values.manageDaemonSets }}
            - --no-manage-daemonsets
            {{- end }}
            {{- if .Values.prefetch.enabled }}
            - --prefetch
            {{- range .Values.prefetch.imagePullSecrets }}
            - {{ printf "--prefetch-secret=%s" .name | quote }}
            {{- end }}
            {{- end }}
            {{- if .Values.certManager.enabled }}
            - --cert-dir=/certs
            {{- end }}
          env:
            # In a dual-stack cluster, the probes and the Service can each use another family.
            - name: POD_IPS
              valueFrom:
                fieldRef: {fieldPath: status.podIPs}
            - name: POD_NAME
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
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
