{{- if .Values.backstop.enabled }}
# Keeps a new node closed until the server has seen it. The server fills in matchConditions,
# variables and validations from the rules. They are left out here, so that no apply wipes them.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- include "readiness.clusterMetadata" . | nindent 2 }}
spec:
  # A fault in the policy must not block writes to nodes.
  failurePolicy: Ignore
  paramKind: {apiVersion: v1, kind: ServiceAccount}
  matchConstraints:
    matchPolicy: Equivalent
    namespaceSelector: {}
    objectSelector:
      matchExpressions:
        - {key: readiness.k8s.io/exempt, operator: NotIn, values: ["true"]}
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [nodes], operations: [UPDATE], scope: Cluster}
  # A policy needs a validation or one of these. This one writes nothing.
  auditAnnotations:
    - {key: unused, valueExpression: "null"}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  {{- include "readiness.clusterMetadata" . | nindent 2 }}
spec:
  policyName: {{ include "readiness.name" . }}
  validationActions: [Deny]
  # The policy reads nothing from the account. It is named so that deleting our namespace turns the
  # policy off. Other kinds would not do: the API server stops watching them with the last policy
  # that uses them, and can fail to start again.
  paramRef:
    namespace: {{ .Release.Namespace }}
    name: {{ include "readiness.name" . }}
    parameterNotFoundAction: Allow
{{- end }}
