# Rendered from chart/ by `make manifests`. Edit the chart.
---
# Source: node-readiness-webhook/templates/namespace.yaml
apiVersion: v1
kind: Namespace
metadata:
  name: readiness-system

---
# Source: node-readiness-webhook/templates/server.yaml
# Outside kube-system, GKE admits a critical pod only under a quota for its class.
apiVersion: v1
kind: ResourceQuota
metadata:
  namespace: readiness-system
  name: node-readiness-webhook
  labels:
    app.kubernetes.io/name: node-readiness-webhook
spec:
  hard: {pods: "1G"}
  scopeSelector:
    matchExpressions:
      - {scopeName: PriorityClass, operator: In, values: [system-cluster-critical, system-node-critical]}
---
# Source: node-readiness-webhook/templates/server.yaml
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  namespace: readiness-system
  name: node-readiness-webhook
  labels:
    app.kubernetes.io/name: node-readiness-webhook
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: node-readiness-webhook
---
# Source: node-readiness-webhook/templates/rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  namespace: readiness-system
  name: node-readiness-webhook
  labels:
    app.kubernetes.io/name: node-readiness-webhook
---
# Source: node-readiness-webhook/templates/crds.yaml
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
---
# Source: node-readiness-webhook/templates/crds.yaml
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: nodereadinessrules.readiness.node.x-k8s.io
  annotations:
    helm.sh/resource-policy: keep
