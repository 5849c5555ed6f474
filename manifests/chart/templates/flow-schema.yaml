# Kubernetes does this only for accounts in kube-system. Without it, an overloaded API server
# queues the leader's renewals behind its own writes to nodes.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  {{- include "readiness.clusterMetadata" . | nindent 2 }}
spec:
  priorityLevelConfiguration: {name: leader-election}
  matchingPrecedence: 200
  distinguisherMethod: {type: ByUser}
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount: {namespace: {{ .Release.Namespace }}, name: {{ include "readiness.name" . }}}
      resourceRules:
        - apiGroups: [coordination.k8s.io]
          resources: [leases]
          namespaces: [{{ .Release.Namespace }}]
          verbs: [get, create, update, patch]
