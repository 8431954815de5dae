package purge

import (
	"context"
	"slices"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/pipeline/deletion"
)

// A user may have any number of traces. So that neither memory nor other tenants' waiting grows with that number, the
// user's request removes them a page at a time. It hands each page to a child request, which takes the later steps for
// those traces, and it finishes each of those steps only after its children.

// defaultPageSize is how many of a user's traces are matched at a time.
const defaultPageSize = 5000

// hasFullPage reports whether a request must hand its matches to a child before it looks for more traces.
func (r *round) hasFullPage(t *task) bool {
	isUser := func(target deletion.Target) bool { return target.Kind == avro.KindUser }
	if t.Removed > 0 || t.Origin == deletion.OriginRestore || !slices.ContainsFunc(t.Targets, isUser) {
		return false
	}
	traces := 0
	for i := range t.Targets {
		if t.Targets[i].Kind == avro.KindTrace {
			traces++
		}
	}
	return traces >= r.pageSize
}

// splitOff moves the targets whose rows a request has just removed to a new child. If it is interrupted, both have
// them, which only repeats work.
func (r *round) splitOff(ctx context.Context, t *task) error {
	child := deletion.NewRequest(t.ProjectID, t.Origin)
	child.Parent = t.ID
	child.Received = t.Received
	child.Removed = deletion.Now()
	parent := *t.Request
	parent.Targets = nil
	for _, target := range t.Targets {
		if slices.Contains(rowKinds, target.Kind) {
			child.Targets = append(child.Targets, target)
		} else {
			parent.Targets = append(parent.Targets, target)
		}
	}
	if err := r.save(ctx, child); err != nil {
		return err
	}
	matched := child.Status().Matched
	parent.ChildTraces += int64(matched.Traces)
	parent.ChildScores += int64(matched.Scores)
	*t = *newTask(&parent, t.progress)
	return nil
}