spec:
  group: readiness.node.x-k8s.io
  scope: Cluster
  names:
    kind: NodeReadinessRule
    listKind: NodeReadinessRuleList
    plural: nodereadinessrules
    singular: nodereadinessrule
    shortNames: [nrr]
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      selectableFields:
        - jsonPath: .spec.enforcementMode
        - jsonPath: .spec.taint.key
        - jsonPath: .spec.dryRun
      additionalPrinterColumns:
        - {name: Mode, type: string, jsonPath: .spec.enforcementMode}
        - {name: Depth, type: integer, jsonPath: .status.depth}
        - {name: Waiting, type: integer, jsonPath: .status.nodes.waiting}
        - {name: Active, type: integer, jsonPath: .status.nodes.active}
        - {name: Ready, type: integer, jsonPath: .status.nodes.ready}
        - {name: Deferred, type: integer, jsonPath: .status.nodes.deferred}
        - {name: Failed, type: integer, jsonPath: .status.nodes.failed}
        - {name: Status, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].reason'}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
        - {name: Outlook, type: string, jsonPath: .status.outlook}
        - {name: Taint, type: string, jsonPath: .spec.taint.key, priority: 1}
        - {name: Effect, type: string, jsonPath: .spec.taint.effect, priority: 1}
        - {name: Priority, type: integer, jsonPath: .spec.priority, priority: 1}
        - {name: Overdue, type: integer, jsonPath: .status.nodes.overdue, priority: 1}
      schema:
        openAPIV3Schema:
          description: Holds a taint on the selected nodes until the rule is met and its dependencies are Ready.
          type: object
          required: [spec]
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              description: Which nodes are held, by which taint, and until when.
              type: object
              required: [nodeSelector, taint, enforcementMode]
              properties:
                nodeSelector:
                  description: The nodes that the rule selects. An empty selector selects every node.
                  type: object
                  x-kubernetes-map-type: atomic
                  properties: &selector
                    matchLabels:
                      description: Labels that it must have, with these values.
                      type: object
                      additionalProperties: {type: string}
                    matchExpressions:
                      description: Further tests on its labels. All must hold.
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
                taint:
                  description: What a held node carries. Its key and effect are the rule's gate. Immutable.
                  type: object
                  required: [key, effect]
                  x-kubernetes-validations:
                    - rule: >-
                        self.key == oldSelf.key && self.effect == oldSelf.effect
                        && (has(self.value) ? self.value : '') == (has(oldSelf.value) ? oldSelf.value : '')
                      message: it is immutable. Create a new rule with a higher priority, then delete this one.
                  properties:
                    key:
                      description: >-
                        Starts with readiness.k8s.io/, startup-taint.cluster-autoscaler.kubernetes.io/
                        or status-taint.cluster-autoscaler.kubernetes.io/.
                      type: string
                      maxLength: 253
                      x-kubernetes-validations:
                        - rule: self.matches('^(readiness[.]k8s[.]io|(startup|status)-taint[.]cluster-autoscaler[.]kubernetes[.]io)/')
                          message: >-
                            not a key that we may manage. Start it with readiness.k8s.io/ or
                            startup-taint.cluster-autoscaler.kubernetes.io/ or
                            status-taint.cluster-autoscaler.kubernetes.io/.
                    value: {type: string, maxLength: 63, description: An optional value for the taint.}
                    effect:
                      description: NoExecute also evicts the pods that do not tolerate the taint.
                      type: string
                      enum: [NoSchedule, PreferNoSchedule, NoExecute]
                    timeAdded: {type: string, format: date-time, description: Ignored.}
                enforcementMode:
                  description: >-
                    With bootstrap-only a node passes once and for all. With continuous it is
                    tainted again whenever the rule is unmet. Immutable.
                  type: string
                  enum: [bootstrap-only, continuous]
                  x-kubernetes-validations:
                    - rule: self == oldSelf
                      message: it is immutable. Create a new rule with a higher priority, then delete this one.
                conditions:
                  description: The node conditions that the rule waits for.
                  type: array
                  maxItems: 32
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [type]
                  items:
                    type: object
                    required: [type, requiredStatus]
                    properties:
                      type: {type: string, minLength: 1, maxLength: 316, description: The condition's type.}
                      requiredStatus:
                        description: The status that it must have. In YAML, put it in quotes.
                        type: string
                        enum: ["True", "False", Unknown]
                      defaultStatus:
                        description: Taken as its status while the node lacks it. Unknown if unset. Continuous rules only.
                        type: string
                        enum: ["True", "False", Unknown]
                      maxAgeSeconds:
                        description: A report whose lastHeartbeatTime is older than this counts as silence.
                        type: integer
                        format: int32
                        minimum: 1
                        maximum: 2147483647
                conditionPolicy:
                  description: Whether all conditions must hold, the default, or one. anyOf is for continuous rules only.
                  type: string
                  enum: [allOf, anyOf]
                dryRun:
                  description: Govern no node and change no DaemonSet, but report in status.dryRunResults.
                  type: boolean
                dependsOn:
                  description: The rules whose gates must be Ready first. "*" means run last.
                  type: array
                  maxItems: 64
                  x-kubernetes-list-type: set
                  items: {type: string, minLength: 1, maxLength: 253}
                daemonSets:
                  description: The DaemonSets that make the rule come true. They start in the rule's turn.
                  type: array
                  maxItems: 64
                  x-kubernetes-list-type: atomic
                  items:
                    type: object
                    required: [namespace]
                    properties:
                      namespace: {type: string, minLength: 1, maxLength: 63, description: The DaemonSet's namespace.}
                      name: {type: string, minLength: 1, maxLength: 253, description: The DaemonSet's name.}
                      selector:
                        description: >-
                          In place of name, the DaemonSets in the namespace that have these labels.
                          {} is all of them. It skips those that a rule lists by name.
                        type: object
                        x-kubernetes-map-type: atomic
                        properties: *selector
                      require:
                        description: >-
                          Always needs a Ready pod. WhereItRuns needs one only on the nodes that the
                          DaemonSet targets. Never gives it its turn and holds nothing. If unset,
                          Never in a rule with conditions, else Always.
                        type: string
                        enum: [Always, WhereItRuns, Never]
                      injectTolerations:
                        description: >-
                          If unset, we add tolerations, but start no change to a DaemonSet that a controller owns.
                          True changes that one too. False leaves the DaemonSet alone.
                        type: boolean
                allocatable:
                  description: >-
                    The node must advertise at least these quantities, such as nvidia.com/gpu "1".
                    All means that it has some, and that all of its capacity is allocatable.
                  type: object
                  maxProperties: 32
                  additionalProperties: {x-kubernetes-int-or-string: true}
                devices:
                  description: DRA drivers that must have published devices for the node.
                  type: array
                  maxItems: 32
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [driver]
                  items:
                    type: object
                    required: [driver]
                    properties:
                      driver: {type: string, minLength: 1, maxLength: 63, description: The driver's name in its ResourceSlices.}
                      count:
                        description: How many devices it must offer that have no taint which keeps pods off. 1 if unset.
                        type: integer
                        format: int32
                        minimum: 1
                        maximum: 2147483647
                nodeLabels:
                  description: The node's labels must match this selector.
                  type: object
                  x-kubernetes-map-type: atomic
                  properties: *selector
                csiDrivers:
                  description: The node's CSINode must list these drivers.
                  type: array
                  maxItems: 32
                  x-kubernetes-list-type: set
                  items: {type: string, minLength: 1, maxLength: 63}
                absentTaints:
                  description: No taint with one of these keys may be on the node.
                  type: array
                  maxItems: 32
                  x-kubernetes-list-type: set
                  items: {type: string, minLength: 1, maxLength: 317}
                test:
                  description: >-
                    A pod to run on the node once the other signals are met. Exit code 0 passes.
                    Only for a bootstrap-only rule.
                  type: object
                  required: [namespace, podTemplate]
                  properties:
                    namespace:
                      description: Where the PodTemplate is, and where its Jobs run.
                      type: string
                      minLength: 1
                      maxLength: 63
                    podTemplate:
                      description: The name of a PodTemplate.
                      type: string
                      minLength: 1
                      maxLength: 253
                    attempts:
                      description: How many attempts must fail before the node has. 1 if unset.
                      type: integer
                      format: int32
                      minimum: 1
                      maximum: 10
                onFailure:
                  description: >-
                    Hold, the default, or Replace, which asks for another machine in place of a new
                    node that is Failed or overdue. It never applies to a node that has taken work.
                  type: string
                  enum: [Hold, Replace]
                prefetchImages:
                  description: >-
                    Images that workloads will want, to pull while a new node waits at its gates.
                    They are pulled only with the chart value prefetch.enabled.
                  type: array
                  maxItems: 16
                  x-kubernetes-list-type: atomic
                  items: {type: string, maxLength: 512, pattern: '^[!-~]+$'}
                stableSeconds:
                  description: The rule must stay met for this long before a hold ends. 0 if unset.
                  type: integer
                  format: int32
                  minimum: 0
                  maximum: 2147483647
                recheckAfter:
                  description: >-
                    What closes the gate again. Reboot is a new boot ID, and Recovery is a fault at
                    an upstream gate. If unset, Reboot, but nothing for a rule
                    with conditions, a test, or a DaemonSet on its go signal.
                  type: array
                  maxItems: 2
                  x-kubernetes-list-type: set
                  items: {type: string, enum: [Reboot, Recovery]}
                onDeadline:
                  description: >-
                    Hold, the default, or Release, which opens the gate for a joining or rechecked
                    node that is overdue.
                  type: string
                  enum: [Hold, Release]
                priority:
                  description: Of the rules with one gate that select a node, the highest governs it. 0 if unset.
                  type: integer
                  format: int32
                  minimum: -2147483648
                  maximum: 2147483647
                suspend:
                  description: Keep governing, with the gate open.
                  type: boolean
                expiresAt:
                  description: After this time the rule governs no node.
                  type: string
                  format: date-time
                gracePeriodSeconds:
                  description: >-
                    How long a node in service must be unmet before it is tainted. If unset, 0 where
                    only conditions decide, else 300.
                  type: integer
                  format: int32
                  minimum: 0
                  maximum: 2147483647
                maxDisrupted:
                  description: >-
                    How many nodes the rule may have out of service at once, as a number or a
                    percentage, rounded up. If unset, such rules together keep 75% of each one's
                    Ready nodes in service, and hold one at a time of the nodes that report nothing.
                  x-kubernetes-int-or-string: true
                cordon:
                  description: Also cordon a node when taking it out of service.
                  type: boolean
                existingNodes:
                  description: >-
                    Check, or Skip, which leaves alone the nodes that were in service before the rule
                    came to govern them, until they meet it. If unset, Skip with a test, else Check.
                  type: string
                  enum: [Check, Skip]
                deadlineSeconds:
                  description: A node is overdue this long after the gate's own turn began, and a test's attempt fails this long after it started. 600 if unset.
                  type: integer
                  format: int32
                  minimum: 1
                  maximum: 2147483647
            status:
              description: What the reconciler last saw.
              type: object
              properties:
                observedGeneration: {type: integer, format: int64, description: The generation that this status describes.}
                depth: {type: integer, description: "0 without dependencies, else one more than the deepest."}
                outlook: {type: string, description: "What is about to happen, in words."}
                manageDaemonSets: {type: boolean, description: Present and false if the chart forbids changes to DaemonSets.}
                activeSelector: {type: string, description: Selects the nodes on which it is this rule's turn.}
                effective:
                  description: The values in force for the fields whose defaults depend on other fields.
                  type: object
                  properties:
                    gracePeriodSeconds: {type: integer}
                    recheckAfter: {type: array, x-kubernetes-list-type: atomic, items: {type: string}}
                    existingNodes: {type: string}
                    require:
                      description: For each entry of daemonSets, in order.
                      type: array
                      x-kubernetes-list-type: atomic
                      items:
                        type: object
                        properties:
                          daemonSet: {type: string}
                          require: {type: string}
                tolerations:
                  description: What a pod that works for this rule must tolerate.
                  type: array
                  x-kubernetes-list-type: atomic
                  items:
                    type: object
                    properties:
                      key: {type: string}
                      operator: {type: string}
                      effect: {type: string}
                nodes:
                  description: Counts of the nodes that the rule governs.
                  type: object
                  properties:
                    selected: {type: integer, description: "Waiting, active, ready, deferred and failed together."}
                    waiting: {type: integer, description: Held until a dependency is Ready.}
                    active: {type: integer, description: Held until the rule is met.}
                    ready: {type: integer, description: Through the gate.}
                    deferred: {type: integer, description: "Unmet, but left in service for now."}
                    failed: {type: integer, description: Held because the test has failed.}
                    overdue: {type: integer, description: Held for longer than deadlineSeconds.}
                replacements:
                  description: "For onFailure: Replace. It is written before a node is replaced."
                  type: object
                  properties:
                    left: {type: integer, description: How many more nodes may be replaced. At most 3.}
                    generation: {type: integer, format: int64, description: The generation that last filled the allowance.}
                    nodes:
                      description: The last ten nodes that we asked to have replaced, with the newest last.
                      type: array
                      x-kubernetes-list-type: atomic
                      items:
                        type: object
                        properties:
                          name: {type: string}
                          uid: {type: string}
                          time: {type: string, format: date-time}
                          reason: {type: string}
                dryRunResults:
                  description: What a dry-run rule would do.
                  type: object
                  properties:
                    affectedNodes: {type: integer, description: Nodes that it selects.}
                    taintsToAdd: {type: integer, description: "Nodes that it would taint, within maxDisrupted."}
                    taintsToRemove: {type: integer, description: Nodes that it would release.}
                    riskyOperations: {type: integer, description: Nodes that lack one of its conditions.}
                    summary: {type: string, description: The same in words.}
                nodeEvaluations:
                  description: The 20 nodes that have been held longest.
                  type: array
                  x-kubernetes-list-type: atomic
                  items:
                    type: object
                    properties:
                      nodeName: {type: string}
                      taintStatus: {type: string, description: Present or Absent.}
                      cause: {type: string, description: "Why the hold began: Joining, Recheck, Failure or Silence."}
                      lastEvaluationTime: {type: string, format: date-time, description: When the hold began.}
                      conditionResults:
                        type: array
                        x-kubernetes-list-type: atomic
                        items:
                          type: object
                          properties:
                            type: {type: string}
                            currentStatus: {type: string}
                            requiredStatus: {type: string}
                            defaultStatus: {type: string}
                conditions:
                  description: Ready is true once the rule is sound and has been applied to every node.
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [type]
                  items:
                    type: object
                    required: [type, status]
                    properties:
                      type: {type: string}
                      status: {type: string}
                      reason: {type: string}
                      message: {type: string}
                      observedGeneration: {type: integer, format: int64}
                      lastTransitionTime: {type: string, format: date-time}


---
# Source: node-readiness-webhook/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: node-readiness-webhook
  labels:
    app.kubernetes.io/name: node-readiness-webhook
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list, watch, patch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
  - apiGroups: [storage.k8s.io]
    resources: [csinodes]
    verbs: [list, watch]
  - apiGroups: [resource.k8s.io]
    resources: [resourceslices]
    verbs: [list, watch]
  - apiGroups: [apps]
    resources: [daemonsets]
    verbs: [list, watch]
  - apiGroups: [readiness.node.x-k8s.io]
    resources: [nodereadinessrules]
    verbs: [get, list, watch, patch]
  - apiGroups: [readiness.node.x-k8s.io]
    resources: [nodereadinessrules/status]
    verbs: [patch]
  - apiGroups: [readiness.node.x-k8s.io]
    resources: [nodereadinesspolicies]
    verbs: [list, watch]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingadmissionpolicies]
    resourceNames: [node-readiness-webhook]
    verbs: [list, watch, patch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [patch]
  - apiGroups: [apps]
    resources: [daemonsets]
    verbs: [get, patch]
  - apiGroups: [apps]
    resources: [controllerrevisions]
    verbs: [list, delete]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [node-readiness-webhook]
    verbs: [list, watch, patch]
---
# Source: node-readiness-webhook/templates/rbac.yaml
# Nothing binds this. Bind it in each namespace where a rule's test is to run.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: node-readiness-webhook-tests
rules:
  - apiGroups: [""]
    resources: [podtemplates, pods]
    verbs: [list, watch]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [list, watch, create, delete]
---
# Source: node-readiness-webhook/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: node-readiness-webhook
  labels:
    app.kubernetes.io/name: node-readiness-webhook
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: node-readiness-webhook}
subjects:
  - {kind: ServiceAccount, namespace: readiness-system, name: node-readiness-webhook}
---
# Source: node-readiness-webhook/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  namespace: readiness-system
  name: node-readiness-webhook
  labels:
    app.kubernetes.io/name: node-readiness-webhook
# RBAC cannot tie create to a name, so that verb has entries of its own.
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [node-readiness-webhook]
    verbs: [get, list, watch, update, patch]
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [create]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [node-readiness-webhook]
    verbs: [get, update]
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [node-readiness-webhook]
    verbs: [list, watch, update]
---
# Source: node-readiness-webhook/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  namespace: readiness-system
  name: node-readiness-webhook
  labels:
    app.kubernetes.io/name: node-readiness-webhook
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: node-readiness-webhook}
subjects:
  - {kind: ServiceAccount, namespace: readiness-system, name: node-readiness-webhook}

---
# Source: node-readiness-webhook/templates/server.yaml
apiVersion: v1
kind: Service
metadata:
  namespace: readiness-system
  name: node-readiness-webhook
  labels:
    app.kubernetes.io/name: node-readiness-webhook
spec:
  selector:
    app.kubernetes.io/name: node-readiness-webhook
  ports:
    - {name: webhook, port: 8443, targetPort: webhook}
    - {name: health, port: 8080, targetPort: health}
---
# Source: node-readiness-webhook/templates/server.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  namespace: readiness-system
  name: node-readiness-webhook
  labels:
    app.kubernetes.io/name: node-readiness-webhook
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels:
      app.kubernetes.io/name: node-readiness-webhook
  template:
    metadata:
      labels:
        app.kubernetes.io/name: node-readiness-webhook
    spec:
      serviceAccountName: node-readiness-webhook
      nodeSelector: {"kubernetes.io/os":"linux"}
      priorityClassName: "system-cluster-critical"
      # Gate keys are the user's to choose, so only a wildcard covers them all. The first match
      # counts, which lets the two timed entries move a pod off a dead node.
      tolerations:
        - {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 60}
        - {key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 300}
        - {operator: Exists}
      # The image names its user. OpenShift assigns another, and refuses a pod that insists.
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      # Only pods of one rollout count, or those on their way out would herd the new ones together.
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: node-readiness-webhook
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
                    app.kubernetes.io/name: node-readiness-webhook
      containers:
        - name: server
          image: "localhost/node-readiness-webhook:0.2.0"
          imagePullPolicy: IfNotPresent
          resources: {"limits":{"memory":"512Mi"},"requests":{"cpu":"100m","memory":"128Mi"}}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          args:
            - serve
            - --host=$(POD_IPS)
            - --pod-name=$(POD_NAME)
            - --namespace=readiness-system
            - --port=8443
            - --health-port=8080
          env:
            # In a dual-stack cluster, the probes and the Service can each use another family.
            - name: POD_IPS
              valueFrom:
                fieldRef: {fieldPath: status.podIPs}
            - name: POD_NAME
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
          ports:
            - {name: webhook, containerPort: 8443}
            - {name: health, containerPort: 8080}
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
      volumes:
        # OpenSSL loads a key only from a file. In memory, it never reaches a disk.
        - name: tmp
          emptyDir: {medium: Memory, sizeLimit: 8Mi}

---
# Source: node-readiness-webhook/templates/mutating.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: node-readiness-webhook
  labels:
    app.kubernetes.io/name: node-readiness-webhook
    admissions.enforcer/disabled: "true"
  annotations:
    # Without this, AKS keeps the webhooks away from kube-system, where most agents run.
    admissions.enforcer/disabled: "true"
# All of these fail open: a node must be able to join while we are down. The backstop then keeps
# work off it until the reconciler has added its gates.
webhooks:
  - name: nodes.readiness.node.x-k8s.io
    admissionReviewVersions: [v1]
    timeoutSeconds: 3
    clientConfig:
      service:
        namespace: readiness-system
        name: node-readiness-webhook
        port: 8443
        path: /nodes
    failurePolicy: Ignore
    sideEffects: None
    reinvocationPolicy: IfNeeded
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [nodes], operations: [CREATE]}
  - name: node-labels.readiness.node.x-k8s.io
    admissionReviewVersions: [v1]
    timeoutSeconds: 3
    clientConfig:
      service:
        namespace: readiness-system
        name: node-readiness-webhook
        port: 8443
        path: /nodes
    failurePolicy: Ignore
    sideEffects: None
    reinvocationPolicy: IfNeeded
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [nodes], operations: [UPDATE]}
    matchConditions:
      # Either can bring an agent to the node. The taints that Kubernetes itself moves cannot.
      - name: a-controller-changes-labels-or-lifts-a-taint
        expression: >-
          request.userInfo.username != 'system:serviceaccount:readiness-system:node-readiness-webhook'
          && !('system:nodes' in request.userInfo.groups)
          && (object.metadata.?labels.orValue({}) != oldObject.metadata.?labels.orValue({})
          || oldObject.spec.?taints.orValue([]).exists(t, !t.key.startsWith('node.kubernetes.io/')
          && !(t in object.spec.?taints.orValue([]))))
  - name: daemonsets.readiness.node.x-k8s.io
    admissionReviewVersions: [v1]
    timeoutSeconds: 3
    clientConfig:
      service:
        namespace: readiness-system
        name: node-readiness-webhook
        port: 8443
        path: /daemonsets
    failurePolicy: Ignore
    sideEffects: None
    # Whether the owner changed the template is known only once other webhooks have had their turn.
    reinvocationPolicy: IfNeeded
    rules:
      - {apiGroups: [apps], apiVersions: [v1], resources: [daemonsets], operations: [CREATE, UPDATE]}
  - name: pods.readiness.node.x-k8s.io
    admissionReviewVersions: [v1]
    timeoutSeconds: 3
    clientConfig:
      service:
        namespace: readiness-system
        name: node-readiness-webhook
        port: 8443
        path: /pods
    failurePolicy: Ignore
    sideEffects: None
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
    # The leader finds gated pods by this label. It also spares most other pods the condition.
    objectSelector:
      matchExpressions:
        - {key: controller-revision-hash, operator: Exists}
    matchConditions:
      - name: owned-by-a-daemonset
        expression: object.metadata.?ownerReferences.orValue([]).exists(o, o.kind == 'DaemonSet')
  - name: own-pods.readiness.node.x-k8s.io
    admissionReviewVersions: [v1]
    timeoutSeconds: 3
    clientConfig:
      service:
        namespace: readiness-system
        name: node-readiness-webhook
        port: 8443
        path: /own-pods
    failurePolicy: Ignore
    sideEffects: None
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
    namespaceSelector:
      matchLabels: {kubernetes.io/metadata.name: "readiness-system"}
    matchConditions:
      - name: runs-as-the-server-or-its-cleanup
        expression: object.spec.?serviceAccountName.orValue('').startsWith('node-readiness-webhook')

---
# Source: node-readiness-webhook/templates/validating.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: node-readiness-webhook
  labels:
    app.kubernetes.io/name: node-readiness-webhook
    admissions.enforcer/disabled: "true"
  annotations:
    # Without this, AKS keeps the webhooks away from kube-system, where most agents run.
    admissions.enforcer/disabled: "true"
webhooks:
  - name: policies.readiness.node.x-k8s.io
    admissionReviewVersions: [v1]
    timeoutSeconds: 3
    clientConfig:
      service:
        namespace: readiness-system
        name: node-readiness-webhook
        port: 8443
        path: /policies
    failurePolicy: Fail
    sideEffects: NoneOnDryRun
    rules:
      - apiGroups: [readiness.node.x-k8s.io]
        apiVersions: [v1alpha1]
        resources: [nodereadinesspolicies]
        operations: [CREATE, UPDATE]
    matchConditions:
      # So that a finalizer can be removed while we are down.
      - name: spec-changes
        expression: request.operation == 'CREATE' || object.spec != oldObject.spec
  - name: rules.readiness.node.x-k8s.io
    admissionReviewVersions: [v1]
    timeoutSeconds: 3
    clientConfig:
      service:
        namespace: readiness-system
        name: node-readiness-webhook
        port: 8443
        path: /rules
    failurePolicy: Fail
    sideEffects: NoneOnDryRun
    rules:
      - apiGroups: [readiness.node.x-k8s.io]
        apiVersions: [v1alpha1]
        resources: [nodereadinessrules]
        operations: [CREATE, UPDATE]
    matchConditions:
      # So that a finalizer can be removed while we are down.
      - name: spec-changes
        expression: request.operation == 'CREATE' || object.spec != oldObject.spec
  - name: rule-deletions.readiness.node.x-k8s.io
    admissionReviewVersions: [v1]
    timeoutSeconds: 3
    clientConfig:
      service:
        namespace: readiness-system
        name: node-readiness-webhook
        port: 8443
        path: /rule-deletions
    failurePolicy: Ignore
    sideEffects: None
    rules:
      - apiGroups: [readiness.node.x-k8s.io]
        apiVersions: [v1alpha1]
        resources: [nodereadinessrules]
        operations: [DELETE]
  - name: pod-tolerations.readiness.node.x-k8s.io
    admissionReviewVersions: [v1]
    timeoutSeconds: 3
    clientConfig:
      service:
        namespace: readiness-system
        name: node-readiness-webhook
        port: 8443
        path: /workloads
    failurePolicy: Ignore
    sideEffects: None
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [pods]
        operations: [CREATE, UPDATE]
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: [kube-system, readiness-system]
    matchConditions:
      - name: not-us
        expression: request.userInfo.username != 'system:serviceaccount:readiness-system:node-readiness-webhook'
      # Its pods have another review, which applies the policy to them and fails open.
      - name: not-the-daemonset-controller
        expression: request.userInfo.username != 'system:serviceaccount:kube-system:daemon-set-controller'
      - name: adds-a-wildcard-or-gate-toleration
        expression: >-
          object.spec.?tolerations.orValue([]).exists(t,
          t.?key.orValue('').matches('^(readiness[.]k8s[.]io/|(startup|status)-taint[.]cluster-autoscaler[.]kubernetes[.]io/|$)')
          && (request.operation == 'CREATE' || !(t in oldObject.spec.?tolerations.orValue([]))))
  - name: template-tolerations.readiness.node.x-k8s.io
    admissionReviewVersions: [v1]
    timeoutSeconds: 3
    clientConfig:
      service:
        namespace: readiness-system
        name: node-readiness-webhook
        port: 8443
        path: /workloads
    failurePolicy: Ignore
    sideEffects: None
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [replicationcontrollers]
        operations: [CREATE, UPDATE]
      - apiGroups: ["apps"]
        apiVersions: [v1]
        resources: [daemonsets, deployments, replicasets, statefulsets]
        operations: [CREATE, UPDATE]
      - apiGroups: ["batch"]
        apiVersions: [v1]
        resources: [jobs]
        operations: [CREATE, UPDATE]
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: [kube-system, readiness-system]
    matchConditions:
      - name: not-us
        expression: request.userInfo.username != 'system:serviceaccount:readiness-system:node-readiness-webhook'
      - name: adds-a-wildcard-or-gate-toleration
        expression: >-
          object.spec.?template.?spec.?tolerations.orValue([]).exists(t,
          t.?key.orValue('').matches('^(readiness[.]k8s[.]io/|(startup|status)-taint[.]cluster-autoscaler[.]kubernetes[.]io/|$)')
          && (request.operation == 'CREATE' || !(t in oldObject.spec.?template.?spec.?tolerations.orValue([]))))
  - name: cronjob-tolerations.readiness.node.x-k8s.io
    admissionReviewVersions: [v1]
    timeoutSeconds: 3
    clientConfig:
      service:
        namespace: readiness-system
        name: node-readiness-webhook
        port: 8443
        path: /workloads
    failurePolicy: Ignore
    sideEffects: None
    rules:
      - apiGroups: ["batch"]
        apiVersions: [v1]
        resources: [cronjobs]
        operations: [CREATE, UPDATE]
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: [kube-system, readiness-system]
    matchConditions:
      - name: not-us
        expression: request.userInfo.username != 'system:serviceaccount:readiness-system:node-readiness-webhook'
      - name: adds-a-wildcard-or-gate-toleration
        expression: >-
          object.spec.?jobTemplate.?spec.?template.?spec.?tolerations.orValue([]).exists(t,
          t.?key.orValue('').matches('^(readiness[.]k8s[.]io/|(startup|status)-taint[.]cluster-autoscaler[.]kubernetes[.]io/|$)')
          && (request.operation == 'CREATE' || !(t in oldObject.spec.?jobTemplate.?spec.?template.?spec.?tolerations.orValue([]))))

---
# Source: node-readiness-webhook/templates/flow-schema.yaml
# Kubernetes does this only for accounts in kube-system. Without it, an overloaded API server
# queues the leader's renewals behind its own writes to nodes.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: node-readiness-webhook
  labels:
    app.kubernetes.io/name: node-readiness-webhook
spec:
  priorityLevelConfiguration: {name: leader-election}
  matchingPrecedence: 200
  distinguisherMethod: {type: ByUser}
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount: {namespace: readiness-system, name: node-readiness-webhook}
      resourceRules:
        - apiGroups: [coordination.k8s.io]
          resources: [leases]
          namespaces: [readiness-system]
          verbs: [get, create, update, patch]

---
# Source: node-readiness-webhook/templates/backstop.yaml
# Keeps a new node closed until the server has seen it. The server fills in matchConditions,
# variables and validations from the rules. They are left out here, so that no apply wipes them.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: node-readiness-webhook
  labels:
    app.kubernetes.io/name: node-readiness-webhook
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
# Source: node-readiness-webhook/templates/backstop.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: node-readiness-webhook
  labels:
    app.kubernetes.io/name: node-readiness-webhook
spec:
  policyName: node-readiness-webhook
  validationActions: [Deny]
  # The policy reads nothing from the account. It is named so that deleting our namespace turns the
  # policy off. Other kinds would not do: the API server stops watching them with the last policy
  # that uses them, and can fail to start again.
  paramRef:
    namespace: readiness-system
    name: node-readiness-webhook
    parameterNotFoundAction: Allow
