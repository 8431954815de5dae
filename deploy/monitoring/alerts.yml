# Alerts for one Tracefold installation. docs/operate/runbook.md has an entry for each, under the alert's name.
# Lags and open dead letters are those of the whole installation in every process, so they take max and never sum.
groups:
  - name: tracefold
    rules:
      - alert: TracefoldDown
        expr: absent(tracefold_kafka_up)
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: No Tracefold process can be scraped.
          runbook: docs/operate/runbook.md#tracefolddown

      - alert: TracefoldKafkaUnreachable
        expr: tracefold_kafka_up == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot reach Kafka."
          runbook: docs/operate/runbook.md#tracefoldkafkaunreachable

      - alert: TracefoldGap
        expr: max by (store, from, to) (tracefold_gaps_open) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.store }} has lost events that arrived from {{ $labels.from }} to {{ $labels.to }}."
          runbook: docs/operate/runbook.md#tracefoldgap

      - alert: TracefoldDiskFull
        expr: tracefold_disk_free_bytes < tracefold_disk_reserve_bytes
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} refuses new events, because its disk is nearly full."
          runbook: docs/operate/runbook.md#tracefolddiskfull

      - alert: TracefoldDamagedParts
        expr: max(tracefold_damaged_parts) > 0
        labels: {severity: critical}
        annotations:
          summary: "ClickHouse has set aside {{ $value }} damaged parts."
          runbook: docs/operate/runbook.md#tracefolddamagedparts

      - alert: TracefoldStageBehind
        expr: max by (stage) (tracefold_stage_lag_seconds) > 60
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.stage }} is {{ $value | humanizeDuration }} behind."
          runbook: docs/operate/runbook.md#tracefoldstagebehind

      - alert: TracefoldStageFarBehind
        expr: max by (stage) (tracefold_stage_lag_seconds) > 900
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.stage }} is {{ $value | humanizeDuration }} behind."
          runbook: docs/operate/runbook.md#tracefoldstagefarbehind

      - alert: TracefoldStageBlocked
        expr: max by (stage) (tracefold_stage_retrying{stage!="sweeper"}) > 0
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.stage }} keeps failing at one step."
          runbook: docs/operate/runbook.md#tracefoldstageblocked

      # Every process reports every stage's lag, so this also sees a stage that no process is set to run.
      - alert: TracefoldStageWithoutMembers
        expr: count by (stage) (tracefold_stage_lag_records) unless sum by (stage) (tracefold_stage_partitions) > 0
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: No process runs {{ $labels.stage }}.
          runbook: docs/operate/runbook.md#tracefoldstagewithoutmembers

      - alert: TracefoldJobsWithoutLeader
        expr: sum(tracefold_jobs_leader) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No process runs the background jobs, so nothing is deleted or swept.
          runbook: docs/operate/runbook.md#tracefoldjobswithoutleader

      - alert: TracefoldDeadLetters
        expr: max by (stage) (tracefold_dead_letters_open{stage!="processor"}) > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "Open dead letters of {{ $labels.stage }}: {{ $value }}."
          runbook: docs/operate/runbook.md#tracefolddeadletters

      - alert: TracefoldRawEventsUnreadable
        expr: max(tracefold_dead_letters_open{stage="processor"}) > 0
        labels: {severity: critical}
        annotations:
          summary: "Dead letters whose raw events are missing or cannot be read: {{ $value }}."
          runbook: docs/operate/runbook.md#tracefoldraweventsunreadable

      # The probes are left out: they answer 503 on purpose, and would dilute the share.
      - alert: TracefoldAPIErrors
        expr: |
          sum(rate(tracefold_api_requests_total{status=~"5..", route!~".*/(health|ready)"}[5m]))
            / sum(rate(tracefold_api_requests_total{route!~".*/(health|ready)"}[5m])) > 0.01
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanizePercentage }} of requests get a 5xx."
          runbook: docs/operate/runbook.md#tracefoldapierrors

      - alert: TracefoldAPIThrottling
        expr: |
          sum(rate(tracefold_api_requests_total{status="429"}[5m]))
            / sum(rate(tracefold_api_requests_total{route!~".*/(health|ready)"}[5m])) > 0.05
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of requests get 429."
          runbook: docs/operate/runbook.md#tracefoldapithrottling

      - alert: TracefoldMaskingRefuses
        expr: sum(increase(tracefold_masking_failures_total{action="refused"}[2m])) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Requests are refused because the masking callback fails.
          runbook: docs/operate/runbook.md#tracefoldmaskingrefuses

      - alert: TracefoldMaskingBypassed
        expr: sum(increase(tracefold_masking_failures_total{action="let_through"}[15m])) > 0
        labels: {severity: critical}
        annotations:
          summary: Requests were stored without the callback's masking.
          runbook: docs/operate/runbook.md#tracefoldmaskingbypassed

      - alert: TracefoldTenantInOverflow
        expr: sum by (project) (tracefold_tenant_events_per_second{lane="overflow"})
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: The project {{ $labels.project }} has been in the overflow lane for an hour.
          runbook: docs/operate/runbook.md#tracefoldtenantinoverflow

      - alert: TracefoldTenantPaused
        expr: max(tracefold_tenants_paused) > 0
        for: 4h
        labels: {severity: warning}
        annotations:
          summary: "Tenants have been paused for four hours: {{ $value }}."
          runbook: docs/operate/runbook.md#tracefoldtenantpaused

      # A full sweep runs every ten minutes, so one failure leaves the window before the alert fires.
      - alert: TracefoldSweeperFailing
        expr: sum(increase(tracefold_stage_errors_total{stage="sweeper"}[15m])) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: The sweeper keeps failing, so old records and objects stay.
          runbook: docs/operate/runbook.md#tracefoldsweeperfailing

      - alert: TracefoldDeletionLate
        expr: time() - min by (step) (tracefold_deletion_due_timestamp_seconds) > 3600
        labels: {severity: warning}
        annotations:
          summary: A deletion's step {{ $labels.step }} is more than an hour late.
          runbook: docs/operate/runbook.md#tracefolddeletionlate

      - alert: TracefoldDeletionFailing
        expr: max(tracefold_deletions_failing) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A request to delete has kept failing for 15 minutes.
          runbook: docs/operate/runbook.md#tracefolddeletionfailing

      - alert: TracefoldExportFailing
        expr: max(tracefold_exports_failing) > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: A scheduled export has kept failing for an hour.
          runbook: docs/operate/runbook.md#tracefoldexportfailing

      # The model's name is a tenant's text, so it is a label and no part of the summary, which chat tools read as markup.
      - alert: TracefoldUnpricedCalls
        expr: max by (project, model, cause) (tracefold_unpriced_calls) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The project {{ $labels.project }} has model calls without a cost: {{ $value }}. `tracefold status` prints the commands that price them."
          runbook: docs/operate/runbook.md#tracefoldunpricedcalls

      - alert: TracefoldUnpricedCheckLate
        expr: time() - max(tracefold_unpriced_checked_timestamp_seconds) > 1800
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: The tables are not being searched for unpriced calls, so a missing price would go unseen.
          runbook: docs/operate/runbook.md#tracefoldunpricedchecklate

      - alert: TracefoldPostgresUnreachable
        expr: max(tracefold_langfuse_catalog_age_seconds) > 300
        labels: {severity: critical}
        annotations:
          summary: Langfuse's Postgres cannot be read, so no events are stored.
          runbook: docs/operate/runbook.md#tracefoldpostgresunreachable
