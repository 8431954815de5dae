-- The row keeps its version, so it outranks only itself: of equal versions the later insert wins.
INSERT INTO events_full
SELECT e.* REPLACE (
    x.run_id AS experiment_id, x.run_name AS experiment_name, x.description AS experiment_description,
    mapKeys(x.run_metadata) AS experiment_metadata_names, mapValues(x.run_metadata) AS experiment_metadata_values,
    x.dataset AS experiment_dataset_id, x.item_id AS experiment_item_id, x.item_version AS experiment_item_version,
    x.expected AS experiment_item_expected_output,
    mapKeys(x.item_metadata) AS experiment_item_metadata_names, mapValues(x.item_metadata) AS experiment_item_metadata_values,
    m.root_id AS experiment_item_root_span_id, greatest(e.updated_at, m.linked_at) AS updated_at
)
FROM (
    SELECT * FROM events_full
    PREWHERE ({span key}) IN (SELECT {place key} FROM members AS p)
    WHERE (span_id, _block_number, _block_offset) IN (SELECT label, block, block_offset FROM members)
) AS e
JOIN (
    SELECT project_id AS project, id AS trace, label AS span, link_id, root_id, linked_at, toUInt8(label = root_id) AS is_root FROM members
) AS m ON m.project = e.project_id AND m.trace = e.trace_id AND m.span = e.span_id
LEFT JOIN (
    -- What is too large to be copied into every span is left out, for all but the root, before the join can multiply it.
    SELECT
        project_id AS item_project, id AS item_link, for_root,
        dataset_id AS dataset, dataset_run_id AS run_id, dataset_run_name AS run_name, dataset_item_id AS item_id, dataset_item_version AS item_version,
        if(whole, ifNull(dataset_run_description, ''), '') AS description,
        if(whole, CAST(dataset_run_metadata, 'Map(String, String)'), map()) AS run_metadata,
        if(whole, ifNull(dataset_item_expected_output, ''), '') AS expected,
        if(whole, CAST(dataset_item_metadata, 'Map(String, String)'), map()) AS item_metadata
    FROM (
        SELECT *, arrayJoin([0, 1]) AS for_root,
            for_root OR byteSize(dataset_run_description, dataset_run_metadata, dataset_item_expected_output, dataset_item_metadata) <= {copied bytes} AS whole
        FROM dataset_run_items_rmt
        PREWHERE (project_id, dataset_id, dataset_run_id, id) IN (SELECT project_id, link_dataset, link_run, link_id FROM members)
        WHERE is_deleted = 0
        LIMIT 1 BY project_id, id, for_root
    )
) AS x ON x.item_project = m.project AND x.item_link = m.link_id AND x.for_root = m.is_root
SETTINGS join_use_nulls = 0, join_algorithm = 'hash', query_plan_join_swap_table = 'false'
