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
        expr: sum(increase(node_readiness_admission_missed_nodes_total[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: Nodes joined without their taints, and could take work until they were repaired.
          description: Check that the API server reaches the webhook, and that kubelets register with their labels.
      - alert: NodeReadinessWritesFailing
        expr: sum by (kind) (rate(node_readiness_write_failures_total[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Writes to a {{ $labels.kind }} keep failing.
          description: The leader's log names the object and the cause.
      - alert: NodeReadinessCertificateExpiring
        expr: min(node_readiness_certificate_expiry_timestamp_seconds > 0) - time() < 7 * 86400
        labels: {severity: warning}
        annotations:
          summary: The webhook's certificate expires within a week.
          description: It should have been renewed by now. The server's log says why it was not.
