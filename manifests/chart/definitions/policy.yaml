apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: nodereadinesspolicies.readiness.node.x-k8s.io
  annotations:
    helm.sh/resource-policy: keep
spec:
  group: readiness.node.x-k8s.io
  scope: Cluster
  names:
    kind: NodeReadinessPolicy
    listKind: NodeReadinessPolicyList
    plural: nodereadinesspolicies
    singular: nodereadinesspolicy
  versions:
    - name: v1alpha1
      served: true
      storage: true
      additionalPrinterColumns:
        - {name: Tolerations, type: string, jsonPath: .spec.tolerations.mode}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: Cluster-wide settings for node readiness. There is one, named default.
          type: object
          required: [spec]
          x-kubernetes-validations:
            - rule: self.metadata.name == 'default'
              message: only the policy named "default" is read. Rename it.
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              description: Each part is optional.
              type: object
              properties:
                tolerations:
                  description: What happens to pods and workloads that tolerate a gate, and so skip the queue.
                  type: object
                  properties:
                    mode:
                      description: Warn if unset. In YAML, put "Off" in quotes.
                      type: string
                      enum: ["Off", Warn, Enforce]
                    exemptNamespaces:
                      description: Besides kube-system and the webhook's own.
                      type: array
                      maxItems: 1000
                      x-kubernetes-list-type: set
                      items: {type: string, minLength: 1, maxLength: 63}
                selectorKeys:
                  description: If set, the priorities that rules may have, and the labels that they may select on at each.
                  type: array
                  maxItems: 64
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [priority]
                  items:
                    type: object
                    required: [priority, keys]
                    properties:
                      priority: {type: integer, format: int32, description: A priority that rules may have.}
                      keys:
                        description: The label keys that their selectors may use.
                        type: array
                        minItems: 1
                        maxItems: 64
                        x-kubernetes-list-type: set
                        items: {type: string, maxLength: 317}
                nodeAliases:
                  description: Names to hand out as the label readiness.k8s.io/alias. The first entry that selects a node names it.
                  type: array
                  maxItems: 64
                  x-kubernetes-list-type: atomic
                  items:
                    type: object
                    required: [nodeSelector, names]
                    properties:
                      nodeSelector:
                        description: The nodes to name. An empty one selects them all.
                        type: object
                        x-kubernetes-map-type: atomic
                        properties:
                          matchLabels:
                            description: Labels that a node must have, with these values.
                            type: object
                            additionalProperties: {type: string}
                          matchExpressions:
                            description: Further tests on a node's labels. All must hold.
                            type: array
                            x-kubernetes-list-type: atomic
                            items:
                              type: object
                              required: [key, operator]
                              properties:
                                key: {type: string, description: The label to test.}
                                operator: {type: string, description: "In, NotIn, Exists or DoesNotExist."}
                                values:
                                  description: For In and NotIn only.
                                  type: array
                                  x-kubernetes-list-type: atomic
                                  items: {type: string}
                      names:
                        description: Each must be a valid label value.
                        type: array
                        minItems: 1
                        maxItems: 5000
                        x-kubernetes-list-type: atomic
                        items: {type: string, maxLength: 63}
                      order:
                        description: Which free name comes next, by character code. Ascending if unset.
                        type: string
                        enum: [Ascending, Descending, Random]
                      hashSuffix:
                        description: When the names run out, use them again as NAME-HASH.
                        type: boolean
