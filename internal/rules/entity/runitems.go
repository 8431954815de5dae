package entity

import (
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

// LinksOf returns the key under which a lookup of a trace, or of its spans, also returns the trace's links.
func LinksOf(trace Key) Key { return Key{trace.ProjectID, avro.KindRunItems, trace.ID} }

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

// runItems are the dataset run items of one trace. Each is made by one event and never changes, so there is no state.
type runItems struct {
	key     Key
	pending []Input
}

func (t *runItems) Apply(in Input) error {
	if in.runItem != nil {
		t.pending = append(t.pending, in)
	}
	return nil
}

func (t *runItems) HasSeen(row.Time) bool  { return true }
func (t *runItems) Wanted(int) Wants       { return Wants{} }
func (t *runItems) Done() bool             { return true }
func (t *runItems) Standing() DeletionInfo { return DeletionInfo{} }
func (t *runItems) Forget(row.Time)        {}
func (t *runItems) Settle() bool           { return false }
func (t *runItems) Size() int              { return mergedOverhead }

func (t *runItems) Outputs([]any, StoredLogs) (outputs []Output) {
	for _, in := range t.pending {
		item := in.runItem
		item.ProjectID, item.TraceID, item.UpdatedAt, item.EventTS = t.key.ProjectID, t.key.ID, item.CreatedAt, item.CreatedAt
		write := avro.Write{Row: avro.RunItems.Append(nil, item), Notices: []avro.Notice{LinkNotice(t.key)}}
		link := Link{ID: item.ID, DatasetID: item.DatasetID, RunID: item.RunID, ItemID: item.ItemID, CreatedAt: item.CreatedAt, Arrival: in.Pointer.Arrival, Bytes: len(write.Row)}
		if item.ObservationID != nil {
			link.ObservationID = *item.ObservationID
		}
		if item.ItemVersion != nil {
			link.ItemVersion = *item.ItemVersion
		}
		// The link is filed where those who need it look anyway, so a trace without one costs no further lookup.
		for _, kind := range []string{avro.KindTrace, avro.KindSpans} {
			summary := t.key.summary(item.ID, 1, item.CreatedAt, Links.Append(nil, &link))
			summary.Key = Key{t.key.ProjectID, kind, t.key.ID}.Hash()
			write.Summaries = append(write.Summaries, summary)
		}
		outputs = append(outputs, &readyOutput{sources{in.Pointer}, write})
	}
	t.pending = nil
	return outputs
}

// LinkNotice has the run items of a trace applied to its spans.
func LinkNotice(trace Key) avro.Notice {
	return avro.Notice{Action: avro.ActionLink, ProjectID: trace.ProjectID, TraceID: trace.ID}
}

// Announcement returns an output that stores nothing. Its notices are sent once the outputs before it are stored.
func Announcement(notices []avro.Notice) Output {
	return &readyOutput{write: avro.Write{Notices: notices}}
}

// readyOutput needs no finishing.
type readyOutput struct {
	sources
	write avro.Write
}

func (o *readyOutput) Sent([]byte) {}

func (o *readyOutput) Slow(*Finisher) bool { return false }

func (o *readyOutput) Finish(*Finisher) (avro.Write, row.Adjustments) { return o.write, 0 }
