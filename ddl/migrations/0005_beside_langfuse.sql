-- Langfuse's worker propagates all that lies in its own staging table, so ours is another with the same columns.
-- The version is part of the order, so that no merge takes a row away between its choice and its copy.
CREATE TABLE IF NOT EXISTS tracefold_staging{{.OnCluster}} AS observations_batch_staging
ENGINE = {{.Replicated}}ReplacingMergeTree(event_ts, is_deleted)
PARTITION BY toStartOfInterval(s3_first_seen_timestamp, INTERVAL 3 MINUTE)
PRIMARY KEY (project_id, toDate(s3_first_seen_timestamp))
ORDER BY (project_id, toDate(s3_first_seen_timestamp), trace_id, id, event_ts)
TTL toDateTime(s3_first_seen_timestamp) + INTERVAL 48 HOUR
SETTINGS ttl_only_drop_parts = 1;

-- The requests whose evaluations have been queued, each as a hash. The arrival leads, so that a lookup reads little.
CREATE TABLE IF NOT EXISTS tracefold_evaluated{{.OnCluster}} (
    arrival DateTime64(6),
    key UInt64 CODEC(NONE)
) ENGINE = {{.Replicated}}ReplacingMergeTree
PARTITION BY toYYYYMM(arrival)
ORDER BY (arrival, key)
TTL toDateTime(arrival) + INTERVAL 400 DAY
SETTINGS ttl_only_drop_parts = 1;
