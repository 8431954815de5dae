package entity

import (
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/rules/modelcall"
	"github.com/tracefold/tracefold/internal/rules/spanmap"
)

// callOverhead is roughly the memory that it takes to compare a span's model call with the others.
const callOverhead = 500

// setCall notes the model call that a span reports. The next Wanted compares it with the others.
func (t *spans) setCall(s *span, call *modelcall.Call) {
	// A replay sends every call again, mostly just as it was.
	if s.Call != nil && call != nil && *s.Call == *call {
		return
	}
	if s.Call == nil && call != nil {
		t.bytes += callOverhead
	}
	s.Call = call
	t.calls.Set(s.id, call)
	t.touched[s.id] = s
}

// reread brings the stored row of a span that is being priced again up to today's rules of counting. If that shows
// another call than the summary has, the next wave mends the spans that report the same one.
func (t *spans) reread(s *span, e *row.Event) {
	if s == nil || !s.forced || s.fresh != nil {
		return
	}
	if counts, ok := spanmap.RereadUsage(e); ok {
		e.ProvidedUsageDetails = counts
	}
	call := modelcall.Of(e, s.Unpriced)
	if call != nil && s.Repeats.ToolCalls {
		call.HasToolCalls = true
	}
	t.setCall(s, call)
}
