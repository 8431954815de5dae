{{/* The table of calls, with the same columns in every write mode. */}}
{{define "select rows"}}
{{- if .Legacy}}
    SELECT project_id, trace_id, id AS span_id, ifNull(parent_observation_id, '') AS parent_span_id, type, level,
        start_time, end_time, ifNull(provided_model_name, '') AS sent_name, ifNull(internal_model_id, '') AS model_id,
        provided_usage_details, usage_details, cost_details,
        isNotNull(input) AS has_input, isNotNull(output) AS has_output
    FROM observations
{{- else}}
    SELECT project_id, trace_id, span_id, parent_span_id, type, level,
        start_time, end_time, provided_model_name AS sent_name, model_id,
        provided_usage_details, usage_details, cost_details,
        input_length > 0 AS has_input, output_length > 0 AS has_output
    FROM events_core
{{- end}}
{{- end}}

{{define "is recent"}}created_at >= {{.Since}} AND is_deleted = 0{{end}}

{{/* This reads only the sizes of two maps and the type, and spares most rows the reading of any other column. */}}
{{define "may be unpriced" -}}
    cost_details.size0 = 0 AND (usage_details.size0 > 0 OR {{template "is generation"}})
{{- end}}

{{define "is generation"}}type IN ('GENERATION', 'EMBEDDING'){{end}}

{{define "has no cost"}}empty(cost_details) AND model_id NOT IN free_models{{end}}

{{define "has tokens" -}}
    arrayExists(n -> n > 0, mapValues(usage_details)) AND (sent_name != '' OR {{template "is generation"}})
{{- end}}

{{/*
A finished call with a model and text, and without usage. It may still be a wrapper, which no column says.
If its model counts tokens it is one, since any other call would have been counted.
*/}}
{{define "has no usage" -}}
    empty(usage_details) AND {{template "is generation"}} AND empty(provided_usage_details) AND level != 'ERROR'
    AND sent_name != '' AND model_id NOT IN counting_models AND (has_output OR (has_input AND isNotNull(end_time)))
{{- end}}

{{/* One thread at a low priority, which spills to disk if a tenant has sent very many names. */}}
{{define "settings"}}
SETTINGS max_threads = 1, os_thread_priority = 10, max_execution_time = {{.MaxSeconds}},
    max_memory_usage = 536870912, max_bytes_before_external_group_by = 100000000, use_skip_indexes_if_final = 1,
    use_skip_indexes_if_final_exact_mode = 1, do_not_merge_across_partitions_select_final = 1
{{- end}}

{{/* The projects that may have unpriced calls. It also reads versions of rows that have been replaced. */}}
{{define "suspects"}}
SELECT project_id AS listed_id, max(empty(usage_details)) AS lacks_usage
FROM (
    {{- template "select rows" .}}
    PREWHERE {{template "may be unpriced"}}
    WHERE {{template "is recent" .}} AND project_id IN known_projects
)
WHERE {{template "has no cost"}} AND (({{template "has tokens"}}) OR ({{template "has no usage"}}))
GROUP BY project_id
{{template "settings" .}}
{{end}}

{{/* Each project's largest groups, with its totals. */}}
{{define "groups"}}
WITH
-- Propagation deletes the replaced rows of events_core. Those of observations stay until a merge.
candidates AS (
    {{- template "select rows" .}} {{if .Legacy}}FINAL{{else}}PREWHERE {{template "may be unpriced"}}{{end}}
    WHERE {{template "is recent" .}} AND project_id IN suspect_projects AND {{template "has no cost"}}
),

without_usage AS (
    SELECT cityHash64(project_id, trace_id, span_id)
    FROM candidates
    WHERE project_id IN projects_without_usage AND {{template "has no usage"}}
),

-- A wrapper is the parent of another model call, which is the one that is charged.
wrappers AS (
    SELECT cityHash64(project_id, trace_id, parent_span_id) AS parent
    FROM (
        {{- template "select rows" .}}
        WHERE {{template "is recent" .}} AND project_id IN projects_without_usage AND {{template "is generation"}}
    )
    WHERE parent IN without_usage
),

calls AS (
    SELECT project_id, trace_id, span_id, toDateTime64(start_time, 6) AS started,
        toValidUTF8(substring(sent_name, 1, {{.MaxNameBytes}})) AS shown_name,
        empty(usage_details) AS is_uncounted,
        multiIf(
            sent_name = '', '{{.NoModel}}',
            length(sent_name) > {{.MaxNameBytes}}, '{{.NameTooLong}}',
            model_id = '', '{{.NoPrice}}',
            is_uncounted, '{{.NoUsage}}',
            '{{.UsageNotPriced}}') AS why,
        arrayFilter((key, n) -> n > 0 AND key != 'total' AND length(key) <= {{.MaxKeyBytes}},
            CAST(mapKeys(usage_details), 'Array(String)'), mapValues(usage_details)) AS used_keys,
        -- A model that has been called with one side needs a price for both, or the other would be free in later calls.
        if(type = 'EMBEDDING', ['input'], ['input', 'output']) AS sides,
        multiIf(
            is_uncounted OR hasAny(used_keys, sides), arrayConcat(sides, used_keys),
            empty(used_keys), ['total'],
            used_keys) AS needed_keys
    FROM candidates
    WHERE ({{template "has tokens"}})
        OR ({{template "has no usage"}} AND project_id IN projects_without_usage
            AND cityHash64(project_id, trace_id, span_id) NOT IN wrappers)
),

all_groups AS (
    SELECT project_id, shown_name, why, toInt64(count()) AS call_count, min(started) AS earliest, max(started) AS latest,
        groupUniqArrayArray({{.MaxKeys}})(needed_keys) AS some_keys, max(is_uncounted) AS any_uncounted,
        argMaxIf([trace_id, span_id], started, why IN ('{{.NoModel}}', '{{.NameTooLong}}')
            AND greatest(length(trace_id), length(span_id)) <= {{.MaxIDBytes}}) AS example
    FROM calls
    GROUP BY project_id, shown_name, why
)

SELECT project_id, project_groups, project_calls, -g.1 AS calls, g.2 AS model, g.3 AS cause, g.4 AS first_start,
    g.5 AS last_start, arraySort(g.6) AS usage_keys, g.7 AS uncounted, g.8[1] AS trace_id, g.8[2] AS span_id
FROM (
    SELECT project_id, toInt64(count()) AS project_groups, sum(call_count) AS project_calls,
        groupArraySorted({{.MaxGroups}})(
            (-call_count, shown_name, why, earliest, latest, some_keys, any_uncounted, example)) AS largest
    FROM all_groups
    GROUP BY project_id
)
ARRAY JOIN largest AS g
{{template "settings" .}}
{{end}}
