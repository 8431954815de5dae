-- The traces that the table tasks names, each as the staged row of its root span. This is entity.TraceAsSpan in SQL,
-- and a test keeps the two equal. A trace that has changed since the survey is left out.
SELECT
    r.project_id AS project_id, t.span_id AS id, r.id AS trace_id, 'SPAN' AS type, 'DEFAULT' AS level,
    r.name AS name, r.environment AS environment, r.version AS version,
    r.metadata AS metadata, r.input AS input, r.output AS output,
    r.created_at AS created_at, r.updated_at AS updated_at,
    fromUnixTimestamp64Micro(clamp(t.time, 0, toInt64({max time}))) AS start_time,
    fromUnixTimestamp64Micro(t.version) AS event_ts,
    t.ingestion_api_key AS ingestion_api_key,
    t.ingestion_sdk_name AS ingestion_sdk_name,
    t.ingestion_sdk_version AS ingestion_sdk_version,
    -- A trace has none of the remaining columns.
    CAST(NULL, 'Nullable(String)') AS no_text,
    no_text AS parent_observation_id, no_text AS status_message, no_text AS prompt_id, no_text AS prompt_name,
    no_text AS internal_model_id, no_text AS provided_model_name, no_text AS model_parameters,
    no_text AS usage_pricing_tier_id, no_text AS usage_pricing_tier_name,
    CAST(NULL, 'Nullable(DateTime64(3))') AS end_time, end_time AS completion_start_time,
    CAST(NULL, 'Nullable(UInt16)') AS prompt_version,
    CAST(map(), 'Map(String, UInt64)') AS usage_details, usage_details AS provided_usage_details,
    CAST(map(), 'Map(String, Decimal(18, 12))') AS cost_details, cost_details AS provided_cost_details,
    CAST(map(), 'Map(String, String)') AS tool_definitions,
    emptyArrayString() AS tool_calls, tool_calls AS tool_call_names
FROM (
    SELECT * FROM traces FINAL
    PREWHERE ({trace key}) IN (
        SELECT {trace key}
        FROM (SELECT project_id, fromUnixTimestamp64Micro(time) AS timestamp, trace_id AS id FROM tasks)
    )
) AS r
INNER JOIN tasks AS t ON t.project_id = r.project_id AND t.trace_id = r.id
    AND t.time = toUnixTimestamp64Micro(r.timestamp) AND t.source_version = toUnixTimestamp64Micro(r.event_ts)
