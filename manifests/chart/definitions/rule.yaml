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
