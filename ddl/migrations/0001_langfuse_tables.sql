-- The tables of Langfuse 4.16, with the n-gram indexes that it added to events_full afterwards.

{{define "stamps"}}
    created_at DateTime64({{.}}) DEFAULT now(),
    updated_at DateTime64({{.}}) DEFAULT now(),
    event_ts DateTime64({{.}}),
    is_deleted UInt8
{{- end}}

{{define "attribution"}}
    ingestion_api_key String DEFAULT '',
    ingestion_sdk_name LowCardinality(String) DEFAULT 'unknown',
    ingestion_sdk_version LowCardinality(String) DEFAULT 'unknown'
{{- end}}

{{define "usage and cost"}}
    provided_usage_details Map(LowCardinality(String), UInt64),
    usage_details Map(LowCardinality(String), UInt64),
    provided_cost_details Map(LowCardinality(String), Decimal(18, 12)),
    cost_details Map(LowCardinality(String), Decimal(18, 12))
{{- end}}

{{define "pricing tier"}}
    usage_pricing_tier_id Nullable(String),
    usage_pricing_tier_name Nullable(String)
{{- end}}

{{define "tools"}}
    tool_definitions Map(String, String),
    tool_calls Array(String),
    tool_call_names Array(String)
{{- end}}

{{define "observation body"}}
    type LowCardinality(String),
    parent_observation_id Nullable(String),
    start_time DateTime64(3),
    end_time Nullable(DateTime64(3)),
    name String,
    metadata Map(LowCardinality(String), String),
    level LowCardinality(String),
    status_message Nullable(String),
    version Nullable(String),
    input Nullable(String) CODEC(ZSTD(3)),
    output Nullable(String) CODEC(ZSTD(3)),
    provided_model_name Nullable(String),
    internal_model_id Nullable(String),
    model_parameters Nullable(String),
    {{- template "usage and cost"}},
    total_cost Nullable(Decimal(18, 12))
{{- end}}

{{define "observation prompt"}}
    completion_start_time Nullable(DateTime64(3)),
    prompt_id Nullable(String),
    prompt_name Nullable(String),
    prompt_version Nullable(UInt16)
{{- end}}

{{define "metadata indexes"}}
    INDEX idx_res_metadata_key mapKeys(metadata) TYPE bloom_filter(0.01) GRANULARITY 1,
    INDEX idx_res_metadata_value mapValues(metadata) TYPE bloom_filter(0.01) GRANULARITY 1
{{- end}}

CREATE TABLE IF NOT EXISTS traces{{.OnCluster}} (
    id String,
    timestamp DateTime64(3),
    name String,
    user_id Nullable(String),
    metadata Map(LowCardinality(String), String),
    release Nullable(String),
    version Nullable(String),
    project_id String,
    environment LowCardinality(String) DEFAULT 'default',
    public Bool,
    bookmarked Bool,
    tags Array(String),
    input Nullable(String) CODEC(ZSTD(3)),
    output Nullable(String) CODEC(ZSTD(3)),
    session_id Nullable(String),
    {{- template "stamps" 3}},
    INDEX idx_id id TYPE bloom_filter(0.001) GRANULARITY 1,
    {{- template "metadata indexes"}},
    INDEX idx_session_id session_id TYPE bloom_filter() GRANULARITY 1,
    INDEX idx_user_id user_id TYPE bloom_filter() GRANULARITY 1,
    INDEX idx_created_at created_at TYPE minmax GRANULARITY 1
) ENGINE = {{.Replicated}}ReplacingMergeTree(event_ts, is_deleted)
PARTITION BY toYYYYMM(timestamp)
PRIMARY KEY (project_id, toDate(timestamp))
ORDER BY (project_id, toDate(timestamp), id);

