package avro

import (
	_ "embed"

	"github.com/tracefold/tracefold/internal/base/row"
)

// UnpricedSurvey is a record of the status topic: the stored model calls that have no cost.
type UnpricedSurvey struct {
	// At is when the tables were read, or 0 if they never were. The calls are those that arrived after Since.
	At    row.Time `col:"at"`
	Since row.Time `col:"since"`
	// Error is why the latest attempt failed. The other fields are then those of the last one that succeeded.
	Error  string          `col:"error"`
	Groups []UnpricedGroup `col:"groups"`
	// OmittedGroups and OmittedCalls count what Groups has no room for.
	OmittedGroups int64 `col:"omitted_groups"`
	OmittedCalls  int64 `col:"omitted_calls"`
}

// UnpricedGroup is the calls of one project and model name that have no cost for one cause.
type UnpricedGroup struct {
	ProjectID  string   `col:"project_id"`
	Model      string   `col:"model"`
	Cause      string   `col:"cause"`
	Calls      int64    `col:"calls"`
	FirstStart row.Time `col:"first_start"`
	LastStart  row.Time `col:"last_start"`
	// UsageKeys are the keys that would need a price. They hold "total" only for a call that has no other.
	UsageKeys []string `col:"usage_keys"`
	// Uncounted says that some of the calls have text and no usage.
	Uncounted bool `col:"uncounted"`
	// TraceID and SpanID name one of the calls, where only their sender can give them a cost.
	TraceID string `col:"trace_id"`
	SpanID  string `col:"span_id"`
}

//go:embed unpriced.avsc
var unpricedSchema string

// UnpricedSurveys is the codec of the surveys in the status topic.
var UnpricedSurveys = MustCodec[UnpricedSurvey](unpricedSchema)
