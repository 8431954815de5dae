# promtool test rules alerts_test.yml
rule_files: [alerts.yml]
evaluation_interval: 1m
tests:
  - name: Kafka goes away, and then the process
    interval: 1m
    input_series:
      - {series: 'tracefold_kafka_up{instance="a"}', values: 1 0 1 0x4 stale}
    alert_rule_test:
      - {eval_time: 2m, alertname: TracefoldKafkaUnreachable, exp_alerts: []}
      - eval_time: 6m
        alertname: TracefoldKafkaUnreachable
        exp_alerts:
          - exp_labels: {severity: critical, instance: a}
            exp_annotations:
              summary: "a cannot reach Kafka."
              runbook: docs/operate/runbook.md#tracefoldkafkaunreachable
      - {eval_time: 7m, alertname: TracefoldDown, exp_alerts: []}
      - eval_time: 12m
        alertname: TracefoldDown
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "No Tracefold process can be scraped."
              runbook: docs/operate/runbook.md#tracefolddown

  - name: a gap is found, and then filled
    interval: 1m
    input_series:
      - {series: 'tracefold_gaps_open{instance="a"}', values: 0 0 stale _ 0}
      - {series: 'tracefold_gaps_open{instance="a", store="clickhouse", from="09:00", to="10:00"}', values: _ _ 1 1 stale}
    alert_rule_test:
      - {eval_time: 1m, alertname: TracefoldGap, exp_alerts: []}
      - eval_time: 2m
        alertname: TracefoldGap
        exp_alerts:
          - exp_labels: {severity: critical, store: clickhouse, from: "09:00", to: "10:00"}
            exp_annotations:
              summary: "clickhouse has lost events that arrived from 09:00 to 10:00."
              runbook: docs/operate/runbook.md#tracefoldgap
      - {eval_time: 4m, alertname: TracefoldGap, exp_alerts: []}

  - name: the disk fills, and a part is damaged
    interval: 1m
    input_series:
      - {series: 'tracefold_disk_free_bytes{instance="a"}', values: 500 500 50x5}
      - {series: 'tracefold_disk_reserve_bytes{instance="a"}', values: 100x7}
      - {series: 'tracefold_damaged_parts{instance="a"}', values: 0 0 2x5}
    alert_rule_test:
      - {eval_time: 1m, alertname: TracefoldDiskFull, exp_alerts: []}
      - {eval_time: 1m, alertname: TracefoldDamagedParts, exp_alerts: []}
      - eval_time: 4m
        alertname: TracefoldDiskFull
        exp_alerts:
          - exp_labels: {severity: critical, instance: a}
            exp_annotations:
              summary: "a refuses new events, because its disk is nearly full."
              runbook: docs/operate/runbook.md#tracefolddiskfull
      - eval_time: 4m
        alertname: TracefoldDamagedParts
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "ClickHouse has set aside 2 damaged parts."
              runbook: docs/operate/runbook.md#tracefolddamagedparts

  - name: a lag that two processes report counts once
    interval: 1m
    input_series:
      - {series: 'tracefold_stage_lag_seconds{stage="processor", instance="a"}', values: 0+60x20}
      - {series: 'tracefold_stage_lag_seconds{stage="processor", instance="b"}', values: 0+60x20}
      - {series: 'tracefold_stage_lag_seconds{stage="propagation", instance="a"}', values: 40x20}
      - {series: 'tracefold_stage_lag_seconds{stage="propagation", instance="b"}', values: 40x20}
    alert_rule_test:
      - {eval_time: 5m, alertname: TracefoldStageBehind, exp_alerts: []}
      - eval_time: 10m
        alertname: TracefoldStageBehind
        exp_alerts:
          - exp_labels: {severity: warning, stage: processor}
            exp_annotations:
              summary: "processor is 10m 0s behind."
              runbook: docs/operate/runbook.md#tracefoldstagebehind
      - {eval_time: 15m, alertname: TracefoldStageFarBehind, exp_alerts: []}
      - eval_time: 20m
        alertname: TracefoldStageFarBehind
        exp_alerts:
          - exp_labels: {severity: critical, stage: processor}
            exp_annotations:
              summary: "processor is 20m 0s behind."
              runbook: docs/operate/runbook.md#tracefoldstagefarbehind

  - name: a step that keeps failing, beside one that recovers
    interval: 1m
    input_series:
      - {series: 'tracefold_stage_retrying{stage="writer-traces"}', values: 1x5}
      - {series: 'tracefold_stage_retrying{stage="processor"}', values: 1 1 0 1 1 1}
    alert_rule_test:
      - eval_time: 5m
        alertname: TracefoldStageBlocked
        exp_alerts:
          - exp_labels: {severity: critical, stage: writer-traces}
            exp_annotations:
              summary: "writer-traces keeps failing at one step."
              runbook: docs/operate/runbook.md#tracefoldstageblocked

  - name: a stage in no process, then a stopped one, beside one with a spare member
    interval: 1m
    input_series:
      - {series: 'tracefold_stage_lag_records{stage="processor"}', values: 0x10}
      - {series: 'tracefold_stage_partitions{stage="processor", instance="a"}', values: 4x10}
      - {series: 'tracefold_stage_partitions{stage="processor", instance="b"}', values: 0x10}
      - {series: 'tracefold_stage_lag_records{stage="propagation"}', values: 0x10}
      - {series: 'tracefold_stage_partitions{stage="propagation", instance="a"}', values: _ _ _ _ _ 1 0x4}
    alert_rule_test:
      - eval_time: 4m
        alertname: TracefoldStageWithoutMembers
        exp_alerts:
          - exp_labels: {severity: critical, stage: propagation}
            exp_annotations:
              summary: "No process runs propagation."
              runbook: docs/operate/runbook.md#tracefoldstagewithoutmembers
      - {eval_time: 5m, alertname: TracefoldStageWithoutMembers, exp_alerts: []}
      - eval_time: 10m
        alertname: TracefoldStageWithoutMembers
        exp_alerts:
          - exp_labels: {severity: critical, stage: propagation}
            exp_annotations:
              summary: "No process runs propagation."
              runbook: docs/operate/runbook.md#tracefoldstagewithoutmembers

  - name: the jobs may change their leader, but not stay without one
    interval: 1m
    input_series:
      - {series: 'tracefold_jobs_leader{instance="a"}', values: 1 0x14}
      - {series: 'tracefold_jobs_leader{instance="b"}', values: 0 0 1x4 0x8}
    alert_rule_test:
      - {eval_time: 11m, alertname: TracefoldJobsWithoutLeader, exp_alerts: []}
      - eval_time: 13m
        alertname: TracefoldJobsWithoutLeader
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: No process runs the background jobs, so nothing is deleted or swept.
              runbook: docs/operate/runbook.md#tracefoldjobswithoutleader

  - name: dead letters fire until they are resolved
    interval: 1m
    input_series:
      - {series: 'tracefold_dead_letters_open{stage="processor"}', values: 0 1x4 0}
      - {series: 'tracefold_dead_letters_open{stage="writer-scores", instance="a"}', values: 0 3x4 0}
      - {series: 'tracefold_dead_letters_open{stage="writer-scores", instance="b"}', values: 0 3x4 0}
    alert_rule_test:
      - eval_time: 1m
        alertname: TracefoldRawEventsUnreadable
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "Dead letters whose raw events are missing or cannot be read: 1."
              runbook: docs/operate/runbook.md#tracefoldraweventsunreadable
      - eval_time: 4m
        alertname: TracefoldDeadLetters
        exp_alerts:
          - exp_labels: {severity: warning, stage: writer-scores}
            exp_annotations:
              summary: "Open dead letters of writer-scores: 3."
              runbook: docs/operate/runbook.md#tracefolddeadletters
      - {eval_time: 6m, alertname: TracefoldDeadLetters, exp_alerts: []}
      - {eval_time: 6m, alertname: TracefoldRawEventsUnreadable, exp_alerts: []}

  - name: refused requests
    interval: 1m
    input_series:
      - {series: 'tracefold_api_requests_total{route="/api/public/ingestion", status="207"}', values: 0+70x20}
      - {series: 'tracefold_api_requests_total{route="/api/public/ingestion", status="503"}', values: 0+10x20}
      - {series: 'tracefold_api_requests_total{route="/api/public/ingestion", status="429"}', values: 0+20x20}
      - {series: 'tracefold_api_requests_total{route="/api/public/health", status="200"}', values: 0+9000x20}
    alert_rule_test:
      - eval_time: 10m
        alertname: TracefoldAPIErrors
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "10% of requests get a 5xx."
              runbook: docs/operate/runbook.md#tracefoldapierrors
      - {eval_time: 10m, alertname: TracefoldAPIThrottling, exp_alerts: []}
      - eval_time: 20m
        alertname: TracefoldAPIThrottling
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "20% of requests get 429."
              runbook: docs/operate/runbook.md#tracefoldapithrottling

  - name: a failing probe and a rare error are no outage
    interval: 1m
    input_series:
      - {series: 'tracefold_api_requests_total{route="/api/public/ingestion", status="207"}', values: 0+1000x20}
      - {series: 'tracefold_api_requests_total{route="/api/public/ingestion", status="503"}', values: 0+1x20}
      - {series: 'tracefold_api_requests_total{route="/api/public/health", status="503"}', values: 0+500x20}
    alert_rule_test:
      - {eval_time: 20m, alertname: TracefoldAPIErrors, exp_alerts: []}

  - name: one unmasked request fires, one refused request does not
    interval: 1m
    input_series:
      - {series: 'tracefold_masking_failures_total{action="let_through"}', values: 0 0 1x20}
      - {series: 'tracefold_masking_failures_total{action="refused"}', values: 0 0 1x8 2+5x10}
    alert_rule_test:
      - {eval_time: 1m, alertname: TracefoldMaskingBypassed, exp_alerts: []}
      - eval_time: 2m
        alertname: TracefoldMaskingBypassed
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "Requests were stored without the callback's masking."
              runbook: docs/operate/runbook.md#tracefoldmaskingbypassed
      - {eval_time: 8m, alertname: TracefoldMaskingRefuses, exp_alerts: []}
      - eval_time: 20m
        alertname: TracefoldMaskingRefuses
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "Requests are refused because the masking callback fails."
              runbook: docs/operate/runbook.md#tracefoldmaskingrefuses

  - name: tenants that are set apart for long
    interval: 1m
    input_series:
      - {series: 'tracefold_tenant_events_per_second{project="loud", lane="overflow"}', values: 900x70}
      - {series: 'tracefold_tenant_events_per_second{project="brief", lane="overflow"}', values: 900x10 stale}
      - {series: 'tracefold_tenant_events_per_second{project="calm", lane="main"}', values: 5x70}
      - {series: 'tracefold_tenants_paused', values: 2x250}
    alert_rule_test:
      - eval_time: 65m
        alertname: TracefoldTenantInOverflow
        exp_alerts:
          - exp_labels: {severity: warning, project: loud}
            exp_annotations:
              summary: "The project loud has been in the overflow lane for an hour."
              runbook: docs/operate/runbook.md#tracefoldtenantinoverflow
      - {eval_time: 3h, alertname: TracefoldTenantPaused, exp_alerts: []}
      - eval_time: 245m
        alertname: TracefoldTenantPaused
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "Tenants have been paused for four hours: 2."
              runbook: docs/operate/runbook.md#tracefoldtenantpaused

  - name: one failed sweep, and later each one
    interval: 1m
    input_series:
      - {series: 'tracefold_stage_errors_total{stage="sweeper"}', values: 0 1x49 2x9 3x9 4x9 5x9}
    alert_rule_test:
      - {eval_time: 35m, alertname: TracefoldSweeperFailing, exp_alerts: []}
      - eval_time: 85m
        alertname: TracefoldSweeperFailing
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "The sweeper keeps failing, so old records and objects stay."
              runbook: docs/operate/runbook.md#tracefoldsweeperfailing

  - name: a deletion that keeps failing
    interval: 1m
    input_series:
      - {series: tracefold_deletions_failing, values: 0x10 1x30}
    alert_rule_test:
      - {eval_time: 20m, alertname: TracefoldDeletionFailing, exp_alerts: []}
      - eval_time: 30m
        alertname: TracefoldDeletionFailing
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "A request to delete has kept failing for 15 minutes."
              runbook: docs/operate/runbook.md#tracefolddeletionfailing

  - name: a late erasure, a failing export, and Postgres away
    interval: 1m
    input_series:
      - {series: 'tracefold_deletion_due_timestamp_seconds{step="erasure"}', values: 600x90}
      - {series: tracefold_exports_failing, values: 0x10 1x80}
      - {series: tracefold_langfuse_catalog_age_seconds, values: 2x60 2+60x30}
    alert_rule_test:
      - {eval_time: 65m, alertname: TracefoldDeletionLate, exp_alerts: []}
      - {eval_time: 65m, alertname: TracefoldExportFailing, exp_alerts: []}
      - {eval_time: 65m, alertname: TracefoldPostgresUnreachable, exp_alerts: []}
      - eval_time: 75m
        alertname: TracefoldDeletionLate
        exp_alerts:
          - exp_labels: {severity: warning, step: erasure}
            exp_annotations:
              summary: "A deletion's step erasure is more than an hour late."
              runbook: docs/operate/runbook.md#tracefolddeletionlate
      - eval_time: 75m
        alertname: TracefoldExportFailing
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "A scheduled export has kept failing for an hour."
              runbook: docs/operate/runbook.md#tracefoldexportfailing
      - eval_time: 75m
        alertname: TracefoldPostgresUnreachable
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "Langfuse's Postgres cannot be read, so no events are stored."
              runbook: docs/operate/runbook.md#tracefoldpostgresunreachable

  - name: a model that two processes report until it is repriced, and one that is priced at once
    interval: 1m
    input_series:
      - {series: 'tracefold_unpriced_calls{instance="a", project="shop", model="house-llm", cause="no_price"}', values: 7x30 stale}
      - {series: 'tracefold_unpriced_calls{instance="b", project="shop", model="house-llm", cause="no_price"}', values: 7x30 stale}
      - {series: 'tracefold_unpriced_calls{instance="a", project="shop", model="brief", cause="no_price"}', values: 1x10 stale}
    alert_rule_test:
      - {eval_time: 10m, alertname: TracefoldUnpricedCalls, exp_alerts: []}
      - eval_time: 20m
        alertname: TracefoldUnpricedCalls
        exp_alerts:
          - exp_labels: {severity: warning, project: shop, model: house-llm, cause: no_price}
            exp_annotations:
              summary: "The project shop has model calls without a cost: 7. `tracefold status` prints the commands that price them."
              runbook: docs/operate/runbook.md#tracefoldunpricedcalls
      - {eval_time: 33m, alertname: TracefoldUnpricedCalls, exp_alerts: []}

  - name: the search for unpriced calls stops after an hour
    interval: 1m
    input_series:
      - {series: tracefold_unpriced_checked_timestamp_seconds, values: 0+60x60 3600x80}
    alert_rule_test:
      - {eval_time: 110m, alertname: TracefoldUnpricedCheckLate, exp_alerts: []}
      - eval_time: 125m
        alertname: TracefoldUnpricedCheckLate
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "The tables are not being searched for unpriced calls, so a missing price would go unseen."
              runbook: docs/operate/runbook.md#tracefoldunpricedchecklate
