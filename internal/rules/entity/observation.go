package entity

import (
	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/rules/entity/merge"
	"github.com/tracefold/tracefold/internal/rules/spanlogs"
)

// loggedObservation is the State of an observation, with the log records of the OTLP span that it may stand for.
// Until its first event it stores only those records: it has no row and no summary of its own.
type loggedObservation struct {
	*merged[row.Observation]
	// logs is nil unless records have come.
	logs *spanlogs.Set
}

func restoreObservation(key Key, summaries map[Key][]row.Summary) (State, error) {
	observation, err := restoreMerged(observations, key, summaries[key])
	if err != nil {
		return nil, err
	}
	o := &loggedObservation{merged: observation}
	if indexes := summaries[LogsOf(key)]; len(indexes) > 0 {
		o.logs, err = restoreLogs(indexes[0])
	}
	return o, err
}

func (o *loggedObservation) Info() Info {
	info := o.merged.Info()
	if o.logs == nil {
		return info
	}
	info.Bytes += o.logs.Size()
	info.LastArrival = max(info.LastArrival, o.logs.Newest)
	if o.Newest == 0 {
		info.Deletion = deletionInfoOfLogs(&o.logs.Index)
	}
	return info
}

func (o *loggedObservation) Apply(batch Batch) (*Needs, map[int]error) {
	if o.logs != nil && batch.DeletedThrough > 0 && o.logs.First <= batch.DeletedThrough {
		o.logs.Clear()
	}
	needs, refusals := o.applyWith(batch, o.applyInput)
	if needs != nil && o.logs != nil {
		o.key.needLogs(needs, o.key.ID, o.logs)
	}
	return needs, refusals
}

func (o *loggedObservation) applyInput(input Input) (refusal error) {
	if !input.Pointer.HasLogs() {
		return o.merged.applyInput(input)
	}
	if o.logs == nil {
		o.logs = new(spanlogs.Set)
	}
	for position := range input.logs {
		if err := o.logs.Add(input.Pointer, position, &input.logs[position]); err != nil {
			refusal = err
		}
	}
	return refusal
}

func (o *loggedObservation) Fold(stored *Stored) ([]Draft, *Needs) {
	if o.logs == nil {
		return o.merged.Fold(stored)
	}
	changedBy := o.key.mergeLogs(o.key.ID, o.logs, stored)
	draft, changed := o.draftWithLogs(stored, changedBy)
	if !changed {
		draft = Draft{Table: row.Observations, Sources: changedBy}
	}
	rowTime := o.logs.Date()
	if o.Live {
		rowTime = o.Time
	}
	draft.write.Summaries = append(o.key.logSummaries(o.key.ID, o.logs, rowTime), draft.write.Summaries...)
	if len(draft.write.Summaries) == 0 {
		return nil, nil
	}
	return []Draft{draft}, nil
}

func (o *loggedObservation) draftWithLogs(stored *Stored, changedBy []*avro.Pointer) (draft Draft, changed bool) {
	if !o.started && len(o.pending) == 0 {
		return Draft{}, false
	}
	// As inputs without events, the pointers of the records give the row its version and its sources, and can force it.
	for _, pointer := range changedBy {
		o.pending = append(o.pending, Input{Pointer: pointer})
	}
	sources := o.mergePending(stored)
	o.merge.(*merge.Observation).FillFromLogs(o.logs.Content().Texts())
	return o.draft(sources)
}

// Settle keeps the records only while the span has not come, because the span usually comes within seconds.
func (o *loggedObservation) Settle() bool {
	if o.logs != nil && o.started {
		o.logs.Release()
	}
	return o.merged.Settle()
}
