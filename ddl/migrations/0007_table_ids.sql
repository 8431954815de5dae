-- The UUID that each table had when `migrate` last found it sound. A backup brings these rows back, and RESTORE gives
-- every table a new UUID. So a table that is listed only under other UUIDs has been restored.
CREATE TABLE IF NOT EXISTS tracefold_table_ids{{.OnCluster}} (
    name String,
    id String
) ENGINE = {{.Replicated}}ReplacingMergeTree
ORDER BY (name, id);
