package avro

import (
	_ "embed"
	"strings"

	"github.com/tracefold/tracefold/internal/base/row"
)

// KindRunItems is the dataset run items of one trace, whose id is the entity's.
const KindRunItems = "run_items"

// ActionLink asks propagation to give the spans of a trace the experiment columns of its run items.
const ActionLink = "link"

// These notices go to the evaluators' stage. Each says that what one request, which arrived at Version, sent for an
// entity of a trace is stored.
const (
	ActionEvaluateTrace       = evaluate + "trace"
	ActionEvaluateRunItem     = evaluate + "run-item"
	ActionEvaluateSpans       = evaluate + "spans"
	ActionEvaluateObservation = evaluate + "observation" // an OTLP span, SpanID, that was written as an observation

	evaluate = "evaluate-"
)

// ForEvaluators reports whether the notice is theirs and not propagation's.
func (n *Notice) ForEvaluators() bool { return strings.HasPrefix(n.Action, evaluate) }

//go:embed run_item.avsc
var runItemSchema string

// RunItems is the codec of the rows of dataset_run_items_rmt.
var RunItems = MustCodec[row.RunItem](runItemSchema)
