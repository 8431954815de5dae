-- The new row keeps its version, so it outranks only the row that it copies: of equal versions the later insert wins.
INSERT INTO events_full
SELECT e.* REPLACE (
    item.run_id AS experiment_id,
    item.run_name AS experiment_name,
    item.description AS experiment_description,
    mapKeys(item.run_metadata) AS experiment_metadata_names,
    mapValues(item.run_metadata) AS experiment_metadata_values,
    item.dataset AS experiment_dataset_id,
    item.item_id AS experiment_item_id,
    item.item_version AS experiment_item_version,
    item.expected_output AS experiment_item_expected_output,
    mapKeys(item.item_metadata) AS experiment_item_metadata_names,
    mapValues(item.item_metadata) AS experiment_item_metadata_values,
    link.root_id AS experiment_item_root_span_id,
    greatest(e.updated_at, link.linked_at) AS updated_at
)
FROM (
    SELECT * FROM events_full
    PREWHERE {at span links}
    WHERE (span_id, _block_number, _block_offset) IN (SELECT span_id, block, block_offset FROM span_links)
) AS e
JOIN (
    SELECT
        project_id AS project, trace_id AS trace, span_id AS span, link_id, root_id, linked_at,
        toUInt8(span_id = root_id) AS is_root
    FROM span_links
) AS link ON link.project = e.project_id AND link.trace = e.trace_id AND link.span = e.span_id
LEFT JOIN (
    -- Each run item comes twice: whole for its root span, and for the other spans without texts that are too large to
    -- be copied into each. They are left out before the join can multiply them.
    SELECT
        project_id AS item_project, id AS item_link, for_root,
        dataset_id AS dataset, dataset_run_id AS run_id, dataset_run_name AS run_name,
        dataset_item_id AS item_id, dataset_item_version AS item_version,
        if(with_texts, ifNull(dataset_run_description, ''), '') AS description,
        if(with_texts, CAST(dataset_run_metadata, 'Map(String, String)'), map()) AS run_metadata,
        if(with_texts, ifNull(dataset_item_expected_output, ''), '') AS expected_output,
        if(with_texts, CAST(dataset_item_metadata, 'Map(String, String)'), map()) AS item_metadata
    FROM (
        SELECT *, arrayJoin([0, 1]) AS for_root,
            for_root OR byteSize(
                dataset_run_description, dataset_run_metadata, dataset_item_expected_output, dataset_item_metadata
            ) <= {max metadata bytes} AS with_texts
        FROM dataset_run_items_rmt
        PREWHERE ({run item key}) IN (SELECT project_id, link_dataset, link_run, link_id FROM span_links)
        WHERE is_deleted = 0
        LIMIT 1 BY project_id, id, for_root
    )
) AS item ON item.item_project = link.project AND item.item_link = link.link_id AND item.for_root = link.is_root
SETTINGS join_use_nulls = 0, join_algorithm = 'hash', query_plan_join_swap_table = 'false'
