package query

import (
	"fmt"

	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/rules/filter"
)

// These aggregates choose among the spans of a trace. They depend on what the spans say, and not on when they came.

const (
	// spanClass is 0 for the span that stands for a trace of the batch API, 1 for any other without a parent,
	// 2 for the root of an application, and 3 for the rest.
	spanClass = "multiIf(parent_span_id = '', 1 - " + isTraceSpan + ", is_app_root OR " + isMarkedRoot + ", 2, 3)"
	// spanRank is lowest for the span whose value the trace takes.
	spanRank = "(" + spanClass + ", start_time, span_id)"

	// These read row.Marks.
	isMarkedRoot = "position(blob_storage_file_path, '" + row.MarksStart + row.RootMark + "') > 0"
	spanMarks    = "extract(blob_storage_file_path, '" + row.MarksStart + ".*')"
	traceEntries = "toUInt32OrZero(extract(blob_storage_file_path, '" + row.MetadataMark + "([0-9]+)$'))"
)

// firstIf is the value of the highest span that has one and meets a condition.
func firstIf(sql, condition string) string {
	return fmt.Sprintf("argMinIf(%s, %s, notEmpty(%[1]s) AND %[3]s)", sql, spanRank, condition)
}

func first(sql string) string { return firstIf(sql, "1") }

// ofTop is a value of a trace's top span: its root, else its application's root, else its earliest span whose
// parent is absent. Where every parent is there, in a cycle, it is the earliest span.
func ofTop(sql string) string { return ofTopIf(sql, "1") }

// ofTopIf is ofTop for a trace whose spans all meet a condition. It spares the work of gathering the others.
func ofTopIf(sql, condition string) string {
	spans := fmt.Sprintf("arraySort(groupArrayIf((%s, start_time, span_id, parent_span_id, %s), %s))",
		spanClass, sql, condition)
	// A lambda that looked for each parent would copy the ids once for every span.
	absentParent := fmt.Sprintf("arrayExcept(%[1]s.4, %[1]s.3)[1]", spans)
	position := fmt.Sprintf("if(%[1]s[1].1 < 3, 1, greatest(1, indexOf(%[1]s.4, %[2]s)))", spans, absentParent)
	return fmt.Sprintf("%s[%s].5", spans, position)
}

var (
	// traceName is one that a span gave the trace, else that of its top span.
	traceName = fmt.Sprintf("multiIf(%[1]s != '', %[1]s, %[2]s != '', %[2]s, %[3]s)",
		first("trace_name"), firstIf("name", "parent_span_id = ''"), ofTopIf("name", "trace_name = ''"))
	traceVersion = firstIf("version", hasTraceFields)
	// traceTags are those of the highest span as it listed them, and then those of the others in order.
	traceTags = fmt.Sprintf("arrayDistinct(arrayConcat(%s, arraySort(groupUniqArrayArray(tags))))", first("tags"))
)

// traceSources lists, from the highest, the spans that may contribute to a trace's input, output and metadata, if
// the top span is added. Of the spans that set the same things, as all do where an SDK propagates metadata, one is
// enough.
var traceSources = func() string {
	sets := fmt.Sprintf("if(parent_span_id = '', sipHash64(span_id), sipHash64(%s, arraySlice(metadata_names, 1, %s)))",
		spanMarks, traceEntries)
	spans := fmt.Sprintf("arraySort(groupArrayIf((%s, start_time, span_id, %s), parent_span_id = '' OR %s != ''))",
		spanClass, sets, spanMarks)
	return fmt.Sprintf("arrayFilter((id, repeat) -> repeat = 1, %[1]s.3, arrayEnumerateUniq(%[1]s.4))", spans)
}()

// testTraceMetadata tests the value that trace.content shows under a name.
func testTraceMetadata(r *request, c filter.Condition) string {
	position := "indexOf(metadata_names, " + r.parameters.Text(c.Key) + ")"
	holds := "(" + testMetadata(r, c) + ")"
	isForTrace := position + " <= " + traceEntries
	// What a span set for the trace comes first, and then what the spans without a parent have themselves.
	firstResult := fmt.Sprintf("argMinOrNullIf(%s, (NOT %s, %s), %s > 0 AND (%[2]s OR parent_span_id = ''))",
		holds, "("+isForTrace+")", spanRank, position)
	// Unlike ifNull, if works out its last argument only where it needs it.
	return fmt.Sprintf("if(isNotNull(%[1]s), %[1]s, %[2]s)", firstResult, ofTop(holds))
}
