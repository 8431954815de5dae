package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
)

// The statements here are those that Langfuse 4.16 was seen to run, each for several traces or scores at once.

// editsAtOnce bounds the traces, and the scores, that one act edits.
const editsAtOnce = 24

// flagEdit is something that a person can do to a trace.
type flagEdit struct {
	// action is its name in Langfuse's audit log.
	action, column string
	value          bool
}

// createModelInLangfuse gives a tenant its prices, which beside Langfuse come from its Postgres.
func (r *round) createModelInLangfuse(t *tenant) {
	t.modelID = "model-" + t.ID
	t.tierID = "tier-" + t.ID
	t.tierName = "Standard"
	r.langfuse.Exec(r.t, fmt.Sprintf(`
		INSERT INTO models (id, project_id, model_name, match_pattern, unit, tokenizer_id, tokenizer_config)
		VALUES ('%[1]s', '%[2]s', '%[3]s', '^%[3]s$', 'TOKENS', 'openai', '{"tokenizerModel": "gpt-4o"}');
		INSERT INTO pricing_tiers VALUES ('%[4]s', '%[1]s', '%[5]s', true, 0, '[]');
		INSERT INTO prices VALUES
			('input-%[2]s', '%[1]s', '%[2]s', '%[4]s', 'input', %[6]s),
			('output-%[2]s', '%[1]s', '%[2]s', '%[4]s', 'output', %[7]s)`,
		t.modelID, t.ID, model, t.tierID, t.tierName, dollars(t.inputPrice), dollars(t.outputPrice)))
}

// edit does nothing unless the round is beside Langfuse. Nor do its two halves.
func (r *round) edit(ctx context.Context, f *fault) error {
	if err := r.editFlags(ctx, f); err != nil {
		return err
	}
	return r.editScores(ctx, f)
}

// storedRow is a row that a person can see and edit.
type storedRow struct {
	story *story
	fields
}

// awaitStoredRows returns some rows of a table that have all their events, waiting until there is one. Langfuse builds
// an edit on the row that it has read, so an event that is stored in between can rightly lose its effect. The trace's
// spans and observations may still be on their way.
func (r *round) awaitStoredRows(ctx context.Context, f *fault, t table) (rows []storedRow, err error) {
	if !r.besideLangfuse {
		return nil, nil
	}
	err = retry(ctx, func(ctx context.Context) error {
		stories, err := r.load.sentStories(ctx, f.random)
		if err != nil {
			return err
		}
		var keys []rowKey
		for _, s := range stories {
			keys = append(keys, s.key())
		}
		stored, err := t.read(ctx, r.db, among(t.traceColumn, keys))
		if err != nil {
			return err
		}
		byIdentity := t.byIdentity(stored)
		for _, s := range stories {
			for _, want := range r.load.expectedOf(s)[t.name] {
				copies := byIdentity[t.identify(want.fields)]
				if !want.deleted && len(copies) == 1 && len(t.differingColumns(want, copies[0])) == 0 {
					rows = append(rows, storedRow{s, copies[0]})
				}
			}
		}
		if len(rows) == 0 {
			return errors.New("there is no stored row to edit in " + t.name)
		}
		return nil
	})
	return rows[:min(len(rows), editsAtOnce)], err
}

// editFlags turns a flag of some traces to its opposite: it publishes, unpublishes, bookmarks or removes a bookmark.
func (r *round) editFlags(ctx context.Context, f *fault) error {
	rows, err := r.awaitStoredRows(ctx, f, tableNamed(traces))
	if err != nil {
		return err
	}
	byEdit := map[flagEdit][]rowKey{}
	for _, row := range rows {
		edit := flagEdit{action: "publish", column: "public"}
		if f.random.IntN(3) == 0 {
			edit = flagEdit{action: "bookmark", column: "bookmarked"}
		}
		edit.value = row.fields[edit.column] == ""
		if r.load.acts.recordEdit(row.story.number, acts{flags: map[string]bool{edit.column: edit.value}}) {
			byEdit[edit] = append(byEdit[edit], row.story.key())
		}
	}
	for edit, keys := range byEdit {
		for _, key := range keys {
			// The log has no value for false.
			r.langfuse.Exec(r.t, `INSERT INTO audit_logs (project_id, resource_type, action, resource_id, "after")
				VALUES ($1, 'trace', $2, $3, nullif($4, ''))`, key.projectID, edit.action, key.id, flagText(edit.value))
		}
	}
	return r.exec(ctx, flagStatements(byEdit)...)
}

// flagStatements gives each trace's row a new version, and changes its spans in place.
func flagStatements(byEdit map[flagEdit][]rowKey) (statements []string) {
	var updates []string
	for edit, keys := range byEdit {
		statements = append(statements, newVersion(traces, keys, fmt.Sprint(edit.value, " AS ", edit.column)))
		update := fmt.Sprintf("UPDATE %s = %t WHERE %s", edit.column, edit.value, among("trace_id", keys))
		if edit.column == "bookmarked" {
			update += " AND parent_span_id = ''"
		}
		updates = append(updates, "("+update+")")
	}
	if len(updates) == 0 {
		return nil
	}
	for _, table := range []string{eventsFull, eventsCore} {
		statements = append(statements, "ALTER TABLE "+table+" "+strings.Join(updates, ", "))
	}
	return statements
}

func (r *round) editScores(ctx context.Context, f *fault) error {
	rows, err := r.awaitStoredRows(ctx, f, tableNamed(scoresTable))
	if err != nil {
		return err
	}
	value := maxScoreValue + f.random.IntN(1000)
	var keys []rowKey
	for _, row := range rows {
		id := row.fields["id"]
		if r.load.acts.recordEdit(row.story.number, acts{scoreValues: map[string]int{id: value}}) {
			keys = append(keys, rowKey{row.story.tenant.ID, id})
		}
	}
	if len(keys) == 0 {
		return nil
	}
	replaced := fmt.Sprintf("%d AS value, '%s' AS author_user_id", value, editorID)
	return r.exec(ctx, newVersion(scoresTable, keys, replaced))
}

// newVersion returns the statement that inserts rows again, with some columns replaced and the present time as their
// version.
func newVersion(table string, keys []rowKey, replaced string) string {
	return fmt.Sprintf(`INSERT INTO %[1]s SELECT * REPLACE (%[2]s, now64(3) AS event_ts)
		FROM (SELECT * FROM %[1]s FINAL WHERE %[3]s)`, table, replaced, among("id", keys))
}
