CREATE TABLE IF NOT EXISTS tracefold_summaries{{.OnCluster}} (
    key UInt64 CODEC(NONE),
    project_id LowCardinality(String),
    kind LowCardinality(String),
    id String,
    part String,
    sequence UInt64,
    data String
) ENGINE = {{.Replicated}}ReplacingMergeTree(sequence)
PRIMARY KEY key
ORDER BY (key, project_id, kind, id, part);