CREATE TABLE IF NOT EXISTS observations{{.OnCluster}} (
    id String,
    trace_id String,
    project_id String,
    environment LowCardinality(String) DEFAULT 'default',
    {{- template "observation body"}},
    {{- template "observation prompt"}},
    {{- template "stamps" 3}},
    {{- template "pricing tier"}},
    tool_definitions Map(String, String) DEFAULT map(),
    tool_calls Array(String) DEFAULT [],
    tool_call_names Array(String) DEFAULT [],
    INDEX idx_id id TYPE bloom_filter() GRANULARITY 1,
    INDEX idx_trace_id trace_id TYPE bloom_filter() GRANULARITY 1,
    {{- template "metadata indexes"}},
    INDEX idx_created_at created_at TYPE minmax GRANULARITY 1
) ENGINE = {{.Replicated}}ReplacingMergeTree(event_ts, is_deleted)
PARTITION BY toYYYYMM(start_time)
PRIMARY KEY (project_id, type, toDate(start_time))
ORDER BY (project_id, type, toDate(start_time), id);

CREATE TABLE IF NOT EXISTS observations_batch_staging{{.OnCluster}} (
    id String,
    trace_id String,
    project_id String,
    {{- template "observation body"}},
    {{- template "pricing tier"}},
    {{- template "tools"}},
    {{- template "observation prompt"}},
    {{- template "stamps" 3}},
    s3_first_seen_timestamp DateTime64(3),
    environment LowCardinality(String) DEFAULT 'default',
    {{- template "attribution"}}
) ENGINE = {{.Replicated}}ReplacingMergeTree(event_ts, is_deleted)
PARTITION BY toStartOfInterval(s3_first_seen_timestamp, INTERVAL 3 MINUTE)
PRIMARY KEY (project_id, toDate(s3_first_seen_timestamp))
ORDER BY (project_id, toDate(s3_first_seen_timestamp), trace_id, id)
TTL toDateTime(s3_first_seen_timestamp) + INTERVAL 48 HOUR
SETTINGS ttl_only_drop_parts = 1;

CREATE TABLE IF NOT EXISTS scores{{.OnCluster}} (
    id String,
    timestamp DateTime64(3),
    project_id String,
    environment LowCardinality(String) DEFAULT 'default',
    trace_id Nullable(String),
    session_id Nullable(String),
    dataset_run_id Nullable(String),
    observation_id Nullable(String),
    name String,
    value Float64,
    source String,
    comment Nullable(String) CODEC(ZSTD(1)),
    metadata Map(LowCardinality(String), String),
    author_user_id Nullable(String),
    config_id Nullable(String),
    data_type String,
    string_value Nullable(String),
    queue_id Nullable(String),
    {{- template "stamps" 3}},
    execution_trace_id Nullable(String),
    long_string_value String CODEC(ZSTD(3)),
    {{- template "attribution"}},
    INDEX idx_id id TYPE bloom_filter(0.001) GRANULARITY 1,
    INDEX idx_project_trace_observation (project_id, trace_id, observation_id) TYPE bloom_filter(0.001) GRANULARITY 1,
    INDEX idx_project_session (project_id, session_id) TYPE bloom_filter(0.001) GRANULARITY 1,
    INDEX idx_project_dataset_run (project_id, dataset_run_id) TYPE bloom_filter(0.001) GRANULARITY 1,
    INDEX idx_created_at created_at TYPE minmax GRANULARITY 1
) ENGINE = {{.Replicated}}ReplacingMergeTree(event_ts, is_deleted)
PARTITION BY toYYYYMM(timestamp)
PRIMARY KEY (project_id, toDate(timestamp), name)
ORDER BY (project_id, toDate(timestamp), name, id);

