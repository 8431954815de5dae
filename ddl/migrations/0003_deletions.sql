-- What has been deleted, by a digest of its kind and id, so that not even the id is kept.
CREATE TABLE IF NOT EXISTS tracefold_deletions{{.OnCluster}} (
    project_id LowCardinality(String),
    digest String CODEC(NONE),
    through DateTime64(6)
) ENGINE = {{.Replicated}}ReplacingMergeTree(through)
ORDER BY (project_id, digest)
SETTINGS index_granularity = 256, min_compress_block_size = 4096;
