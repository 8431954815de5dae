package entity

import (
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/rules/entity/merge"
	"github.com/tracefold/tracefold/internal/rules/spanlogs"
)

// loggedObservation is an observation with the log records of the OTLP span that it may stand for. Until its first
// event it stores only those: it has no row and no summary of its own.
type loggedObservation struct {
	*merged[row.Observation]
	// logs is nil unless records have come.
	logs *spanlogs.Set
}

func restoreObservation(key Key, summaries, logIndexes []row.Summary) (Entity, error) {
	m, err := restoreMerged(observations, key, summaries)
	if err != nil {
		return nil, err
	}
	o := &loggedObservation{merged: m}
	if len(logIndexes) > 0 {
		o.logs, err = restoreLogs(logIndexes[0])
	}
	return o, err
}

func (o *loggedObservation) Apply(in Input) (refusal error) {
	if !in.Pointer.HasLogs() {
		return o.merged.Apply(in)
	}
	if o.logs == nil {
		o.logs = new(spanlogs.Set)
	}
	for position := range in.logs {
		if err := o.logs.Add(in.Pointer, position, &in.logs[position]); err != nil {
			refusal = err
		}
	}
	return refusal
}

func (o *loggedObservation) HasSeen(arrival row.Time) bool {
	return o.merged.HasSeen(arrival) || (o.logs != nil && arrival <= o.logs.Newest)
}

func (o *loggedObservation) Wanted(budget int) Wants {
	wants := o.merged.Wanted(budget)
	if o.logs != nil {
		wants.wantLogs(o.key.logPlace(o.key.ID, o.logs), o.logs)
	}
	return wants
}

func (o *loggedObservation) Outputs(rows []any, logs StoredLogs) []Output {
	if o.logs == nil {
		return o.merged.Outputs(rows, nil)
	}
	changedBy := o.key.mergeLogs(o.key.ID, o.logs, logs)
	var out *mergedOutput[row.Observation]
	if o.started || len(o.pending) > 0 {
		// As inputs without events, the pointers give the row its version, its sources and the order to be written.
		for _, p := range changedBy {
			o.pending = append(o.pending, Input{Pointer: p})
		}
		from := o.foldPending(rows)
		o.state.(*merge.Observation).FillFromLogs(o.logs.Content().Texts())
		out = o.output(from)
	}
	expiry := o.logs.Date()
	if o.Live {
		expiry = o.Time
	}
	summaries := o.key.logSummaries(o.key.ID, o.logs, expiry)
	if out != nil {
		out.write.Summaries = append(summaries, out.write.Summaries...)
		return []Output{out}
	}
	return logsAlone(changedBy, summaries)
}

// Settle keeps the records only while the span has not come, because it mostly comes within seconds.
func (o *loggedObservation) Settle() bool {
	if o.logs != nil && o.started {
		o.logs.Release()
	}
	return o.merged.Settle()
}

func (o *loggedObservation) Standing() DeletionInfo {
	if o.logs != nil && o.Newest == 0 {
		return standingOfLogs(&o.logs.Index)
	}
	return o.merged.Standing()
}

func (o *loggedObservation) Forget(through row.Time) {
	if o.logs != nil && o.logs.First <= through {
		o.logs.Clear()
	}
	o.merged.Forget(through)
}

func (o *loggedObservation) Size() int {
	if o.logs == nil {
		return o.merged.Size()
	}
	return o.merged.Size() + o.logs.Size()
}
