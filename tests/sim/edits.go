package sim

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/langfuse/postgres"
	"github.com/tracefold/tracefold/internal/pipeline/deletion"
	"github.com/tracefold/tracefold/internal/rules/entity"
)

const editor = "editor"

// editSomething does to the tables what Langfuse does when a person edits a score or makes a trace private.
func (w *world) editSomething() {
	t := pick(w.scheduler, w.traces...)
	if w.mayBeDeleted(t) {
		return
	}
	now := row.TimeOf(time.Now()).Floor(row.Millisecond)
	if w.chance(0.5) {
		w.editScore(t, now)
	} else {
		w.unpublish(t, now)
	}
}

// editableRow returns the row on which Langfuse would build an edit, or nil. It returns none for an entity that a
// processor is at work on: docs/operate/beside-langfuse.md says that such an edit or event can be lost.
func (w *world) editableRow(key entity.Key, now row.Time) *storedRow {
	isTaken := func(record *kgo.Record) bool { return record.Offset < w.broker.partitionFor(record).taken }
	if w.hasUncommittedPointer(key, isTaken) {
		return nil
	}
	for _, s := range w.tables[key.Table()].final() {
		if s.project == key.ProjectID && s.id == key.ID && s.version < now {
			return s
		}
	}
	return nil
}

func (w *world) editScore(t *trace, now row.Time) {
	stored := w.editableRow(entity.Key{ProjectID: t.project, Kind: avro.KindScore, ID: t.scoreID()}, now)
	if stored == nil {
		return
	}
	score := *stored.value.(*row.Score)
	w.texts++
	score.Value = float64(w.texts)
	score.AuthorUserID = new(editor)
	score.UpdatedAt, score.EventTS = now, now
	t.scoreEdit = &scoreEdit{at: now, name: score.Name, value: w.texts}
	w.note("Langfuse", fmt.Sprint("EDITS the score to ", score.Value))
	w.store(nil, row.Scores, table{newStoredRow(&score)})
	w.announceScore(&score)
}

// unpublish gives the trace's row a new version, and changes its spans in place. The audit log leads to a recheck.
func (w *world) unpublish(t *trace, now row.Time) {
	ofTrace := func(s *storedRow) bool { return s.project == t.project && s.trace == t.id && !s.tombstone }
	var changed table
	if t.isOTLP {
		if len(w.tables[row.EventsFull].where(ofTrace)) == 0 {
			return
		}
	} else {
		stored := w.editableRow(entity.Key{ProjectID: t.project, Kind: avro.KindTrace, ID: t.id}, now)
		if stored == nil {
			return
		}
		private := *stored.value.(*row.Trace)
		private.Public = false
		private.UpdatedAt, private.EventTS = now, now
		changed = table{newStoredRow(&private)}
	}
	w.note("Langfuse", fmt.Sprint("UNPUBLISHES ", t))
	w.store(nil, row.Traces, changed)
	for _, s := range slices.Concat(w.tables[row.EventsFull], w.tables[row.EventsCore]).where(ofTrace) {
		private := *s.value.(*row.Event)
		private.Public = false
		s.value = &private
	}
	t.unpublishedAt = now
	for _, pointer := range entity.RecheckPointers(t.project, t.id, now) {
		w.producePointer(names.Pointers(), &pointer)
	}
}

// auditLog is processor.Postgres.
type auditLog struct {
	*process
	// known is the result of the last read that has succeeded.
	known atomic.Pointer[map[deletion.Trace]entity.FlagEdits]
}

func (a *auditLog) MayBeEdited(trace deletion.Trace) bool {
	known := a.known.Load()
	return known == nil || (*known)[trace] != entity.FlagEdits{}
}

func (a *auditLog) Flags(ctx context.Context, _ []deletion.Trace) (map[deletion.Trace]entity.FlagEdits, error) {
	edits, err := read(ctx, a.process, postgresStore, "read the audit log", func() map[deletion.Trace]entity.FlagEdits {
		edits := map[deletion.Trace]entity.FlagEdits{}
		for _, t := range a.world.traces {
			unpublished := entity.FlagEdit{At: t.unpublishedAt}
			edits[deletion.Trace{ProjectID: t.project, ID: t.id}] = entity.FlagEdits{Public: unpublished}
		}
		return edits
	})
	if err == nil {
		a.known.Store(&edits)
	}
	return edits, err
}

// The workload has no dataset runs and no prompts, and no check looks at Langfuse's sessions.

func (*auditLog) MissingRuns(context.Context, []postgres.RunKey) (map[postgres.RunKey]bool, error) {
	return nil, nil
}

func (*auditLog) PromptIDs(context.Context, map[entity.Prompt]bool) (map[entity.Prompt]string, error) {
	return nil, nil
}

func (*auditLog) AddSessions(context.Context, map[entity.Session]bool) error { return nil }
