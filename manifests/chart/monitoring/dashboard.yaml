# Helm reads a bare y as true, so that key is quoted.
uid: node-readiness
title: Node readiness
schemaVersion: 39
refresh: 30s
time: {from: now-3h, to: now}
templating:
  list:
    - {name: datasource, label: Data source, type: datasource, query: prometheus}
panels:
  - title: Held nodes
    type: timeseries
    datasource: &source {type: prometheus, uid: "${datasource}"}
    gridPos: {x: 0, "y": 0, w: 12, h: 8}
    targets:
      - refId: A
        expr: sum by (rule, state) (node_readiness_nodes{state=~"waiting|active|failed"})
        legendFormat: "{{rule}} {{state}}"
  - title: Nodes that need attention
    type: timeseries
    datasource: *source
    gridPos: {x: 12, "y": 0, w: 12, h: 8}
    targets:
      - refId: A
        expr: sum by (rule) (node_readiness_overdue_nodes)
        legendFormat: "{{rule}} overdue"
      - refId: B
        expr: sum by (rule) (node_readiness_nodes{state="deferred"})
        legendFormat: "{{rule}} deferred"
      - refId: C
        expr: sum by (rule) (node_readiness_nodes{state="failed"})
        legendFormat: "{{rule}} failed"
      - refId: D
        expr: sum by (rule) (node_readiness_out_of_service_nodes)
        legendFormat: "{{rule}} out of service"
      - refId: E
        expr: sum by (rule) (node_readiness_dead_nodes_in_budget) > 0
        legendFormat: "{{rule}} dead, and in its budget"
  - title: Time to release, 95th percentile
    type: timeseries
    datasource: *source
    gridPos: {x: 0, "y": 8, w: 12, h: 8}
    fieldConfig: &seconds {defaults: {unit: s}}
    targets:
      - refId: A
        expr: histogram_quantile(0.95, sum by (rule, le) (rate(node_readiness_release_seconds_bucket[15m])))
        legendFormat: "{{rule}}"
  - title: Each gate's own time, 95th percentile
    type: timeseries
    datasource: *source
    gridPos: {x: 0, "y": 24, w: 24, h: 8}
    fieldConfig: *seconds
    targets:
      - refId: A
        expr: histogram_quantile(0.95, sum by (rule, le) (rate(node_readiness_gate_seconds_bucket[15m])))
        legendFormat: "{{rule}}"
  - title: Admission latency, 99th percentile
    type: timeseries
    datasource: *source
    gridPos: {x: 12, "y": 8, w: 12, h: 8}
    fieldConfig: *seconds
    targets:
      - refId: A
        expr: histogram_quantile(0.99, sum by (webhook, le) (rate(node_readiness_admission_duration_seconds_bucket[5m])))
        legendFormat: "{{webhook}}"
  - title: Reviews a second
    type: timeseries
    datasource: *source
    gridPos: {x: 0, "y": 16, w: 12, h: 8}
    targets:
      - refId: A
        expr: sum by (webhook, outcome) (rate(node_readiness_admission_requests_total[5m])) > 0
        legendFormat: "{{webhook}} {{outcome}}"
  - title: Nodes that admission missed, last hour
    type: stat
    datasource: *source
    gridPos: {x: 12, "y": 16, w: 6, h: 8}
    targets:
      - refId: A
        # All that a process under an hour old has counted, since increase() skips a first sample.
        expr: >-
          sum(max_over_time(node_readiness_admission_missed_nodes_total[1h])
          and time() - max_over_time(process_start_time_seconds[1h]) < 3600
          or increase(node_readiness_admission_missed_nodes_total[1h]))
  - title: Certificate expires in
    type: stat
    datasource: *source
    gridPos: {x: 18, "y": 16, w: 6, h: 8}
    fieldConfig: *seconds
    targets:
      - refId: A
        expr: min(node_readiness_certificate_expiry_timestamp_seconds > 0) - time()
  - title: What gating cost and what it caught, over the chosen time
    type: row
    gridPos: {x: 0, "y": 32, w: 24, h: 1}
  - title: Node-hours held
    type: stat
    datasource: *source
    gridPos: {x: 0, "y": 33, w: 4, h: 8}
    targets:
      - refId: A
        expr: sum(increase(node_readiness_held_node_seconds_total[$__range])) / 3600
        instant: true
  - title: Bad nodes caught
    description: >-
      Tests that failed, working nodes that were held until they recovered, and nodes that were
      deleted in a gate's turn. A node counts once for each rule that caught it.
    type: stat
    datasource: *source
    gridPos: {x: 4, "y": 33, w: 5, h: 8}
    targets:
      - refId: A
        expr: round(sum by (outcome) (increase(node_readiness_hold_outcomes_total{outcome=~"failed|recovered|deleted"}[$__range])))
        legendFormat: "{{outcome}}"
        instant: true
  - title: How holds ended
    type: bargauge
    datasource: *source
    gridPos: {x: 9, "y": 33, w: 9, h: 8}
    options: {orientation: horizontal}
    targets:
      - refId: A
        expr: round(sum by (rule, outcome) (increase(node_readiness_hold_outcomes_total[$__range]))) > 0
        legendFormat: "{{rule}} {{outcome}}"
        instant: true
  - title: Replacements
    type: stat
    datasource: *source
    gridPos: {x: 18, "y": 33, w: 6, h: 8}
    targets:
      - refId: A
        expr: round(sum by (rule) (increase(node_readiness_replacements_total[$__range])))
        legendFormat: "{{rule}} requested"
        instant: true
      - refId: B
        expr: max by (rule) (node_readiness_replacements_left)
        legendFormat: "{{rule}} left"
        instant: true
