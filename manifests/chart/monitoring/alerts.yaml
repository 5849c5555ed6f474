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
          description: The rule's maxDisrupted is probably used up.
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
