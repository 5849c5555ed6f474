groups:
  - name: node-readiness
    rules:
      - alert: NodeReadinessNoLeader
        expr: absent(node_readiness_leader == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No replica leads, so held nodes are not being released.
          description: "Run: kubectl readiness status"
      - alert: NodeReadinessNodesOutOfService
        expr: max by (rule) (node_readiness_out_of_service_nodes) > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: Rule {{ $labels.rule }} has taken {{ $value }} working nodes out of service.
          description: "Run: kubectl readiness status, then kubectl readiness explain NODE"
      - alert: NodeReadinessNodesFailed
        expr: max by (rule) (node_readiness_nodes{state="failed"}) > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} nodes have failed the test of rule {{ $labels.rule }}, and stay held."
          description: >-
            Run: kubectl get nodes -l readiness.k8s.io/failed, then kubectl readiness explain NODE
      - alert: NodeReadinessNoReplacementsLeft
        expr: |
          max by (rule) (node_readiness_replacements_left) == 0
          and on (rule) (node_readiness_nodes{state="failed"} > 0 or node_readiness_overdue_nodes > 0)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Rule {{ $labels.rule }} has no replacements left, so its Failed and overdue nodes stay held.
          description: >-
            New nodes kept failing, so the fault may be in their image or in the rule, and more
            machines would not help. Find it with: kubectl readiness explain NODE. An edit of the
            rule fills the allowance, and each new node that passes gives one back.
      - alert: NodeReadinessNodesOverdue
        expr: max by (rule) (node_readiness_overdue_nodes) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Rule {{ $labels.rule }} has held {{ $value }} nodes past its deadline.
          description: "Run: kubectl readiness status, then kubectl readiness explain NODE"
      - alert: NodeReadinessRuleNotReady
        expr: min by (rule) (node_readiness_rule_ready) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Rule {{ $labels.rule }} is not sound.
          description: "Run: kubectl describe nrr {{ $labels.rule }}"
      - alert: NodeReadinessNodesDeferred
        expr: max by (rule) (node_readiness_nodes{state="deferred"}) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} nodes do not meet rule {{ $labels.rule }} and are still in service."
          # A second alert for dead nodes would start its 30 minutes again when a node died.
          description: >-
            {{ with printf "max(node_readiness_dead_nodes_in_budget{rule=%q}) > 0" $labels.rule | query -}}
            {{ . | first | value }} dead (NotReady) nodes have places in the budget, and keep them
            until they recover or are deleted.
            {{- else -}}
            The rule's budget is probably used up.
            {{- end }} Run: kubectl readiness status
      - alert: NodeReadinessAdmissionMissed
        # After an outage, a new process counts its misses before its first scrape, and increase()
        # would not see them. So take any count that differs from 15 minutes ago, or whose process
        # is younger than that.
        expr: |
          count(
            (
              node_readiness_admission_missed_nodes_total > 0
              unless node_readiness_admission_missed_nodes_total
                == last_over_time(node_readiness_admission_missed_nodes_total[1d] offset 15m)
            ) or (
              node_readiness_admission_missed_nodes_total > 0
              and time() - process_start_time_seconds < 900
            )
          )
        labels: {severity: warning}
        annotations:
          summary: Nodes joined without their taints, and got them late.
          description: >-
            The backstop kept work off them, unless it is turned off or a node got its labels late.
            Check that the API server reaches the webhook, and that kubelets register with their labels.
      - alert: NodeReadinessWritesFailing
        expr: sum by (kind) (rate(node_readiness_write_failures_total[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Writes to a {{ $labels.kind }} keep failing.
          description: The leader's log names the object and the cause.
      - alert: NodeReadinessPauseStalled
        expr: max by (daemonset) (node_readiness_pause_stalled) > 0
        labels: {severity: warning}
        annotations:
          summary: Our pause of DaemonSet {{ $labels.daemonset }} has made no progress for 5 minutes.
          description: "For the cause and the way to end it, run: kubectl readiness status"
      - alert: NodeReadinessCertificateExpiring
        expr: min(node_readiness_certificate_expiry_timestamp_seconds > 0) - time() < 7 * 86400
        labels: {severity: warning}
        annotations:
          summary: The webhook's certificate expires within a week.
          description: It should have been renewed by now. The server's log says why it was not.
