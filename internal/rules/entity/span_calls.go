package entity

import (
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/rules/modelcall"
	"github.com/tracefold/tracefold/internal/rules/spanmap"
)

// callOverhead is roughly the memory that it takes to compare a span's model call with the others.
const callOverhead = 500

// setCall notes the model call that a span reports. planFold then compares it with the calls of the others.
func (t *otlpTrace) setCall(s *span, call *modelcall.Call) {
	// A replay sends every call again, mostly just as it was.
	if s.Call != nil && call != nil && *s.Call == *call {
		return
	}
	if s.Call == nil && call != nil {
		t.bytes += callOverhead
	}
	s.Call = call
	t.compareCall(s)
	t.dirty[s.id] = s
}

func (t *otlpTrace) compareCall(s *span) {
	if t.large != nil {
		t.large.calls.Set(s.id, s.Call)
	} else {
		t.calls.Set(s.id, s.Call)
	}
}

// repeatsOf returns what the span's next row must leave out.
func (t *otlpTrace) repeatsOf(s *span) modelcall.Repeats {
	if t.large == nil {
		return t.calls.Repeats(s.id)
	}
	if repeats, hasChanged := t.large.verdicts[s.id]; hasChanged {
		return repeats
	}
	return s.Repeats
}

// recountUsage brings the stored row of a span that is being priced again up to today's rules of counting. If the
// row then shows another call than the summary has, the next Fold mends the spans that report the same call.
func (t *otlpTrace) recountUsage(s *span, event *row.Event) {
	if s == nil || !s.forced || s.fresh != nil {
		return
	}
	if counts, ok := spanmap.RereadUsage(event); ok {
		event.ProvidedUsageDetails = counts
	}
	call := modelcall.Of(event, s.Unpriced)
	if call != nil && s.Repeats.ToolCalls {
		call.HasToolCalls = true
	}
	t.setCall(s, call)
}
