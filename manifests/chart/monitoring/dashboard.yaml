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
        expr: sum by (rule, state) (node_readiness_nodes{state=~"waiting|active"})
        legendFormat: "{{rule}} {{state}}"
  - title: Overdue and deferred nodes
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
