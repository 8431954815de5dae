-- What each scheduled export has seen, as hashes. A mark counts once the run with its batch is finished.
CREATE TABLE IF NOT EXISTS tracefold_export_marks{{.OnCluster}} (
    export String,
    kind LowCardinality(String),
    minute DateTime('UTC'),
    mark UInt64 CODEC(NONE),
    batch UInt64
) ENGINE = {{.Replicated}}MergeTree
PARTITION BY export
ORDER BY (kind, minute);

CREATE TABLE IF NOT EXISTS tracefold_export_runs{{.OnCluster}} (
    export String,
    number UInt64,
    revision UInt64,
    finished_batch UInt64,
    data String
) ENGINE = {{.Replicated}}ReplacingMergeTree(revision)
PARTITION BY export
ORDER BY number;
