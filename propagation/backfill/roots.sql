-- The traces that the table tasks names, each as the staged row of its root span: see entity.TraceAsSpan.
SELECT
    r.project_id AS project_id, t.span_id AS id, r.id AS trace_id, 'SPAN' AS type, 'DEFAULT' AS level,
    r.name AS name, r.environment AS environment, r.version AS version, r.metadata AS metadata, r.input AS input, r.output AS output,
    r.created_at AS created_at, r.updated_at AS updated_at,
    fromUnixTimestamp64Micro(clamp(t.time, 0, toInt64({max time}))) AS start_time, fromUnixTimestamp64Micro(t.version) AS event_ts,
    t.ingestion_api_key AS ingestion_api_key, t.ingestion_sdk_name AS ingestion_sdk_name, t.ingestion_sdk_version AS ingestion_sdk_version,
    CAST(NULL, 'Nullable(String)') AS unset, CAST(NULL, 'Nullable(DateTime64(3))') AS never, CAST(NULL, 'Nullable(UInt16)') AS prompt_version,
    unset AS parent_observation_id, unset AS status_message, unset AS prompt_id, unset AS prompt_name, unset AS internal_model_id,
    unset AS provided_model_name, unset AS model_parameters, unset AS usage_pricing_tier_id, unset AS usage_pricing_tier_name,
    never AS end_time, never AS completion_start_time,
    CAST(map(), 'Map(String, UInt64)') AS usage_details, usage_details AS provided_usage_details,
    CAST(map(), 'Map(String, Decimal(18, 12))') AS cost_details, cost_details AS provided_cost_details,
    CAST(map(), 'Map(String, String)') AS tool_definitions, emptyArrayString() AS tool_calls, tool_calls AS tool_call_names
FROM (
    SELECT * FROM traces FINAL
    PREWHERE (project_id, toDate(timestamp), id) IN (SELECT project_id, toDate(fromUnixTimestamp64Micro(time)), trace_id FROM tasks)
) AS r
INNER JOIN tasks AS t ON t.project_id = r.project_id AND t.trace_id = r.id
    AND t.time = toUnixTimestamp64Micro(r.timestamp) AND t.source_version = toUnixTimestamp64Micro(r.event_ts)