CREATE TABLE IF NOT EXISTS dataset_run_items_rmt{{.OnCluster}} (
    id String,
    project_id String,
    dataset_run_id String,
    dataset_item_id String,
    dataset_id String,
    trace_id String,
    observation_id Nullable(String),
    error Nullable(String),
    created_at DateTime64(3) DEFAULT now(),
    updated_at DateTime64(3) DEFAULT now(),
    dataset_run_name String,
    dataset_run_description Nullable(String),
    dataset_run_metadata Map(LowCardinality(String), String),
    dataset_run_created_at DateTime64(3),
    dataset_item_input Nullable(String) CODEC(ZSTD(3)),
    dataset_item_expected_output Nullable(String) CODEC(ZSTD(3)),
    dataset_item_metadata Map(LowCardinality(String), String),
    event_ts DateTime64(3),
    is_deleted UInt8,
    dataset_item_version Nullable(DateTime64(3)),
    INDEX idx_dataset_item dataset_item_id TYPE bloom_filter(0.001) GRANULARITY 1,
    INDEX idx_trace_id trace_id TYPE bloom_filter(0.001) GRANULARITY 1
) ENGINE = {{.Replicated}}ReplacingMergeTree(event_ts, is_deleted)
ORDER BY (project_id, dataset_id, dataset_run_id, id);

CREATE TABLE IF NOT EXISTS blob_storage_file_log{{.OnCluster}} (
    id String,
    project_id String,
    entity_type String,
    entity_id String,
    event_id String,
    bucket_name String,
    bucket_path String,
    {{- template "stamps" 3}}
) ENGINE = {{.Replicated}}ReplacingMergeTree(event_ts, is_deleted)
ORDER BY (project_id, entity_type, entity_id, event_id);

{{/* The costs whose key holds one of some words, added up. The sum is capped, as an overflow would fail the whole insert. */}}
{{define "cost of" -}}
    greatest(toDecimal128('-999999.999999', 12), least(toDecimal128('999999.999999', 12),
        arraySum(mapValues(mapFilter((key, cost) -> multiSearchAnyCaseInsensitive(key, {{.}}), cost_details)))))
{{- end}}

{{/* The argument is the codec of input and output. */}}
{{define "event columns"}}
    project_id String,
    trace_id String,
    span_id String,
    parent_span_id String,
    start_time DateTime64(6),
    end_time Nullable(DateTime64(6)),
    name String,
    type LowCardinality(String),
    environment LowCardinality(String) DEFAULT 'default',
    version String,
    release String,
    trace_name String,
    user_id String,
    session_id String,
    tags Array(String),
    level LowCardinality(String),
    status_message String,
    completion_start_time Nullable(DateTime64(6)),
    is_app_root Bool DEFAULT false,
    bookmarked Bool DEFAULT false,
    public Bool DEFAULT false,
    prompt_id String,
    prompt_name String,
    prompt_version Nullable(UInt16),
    model_id String,
    provided_model_name String,
    model_parameters String,
    {{- template "usage and cost"}},
    calculated_input_cost Decimal(18, 12) MATERIALIZED {{template "cost of" "['input']"}},
    calculated_output_cost Decimal(18, 12) MATERIALIZED {{template "cost of" "['output']"}},
    calculated_total_cost Decimal(18, 12) MATERIALIZED {{template "cost of" "['input', 'output']"}},
    total_cost Decimal(18, 12) ALIAS cost_details['total'],
    {{- template "pricing tier"}},
    {{- template "tools"}},
    input String {{.}},
    input_length UInt64 MATERIALIZED lengthUTF8(input),
    output String {{.}},
    output_length UInt64 MATERIALIZED lengthUTF8(output),
    metadata_names Array(String),
    metadata_values Array(String),
    experiment_id String,
    experiment_name String,
    experiment_metadata_names Array(String),
    experiment_metadata_values Array(String),
    experiment_description String,
    experiment_dataset_id String,
    experiment_item_id String,
    experiment_item_version Nullable(DateTime64(6)),
    experiment_item_expected_output String,
    experiment_item_metadata_names Array(String),
    experiment_item_metadata_values Array(String),
    experiment_item_root_span_id String,
    source LowCardinality(String),
    service_name String,
    service_version String,
    scope_name String,
    scope_version String,
    telemetry_sdk_language LowCardinality(String),
    telemetry_sdk_name String,
    telemetry_sdk_version String,
    blob_storage_file_path String,
    event_bytes UInt64,
    {{- template "stamps" 6}},
    {{- template "attribution"}},
    INDEX idx_span_id span_id TYPE bloom_filter(0.01) GRANULARITY 1,
    INDEX idx_trace_id trace_id TYPE bloom_filter(0.01) GRANULARITY 1,
    INDEX idx_user_id user_id TYPE bloom_filter(0.01) GRANULARITY 1,
    INDEX idx_session_id session_id TYPE bloom_filter(0.01) GRANULARITY 1,
    INDEX idx_created_at created_at TYPE minmax GRANULARITY 1,
    INDEX idx_updated_at updated_at TYPE minmax GRANULARITY 1,
    INDEX idx_fts_metadata_names metadata_names TYPE text(tokenizer = splitByNonAlpha),
    INDEX idx_fts_metadata_values metadata_values TYPE text(tokenizer = splitByNonAlpha),
    INDEX idx_ngram_metadata_values arrayStringConcat(metadata_values) TYPE ngrambf_v1(4, 32000, 3, 0) GRANULARITY 2
{{- end}}

