package backfill

import (
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/client/clickhouse"
	"github.com/tracefold/tracefold/internal/rules/entity"
	"github.com/tracefold/tracefold/propagation"
	"github.com/tracefold/tracefold/propagation/experiment"
)

// assignItems gives each span the run item that covers it, by the rule that propagation follows.
func assignItems(traceID string, spans map[string]*span, items []*key) {
	if len(items) == 0 {
		return
	}
	links, byID := make([]entity.Link, len(items)), map[string]*key{}
	for i, item := range items {
		links[i], byID[item.ItemID] = entity.Link{ID: item.ItemID, CreatedAt: row.Time(item.Time), ObservationID: item.SpanID}, item
		if item.SpanID == entity.RootPrefix+traceID {
			links[i].ObservationID = ""
		}
	}
	var outlines []experiment.Span
	for id, s := range spans {
		if !s.source.Deleted {
			outlines = append(outlines, experiment.Span{ID: id, ParentID: s.source.Parent, StartTime: row.Time(s.source.Time), FromObservation: true})
		}
	}
	for id, member := range experiment.Assign(traceID, outlines, links) {
		if member.Link != nil {
			spans[id].item, spans[id].itemRoot = byID[member.Link.ID], member.RootID
		}
	}
}

// link writes a stored row again with the columns of its run item.
func (s *span) link(stored *key) []*task {
	t := newTask(actionLink, stored, stored.Version)
	t.itemKey, t.ItemRoot, t.Block, t.Offset = s.item.itemKey, s.itemRoot, stored.Block, stored.Offset
	return []*task{t}
}

func membersOf(tasks []task) clickhouse.Table {
	members := make([]propagation.SpanLink, len(tasks))
	for i, t := range tasks {
		members[i] = propagation.SpanLink{
			SpanKey: row.SpanKey{ProjectID: t.ProjectID, TraceID: t.TraceID, SpanID: t.SpanID, StartTime: row.Time(t.Time)}, RowID: propagation.RowID{Block: t.Block, Offset: t.Offset},
			RunItemID: t.ItemID, DatasetID: t.DatasetID, RunID: t.RunID, RootID: t.ItemRoot,
		}
	}
	return clickhouse.NewTable("span_links", members)
}
