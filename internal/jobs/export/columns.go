package export

import (
	"fmt"
	"slices"

	"github.com/tracefold/tracefold/internal/base/row"
)

// directory is a table as it is exported.
type directory struct {
	name, table string
	// time is the column that puts a row in its window, and identity the columns that tell one entity from another.
	time, identity string
	// daily says that the table's sort key has only the day of time, so that versions of a row can lie hours apart.
	daily bool
	// groups holds the columns by field group. The columns under "" are there whatever the format.
	groups map[string][]column
}

// column is a column of an exported file.
type column struct {
	name, sql string
	// cell returns a pointer to a value of the column's type.
	cell func() any
}

// price is an amount that the text formats give as a string.
type price struct{ *row.Money }

// expression returns one column that SQL computes. It is a list so that it can be joined with stored columns.
func expression[T any](name, sql string) []column {
	return []column{{name, sql, func() any { return new(T) }}}
}

// stored returns columns that are exported as the table has them.
func stored[T any](names ...string) (columns []column) {
	for _, name := range names {
		columns = append(columns, expression[T](name, name)...)
	}
	return columns
}

// flattened pairs the arrays of names and values that the events tables have in place of a map.
func flattened(name string) []column {
	const pairs = "mapFromArrays(%[1]s_names, arrayResize(%[1]s_values, length(%[1]s_names)))"
	return expression[row.Map[string]](name, fmt.Sprintf(pairs, name))
}

func seconds(name, end string) []column {
	return expression[*float64](name, "(toUnixTimestamp64Micro("+end+") - toUnixTimestamp64Micro(start_time)) / 1e6")
}

// unitPrice is what the row was charged for one unit. It comes from the row, since the price list may have changed.
func unitPrice(key, charged string) []column {
	const sql = `if(
		empty(provided_cost_details) AND mapContains(cost_details, '%[1]s') AND usage_details['%[1]s'] > 0 AND %[2]s,
		toDecimal64(toDecimal128(cost_details['%[1]s'], 12) / greatest(usage_details['%[1]s'], 1), 12), NULL)`
	return expression[price](key+"_price", fmt.Sprintf(sql, key, charged))
}

var (
	// A total that only adds up other costs has no price.
	prices = slices.Concat(
		unitPrice("input", "1"),
		unitPrice("output", "1"),
		unitPrice("total", "length(cost_details) = 1"),
	)
	stamps  = stored[row.Time]("created_at", "updated_at")
	details = slices.Concat(
		stored[row.Map[uint64]]("usage_details"),
		stored[row.Map[row.Money]]("cost_details"),
	)
	timeGroup   = slices.Concat(stored[*row.Time]("completion_start_time"), stamps)
	metricGroup = slices.Concat(
		seconds("latency", "end_time"),
		seconds("time_to_first_token", "completion_start_time"),
	)
	toolGroup = slices.Concat(
		stored[row.Map[string]]("tool_definitions"),
		stored[[]string]("tool_calls", "tool_call_names"),
	)
)

var events = &directory{
	name: "observations_v2", table: row.EventsFull, time: "start_time", identity: "trace_id, span_id",
	groups: map[string][]column{
		"core": slices.Concat(
			expression[string]("id", "span_id"),
			stored[string]("trace_id"),
			stored[row.Time]("start_time"),
			stored[*row.Time]("end_time"),
			stored[string]("project_id"),
			expression[string]("parent_observation_id", "parent_span_id"),
			stored[string]("type"),
		),
		"basic": slices.Concat(
			stored[string]("name", "level", "status_message", "version", "environment"),
			stored[bool]("bookmarked", "public"),
			stored[string]("user_id", "session_id"),
			expression[bool]("is_root_observation", "toBool("+row.IsRoot+")"),
		),
		"time":     timeGroup,
		"io":       stored[string]("input", "output"),
		"metadata": flattened("metadata"),
		"model":    stored[string]("provided_model_name", "model_id", "model_parameters"),
		"usage": slices.Concat(
			details,
			expression[row.Money]("total_cost", "cost_details['total']"),
			stored[*string]("usage_pricing_tier_id", "usage_pricing_tier_name"),
		),
		"prompt":  slices.Concat(stored[string]("prompt_id", "prompt_name"), stored[*uint16]("prompt_version")),
		"metrics": metricGroup,
		"tools":   toolGroup,
		"trace_context": slices.Concat(
			stored[[]string]("tags"),
			stored[string]("release"),
			expression[string]("trace_name", "if(trace_name = '' AND "+row.IsRoot+", name, trace_name)"),
		),
		"experiment": slices.Concat(
			stored[string]("experiment_id", "experiment_name", "experiment_description"),
			flattened("experiment_metadata"),
			stored[string]("experiment_dataset_id", "experiment_item_id"),
			stored[*row.Time]("experiment_item_version"),
			stored[string]("experiment_item_expected_output", "experiment_item_root_span_id"),
			flattened("experiment_item_metadata"),
		),
	},
}

