-- A lookup names thousands of scattered keys and reads a granule for each, so granules are small, and a granule
-- of keys fills a block on disk by itself. Hashes do not compress.
CREATE TABLE IF NOT EXISTS tracefold_summaries{{.OnCluster}} (
    key UInt64 CODEC(NONE),
    project_id LowCardinality(String),
    kind LowCardinality(String),
    id String,
    part String,
    sequence UInt64,
    time DateTime64(6),
    data String
) ENGINE = {{.Replicated}}ReplacingMergeTree(sequence)
PRIMARY KEY key
ORDER BY (key, project_id, kind, id, part)
SETTINGS index_granularity = 256, min_compress_block_size = 2048;
