-- Each installation's last checkpoint, which the bucket has too. A restored backup brings an older one back, which
-- says from when events are missing.
CREATE TABLE IF NOT EXISTS tracefold_checkpoints{{.OnCluster}} (
    installation String,
    sequence UInt64,
    stored_through DateTime64(6, 'UTC')
) ENGINE = {{.Replicated}}ReplacingMergeTree(sequence)
ORDER BY installation;
