-- This statement is eventrow.FromStaged in SQL. A test keeps the two equal.
INSERT INTO events_full (
    project_id, trace_id, span_id, parent_span_id,
    start_time, end_time, name, type, environment, version,
    release, trace_name, user_id, session_id, tags, public, bookmarked,
    level, status_message, completion_start_time,
    prompt_id, prompt_name, prompt_version,
    model_id, provided_model_name, model_parameters,
    provided_usage_details, usage_details, provided_cost_details, cost_details,
    usage_pricing_tier_id, usage_pricing_tier_name,
    tool_definitions, tool_calls, tool_call_names, input, output,
    metadata_names, metadata_values, source, event_bytes,
    created_at, updated_at, event_ts,
    ingestion_api_key, ingestion_sdk_name, ingestion_sdk_version
)
WITH
    concat('{root prefix}', s.trace_id) AS root_id,
    s.id = root_id AS is_root,
    -- The root stands for its trace, so it has the trace's metadata already.
    if(is_root, map(), t.metadata) AS trace_metadata
SELECT
    s.project_id, s.trace_id, s.id, if(is_root, '', ifNull(s.parent_observation_id, root_id)),
    s.start_time, s.end_time, s.name, s.type, s.environment, coalesce(s.version, t.version, ''),
    ifNull(t.release, ''), t.name, ifNull(t.user_id, ''), ifNull(t.session_id, ''), t.tags, t.public,
    t.bookmarked AND ifNull(s.parent_observation_id, '') = '',
    s.level, ifNull(s.status_message, ''), s.completion_start_time,
    ifNull(s.prompt_id, ''), ifNull(s.prompt_name, ''), s.prompt_version,
    ifNull(s.internal_model_id, ''), ifNull(s.provided_model_name, ''), ifNull(s.model_parameters, '{}'),
    s.provided_usage_details, s.usage_details, s.provided_cost_details, s.cost_details,
    s.usage_pricing_tier_id, s.usage_pricing_tier_name,
    s.tool_definitions, s.tool_calls, s.tool_call_names, ifNull(s.input, ''), ifNull(s.output, ''),
    arrayConcat(CAST(mapKeys(s.metadata), 'Array(String)'), mapKeys(trace_metadata)),
    arrayConcat(mapValues(s.metadata), mapValues(trace_metadata)),
    if(mapContains(s.metadata, 'resourceAttributes'), 'otel-{source suffix}', 'ingestion-api-{source suffix}'),
    -- A value of a column that its part stores sparsely would count 8 bytes more.
    byteSize(
        materialize(s.name), materialize(s.status_message), materialize(s.model_parameters), materialize(s.input),
        materialize(s.output), s.metadata, trace_metadata, s.tool_definitions, s.tool_calls
    ),
    s.created_at, greatest(s.updated_at, t.updated_at),
    -- A row with newer trace fields must outrank the same span with older ones.
    fromUnixTimestamp64Micro(toUnixTimestamp64Micro(s.event_ts) + r.revision),
    s.ingestion_api_key, s.ingestion_sdk_name, s.ingestion_sdk_version
FROM ({spans}) AS s
LEFT JOIN (
    -- What is too large to be copied into every span is left out before the join can multiply it.
    SELECT
        project_id, id, name, public, bookmarked, updated_at,
        if(length(newest.user_id) <= {max field bytes}, newest.user_id, NULL) AS user_id,
        if(length(newest.session_id) <= {max field bytes}, newest.session_id, NULL) AS session_id,
        if(length(newest.release) <= {max field bytes}, newest.release, NULL) AS release,
        if(length(newest.version) <= {max field bytes}, newest.version, NULL) AS version,
        if({tag bytes} <= {max field bytes}, newest.tags, []) AS tags,
        if(
            byteSize(newest.metadata) <= {max metadata bytes}, CAST(newest.metadata, 'Map(String, String)'), map()
        ) AS metadata
    FROM (
        SELECT
            project_id, id, name, user_id, session_id, release, version, tags, public, bookmarked, metadata,
            updated_at, is_deleted
        FROM traces
        -- The primary key ends before the id, which only a skip index can find.
        PREWHERE {at trace refs} AND id IN (SELECT id FROM trace_refs)
        ORDER BY event_ts DESC
        LIMIT 1 BY project_id, id
    ) AS newest
    WHERE is_deleted = 0
) AS t ON t.project_id = s.project_id AND t.id = s.trace_id
LEFT JOIN trace_refs AS r ON r.project_id = s.project_id AND r.id = s.trace_id
SETTINGS join_use_nulls = 0, join_algorithm = 'hash', query_plan_join_swap_table = 'false'
