package backfill

import (
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/rules/entity"
	"github.com/tracefold/tracefold/propagation/experiment"
)

// assignItems gives each span the run item that covers it, by the rule that propagation follows.
func assignItems(traceID string, spans map[string]*span, items []*listedRow) {
	if len(items) == 0 {
		return
	}
	var links []entity.Link
	itemByID := map[string]*listedRow{}
	for _, item := range items {
		link := entity.Link{ID: item.ItemID, CreatedAt: row.Time(item.Time), Arrival: row.Time(item.Version)}
		if item.SpanID != entity.RootPrefix+traceID {
			link.ObservationID = item.SpanID
		}
		links = append(links, link)
		itemByID[item.ItemID] = item
	}
	var live []experiment.Span
	for id, s := range spans {
		if !s.source.Deleted {
			live = append(live, experiment.Span{
				ID:              id,
				ParentID:        s.source.Parent,
				StartTime:       row.Time(s.source.Time),
				FromObservation: true,
			})
		}
	}
	for id, membership := range experiment.Assign(traceID, live, links) {
		if membership.Link != nil {
			spans[id].item = itemByID[membership.Link.ID]
			spans[id].itemRoot = membership.RootID
		}
	}
}

// linkTask writes a stored row again with the columns of its run item.
func (s *span) linkTask(stored *listedRow) *task {
	t := newTask(actionLink, stored, stored.Version)
	t.itemKey = s.item.itemKey
	t.ItemRoot = s.itemRoot
	t.Block, t.Offset = stored.Block, stored.Offset
	return t
}
