package entity

import (
	"cmp"
	_ "embed"
	"encoding/json"
	"fmt"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/row"
)

// Link is the summary of a dataset run item.
type Link struct {
	ID          string   `col:"id"`
	DatasetID   string   `col:"dataset_id"`
	RunID       string   `col:"run_id"`
	ItemID      string   `col:"item_id"`
	ItemVersion row.Time `col:"item_version"`
	// ObservationID is empty where the item is about the whole trace.
	ObservationID string   `col:"observation_id"`
	CreatedAt     row.Time `col:"created_at"`
	Arrival       row.Time `col:"arrival"`
	// Bytes is the size of the item's row.
	Bytes int `col:"bytes"`
}

//go:embed link.avsc
var linkSchema string

// Links is the codec of the summaries of kind "run_items".
var Links = avro.MustCodec[Link](linkSchema)

// runItemEvent is a run item in a raw object. It holds what the run and the dataset's item were when it was
// accepted, so its row can be made again without them.
type runItemEvent struct {
	Type string       `json:"type"`
	Body *row.RunItem `json:"body"`
}

// RunItemPayload returns what a pointer of the kind run_items points to.
func RunItemPayload(item *row.RunItem) ([]byte, error) {
	return json.Marshal([]runItemEvent{{"dataset-run-item-create", item}})
}

func decodeRunItem(payload []byte) (*row.RunItem, error) {
	item := new(row.RunItem)
	if err := json.Unmarshal(payload, &[1]runItemEvent{{Body: item}}); err != nil || item.ID == "" {
		// The decoder's message may quote the event.
		return nil, fmt.Errorf("decode the run item: its %d bytes are not one", len(payload))
	}
	return item, nil
}

// RunID returns the dataset run of an input that holds a run item, and else "".
func (in Input) RunID() string {
	if in.runItem == nil {
		return ""
	}
	return in.runItem.RunID
}

func (t *otlpTrace) applyRunItem(input Input) {
	t.linked = true
	if input.runItem != nil {
		t.runItems = append(t.runItems, input)
	}
	t.lastPointer = cmp.Or(t.lastPointer, input.Pointer)
}

// draftRunItems returns the last drafts of a batch: its run items and, if the trace has ever had one, a notice that
// has the spans linked to the items. The rows of the spans and of the items go to different writers, and either may be
// stored first, so each is followed by such a notice.
func (t *otlpTrace) draftRunItems() []Draft {
	if !t.linked {
		return nil
	}
	drafts := []Draft{NoticeDraft(row.EventsFull, LinkNotice(t.key))}
	for _, input := range t.runItems {
		drafts = append(drafts, draftRunItem(t.key, input))
	}
	t.runItems = nil
	return drafts
}

// draftRunItem needs no state, because a run item is made by one event and never changes.
func draftRunItem(trace Key, input Input) Draft {
	item := input.runItem
	item.ProjectID = trace.ProjectID
	item.TraceID = trace.ID
	item.UpdatedAt = item.CreatedAt
	item.EventTS = item.CreatedAt
	write := avro.Write{Row: avro.RunItems.Append(nil, item), Notices: []avro.Notice{LinkNotice(trace)}}

	link := Link{
		ID:        item.ID,
		DatasetID: item.DatasetID,
		RunID:     item.RunID,
		ItemID:    item.ItemID,
		CreatedAt: item.CreatedAt,
		Arrival:   input.Pointer.Arrival,
		Bytes:     len(write.Row),
	}
	if item.ObservationID != nil {
		link.ObservationID = *item.ObservationID
	}
	if item.ItemVersion != nil {
		link.ItemVersion = *item.ItemVersion
	}
	// The link is filed under the hashes that are looked up anyway, so a trace without links costs no further lookup.
	summary := LinksOf(trace).summary(item.ID, 1, item.CreatedAt, Links.Append(nil, &link))
	for _, kind := range []string{avro.KindTrace, avro.KindSpans} {
		summary.Key = Key{trace.ProjectID, kind, trace.ID}.Hash()
		write.Summaries = append(write.Summaries, summary)
	}
	return Draft{Table: row.RunItems, Sources: []*avro.Pointer{input.Pointer}, write: write}
}

// LinkNotice has the run items of a trace applied to its spans.
func LinkNotice(trace Key) avro.Notice {
	return avro.Notice{Action: avro.ActionLink, ProjectID: trace.ProjectID, TraceID: trace.ID}
}
