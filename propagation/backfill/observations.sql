-- The observations that the table tasks names, in the form of staged rows. An observation that has changed since the
-- survey is left out.
SELECT
    o.* EXCEPT (start_time, event_ts),
    fromUnixTimestamp64Micro(clamp(t.time, 0, toInt64({max time}))) AS start_time,
    fromUnixTimestamp64Micro(t.copy_version) AS event_ts,
    t.ingestion_api_key, t.ingestion_sdk_name, t.ingestion_sdk_version
FROM (
    SELECT * FROM observations FINAL
    PREWHERE ({observation key}) IN (
        SELECT {observation key}
        FROM (SELECT project_id, type, fromUnixTimestamp64Micro(time) AS start_time, span_id AS id FROM tasks)
    )
) AS o
INNER JOIN (
    SELECT
        project_id AS project, trace_id AS trace, span_id, type AS kind, time, source_version, version AS copy_version,
        ingestion_api_key, ingestion_sdk_name, ingestion_sdk_version
    FROM tasks
) AS t
    ON t.project = o.project_id AND t.trace = o.trace_id AND t.span_id = o.id AND t.kind = o.type
    AND t.time = toUnixTimestamp64Micro(o.start_time) AND t.source_version = toUnixTimestamp64Micro(o.event_ts)
