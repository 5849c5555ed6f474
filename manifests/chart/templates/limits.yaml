{{- if not (or .Values.manageDaemonSets .Values.certManager.enabled) }}
{{- $name := print (include "readiness.name" .) "-limits" }}
# RBAC cannot limit a patch to caBundle, and whoever can widen a webhook can change any pod.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [admissionregistration.k8s.io]
        apiVersions: ["*"]
        resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
        resourceNames: [{{ include "readiness.name" . }}]
        operations: [UPDATE]
  matchConditions:
    - name: us
      expression: request.userInfo.username == '{{ include "readiness.user" . }}'
  validations:
    - message: The server may change only the caBundle of its webhooks.
      expression: >-
        size(object.webhooks) == size(oldObject.webhooks)
        && object.webhooks.all(now, oldObject.webhooks.exists(was, size(dyn(now)) == size(dyn(was))
        && now.clientConfig.?service == was.clientConfig.?service
        && dyn(now).all(field, field == 'clientConfig' || dyn(now)[field] == dyn(was)[field])))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
spec:
  policyName: {{ $name }}
  validationActions: [Deny]
{{- end }}