{{define "event storage"}}
ENGINE = {{.Replicated}}ReplacingMergeTree(event_ts, is_deleted)
PARTITION BY toYYYYMM(start_time)
PRIMARY KEY (project_id, toStartOfMinute(start_time), xxHash32(trace_id))
ORDER BY (project_id, toStartOfMinute(start_time), xxHash32(trace_id), span_id, start_time)
SAMPLE BY xxHash32(trace_id)
SETTINGS enable_full_text_index = 1, enable_block_number_column = 1, enable_block_offset_column = 1,
    prewarm_mark_cache = 1, prewarm_primary_key_cache = 1
{{- end}}

CREATE TABLE IF NOT EXISTS events_full{{.OnCluster}} (
    {{- template "event columns" "CODEC(ZSTD(3))"}},
    INDEX idx_fts_input_low lower(input) TYPE text(tokenizer = splitByNonAlpha),
    INDEX idx_fts_output_low lower(output) TYPE text(tokenizer = splitByNonAlpha),
    INDEX idx_ngram_name lower(name) TYPE ngrambf_v1(3, 4096, 2, 0) GRANULARITY 1,
    INDEX idx_ngram_trace_name lower(trace_name) TYPE ngrambf_v1(3, 4096, 2, 0) GRANULARITY 1,
    INDEX idx_ngram_user_id lower(user_id) TYPE ngrambf_v1(3, 4096, 2, 0) GRANULARITY 1,
    INDEX idx_ngram_session_id lower(session_id) TYPE ngrambf_v1(3, 4096, 2, 0) GRANULARITY 1
) {{template "event storage" .}}, index_granularity_bytes = '64Mi', merge_max_block_size_bytes = '64Mi';

CREATE TABLE IF NOT EXISTS events_core{{.OnCluster}} (
    {{- template "event columns" ""}},
    INDEX idx_provided_model_name provided_model_name TYPE bloom_filter(0.01) GRANULARITY 2,
    INDEX idx_experiment_id experiment_id TYPE bloom_filter(0.01) GRANULARITY 1,
    INDEX idx_metadata_names metadata_names TYPE bloom_filter(0.01) GRANULARITY 1
) {{template "event storage" .}};

CREATE MATERIALIZED VIEW IF NOT EXISTS events_core_mv{{.OnCluster}} TO events_core AS
SELECT * REPLACE (
    leftUTF8(input, 200) AS input,
    leftUTF8(output, 200) AS output,
    arrayMap(value -> leftUTF8(value, 200), metadata_values) AS metadata_values)
FROM events_full;

-- Langfuse's own record of its migrations.
CREATE TABLE IF NOT EXISTS schema_migrations{{.OnCluster}} (
    version Int64,
    dirty UInt8,
    sequence UInt64
) ENGINE = {{.Replicated}}MergeTree
ORDER BY sequence;
