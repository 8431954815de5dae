package postgres

import (
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"time"

	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/client/clickhouse"
)

// StatementColumns are the columns of system.mutations that tell which ids Langfuse has deleted.
const StatementColumns = "database, table, mutation_id, create_time, command"

// clockSlack allows for ClickHouse's clock against Langfuse's, and for its whole seconds.
const clockSlack = 3 * time.Second

// accessDenied is ClickHouse's code for a right that the user lacks.
const accessDenied = 497

// These match Langfuse's DELETE statements as ClickHouse spells them. The one group is the array of ids.
const (
	deleteStart = `(?s)^\(?UPDATE _row_exists = 0 WHERE \(project_id = %s\) AND \((?:%s) IN `
	idArray     = `\(?_CAST\((\[(?:'(?:[^'\\]|\\.)*'(?:, )?)*\]), 'Array\(String\)'\)\)\)?`
	// Langfuse bounds the time of the traces that it deletes, and adds nothing to the ids of scores.
	tracesEnd = ` AND \((?:timestamp|start_time) >= `
	scoresEnd = `\)?$`
)

// statement is a DELETE that Langfuse has run.
type statement struct {
	Name string   `col:"name"`
	At   int64    `col:"at"`
	IDs  []string `col:"ids"`
}

// readStatements passes on the ids of each statement that a selection has led to by the given time, once.
// ClickHouse lists the last 100 of each table, and none that it has carried out by a patch.
// readable is false if the user may not read the list.
func (f *Follower) readStatements(ctx context.Context, s *selection, until time.Time,
	handle func(ids []string, at time.Time) error) (readable bool, err error) {
	tables, column, end := "'"+row.Scores+"'", "id", scoresEnd
	if s.ofTraces() {
		tables, column, end = "'"+row.Traces+"', '"+row.EventsCore+"'", "id|trace_id", tracesEnd
	}
	pattern := fmt.Sprintf(deleteStart, regexp.QuoteMeta(clickhouse.Quote(s.ProjectID)), column) + idArray + end
	type name struct {
		Name string `col:"name"`
	}
	var known []name
	for text := range maps.Keys(s.statements) {
		known = append(known, name{text})
	}
	statements, err := clickhouse.Select[statement](ctx, f.ClickHouse, fmt.Sprintf(`
		WITH extract(command, %s) AS array
		SELECT concat(table, '/', mutation_id) AS name, toInt64(create_time) AS at,
			CAST(if(array = '', '[]', array), 'Array(String)') AS ids
		FROM system.mutations
		WHERE database = currentDatabase() AND table IN (%s) AND at BETWEEN %d AND %d
		AND name NOT IN known AND array != ''
		ORDER BY at`,
		clickhouse.Quote(pattern), tables, s.since.Add(-clockSlack).Unix(), until.Add(clockSlack).Unix()),
		clickhouse.NewTable("known", known))
	if clickhouse.Code(err) == accessDenied {
		return false, nil
	}
	if err != nil {
		return true, fmt.Errorf("read the list of mutations: %w", err)
	}
	for _, one := range statements {
		ids := slices.DeleteFunc(one.IDs, func(id string) bool { return !isID(id) })
		// ClickHouse gives whole seconds, which may end before the selection was made.
		at := time.Unix(one.At, 0)
		isLatest := !at.Before(s.At.Add(-clockSlack))
		if isLatest && at.Before(s.At) {
			at = s.At
		}
		if err := handle(slices.Clone(ids), at); err != nil {
			return true, err
		}
		s.statements[one.Name] = true
		if isLatest && s.ofTraces() {
			for _, id := range ids {
				s.named[id] = true
			}
		}
	}
	return true, nil
}