var observations = &directory{
	name: "observations", table: row.Observations, time: "start_time", identity: "id", daily: true,
	groups: map[string][]column{
		"core": slices.Concat(
			stored[string]("id", "trace_id"),
			stored[row.Time]("start_time"),
			stored[*row.Time]("end_time"),
			stored[string]("project_id"),
			stored[*string]("parent_observation_id"),
			stored[string]("type"),
		),
		"basic": slices.Concat(
			stored[string]("name", "level"),
			stored[*string]("status_message", "version"),
			stored[string]("environment"),
		),
		"time":     timeGroup,
		"io":       stored[*string]("input", "output"),
		"metadata": stored[row.Map[string]]("metadata"),
		"model": slices.Concat(
			stored[*string]("provided_model_name"),
			expression[*string]("model_id", "internal_model_id"),
			stored[*string]("model_parameters"),
		),
		"usage": slices.Concat(
			details,
			stored[*row.Money]("total_cost"),
			stored[*string]("usage_pricing_tier_name"),
		),
		"prompt":  slices.Concat(stored[*string]("prompt_id", "prompt_name"), stored[*uint16]("prompt_version")),
		"metrics": metricGroup,
		"tools":   toolGroup,
	},
}

var traces = &directory{
	name: "traces", table: row.Traces, time: "timestamp", identity: "id", daily: true,
	groups: map[string][]column{
		"": slices.Concat(
			stored[string]("id"),
			stored[row.Time]("timestamp"),
			stored[string]("name", "environment", "project_id"),
			stored[row.Map[string]]("metadata"),
			stored[*string]("user_id", "session_id", "release", "version"),
			stored[bool]("public", "bookmarked"),
			stored[[]string]("tags"),
			stored[*string]("input", "output"),
			stamps,
		),
	},
}

var scores = &directory{
	name: "scores", table: row.Scores, time: "timestamp", identity: "id", daily: true,
	groups: map[string][]column{
		"": slices.Concat(
			stored[string]("id"),
			stored[row.Time]("timestamp"),
			stored[string]("project_id", "environment"),
			stored[*string]("trace_id", "observation_id", "session_id", "dataset_run_id"),
			stored[string]("name"),
			expression[*float64]("value", "if(isFinite(value), value, NULL)"),
			stored[string]("source"),
			stored[*string]("comment"),
			stored[string]("data_type"),
			stored[*string]("string_value"),
			stamps,
			stored[string]("long_string_value"),
			stored[row.Map[string]]("metadata"),
			stored[*string]("config_id", "author_user_id", "queue_id"),
		),
	},
}

// columns follows the order of the groups, except that input and output, and then the prices, come last.
func (d *directory) columns(groups []string) []column {
	if fixed := d.groups[""]; fixed != nil {
		return fixed
	}
	var columns, io, priced []column
	for _, group := range groups {
		if group == "io" {
			io = d.groups[group]
			continue
		}
		if group == "model" {
			priced = prices
		}
		columns = append(columns, d.groups[group]...)
	}
	return slices.Concat(columns, io, priced)
}
