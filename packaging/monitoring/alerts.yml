# Prometheus alert rules for rdmarpcd. They expect its scrape job to be named "rdmarpc".
groups:
  - name: rdmarpc
    rules:
      - alert: RdmarpcDown
        expr: up{job="rdmarpc"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: '{{ $labels.instance }} does not answer. See its service and its log.'
      - alert: RdmarpcStalled
        expr: rdmarpc_stalled == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: 'A shard of {{ $labels.instance }} does not answer, and its clients hang.'
      - alert: RdmarpcStorageStuck
        expr: rdmarpc_stuck_seconds > 60
        labels: {severity: critical}
        annotations:
          summary: 'On {{ $labels.instance }}, {{ $labels.storage }} is stuck. See rdmarpcctl calls.'
      - alert: RdmarpcUpstreamDown
        expr: rdmarpc_upstream_down == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: '{{ $labels.instance }} cannot reach {{ $labels.upstream }}.'
      - alert: RdmarpcIoErrors
        expr: increase(rdmarpc_export_errors_total{status="IO"}[10m]) > 0
        labels: {severity: critical}
        annotations:
          summary: 'Clients of {{ $labels.export }} on {{ $labels.instance }} get I/O errors. See its disk.'
      - alert: RdmarpcExportFull
        expr: increase(rdmarpc_export_errors_total{status="NOSPC"}[10m]) > 0
        labels: {severity: critical}
        annotations:
          summary: '{{ $labels.export }} on {{ $labels.instance }} is full.'
      - alert: RdmarpcQuotaExceeded
        expr: increase(rdmarpc_export_errors_total{status="DQUOT"}[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: 'A user of {{ $labels.export }} on {{ $labels.instance }} is over quota. The log has the uid.'
      - alert: RdmarpcClientsRefused
        expr: rate(rdmarpc_rejected_connections_total{reason=~"too_many|backlog|no_resources"}[5m]) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.instance }} turns allowed clients away ({{ $labels.reason }}). See rdmarpcctl events.'
      - alert: RdmarpcExportSlow
        expr: histogram_quantile(0.99, rate(rdmarpc_export_latency_seconds_bucket[5m])) > 2
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: 'One call in a hundred to {{ $labels.export }} on {{ $labels.instance }} takes over 2 s.'
