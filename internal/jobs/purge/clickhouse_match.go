package purge

import (
	"cmp"
	"context"
	"fmt"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/client/clickhouse"
	"github.com/tracefold/tracefold/internal/pipeline/deletion"
	"github.com/tracefold/tracefold/internal/pipeline/state"
	"github.com/tracefold/tracefold/internal/rules/entity"
)

// matchRow is a Match as a query returns it. The columns have a prefix, because an alias hides a table's column.
type matchRow struct {
	ProjectID string `col:"match_project"`
	From      string `col:"match_from"`
	ID        string `col:"match_id"`
	SessionID string `col:"match_session"`
	Micros    int64  `col:"match_time"`
}

// selectMatches runs a query on each of the named tables. All keys must be of one kind.
func (c clickHouse) selectMatches(
	ctx context.Context, keys []entity.Key, names []string, queryOf func(table) string,
) ([]Match, error) {
	var matches []Match
	for _, name := range names {
		found, err := selectWanted[matchRow](ctx, c, name, queryOf(tableNamed(name)), keys)
		if err != nil {
			return nil, err
		}
		for _, m := range found {
			from := entity.Key{ProjectID: m.ProjectID, Kind: keys[0].Kind, ID: m.From}
			matches = append(matches, Match{From: from, ID: m.ID, SessionID: m.SessionID, Time: row.Time(m.Micros)})
		}
	}
	return matches, nil
}

func (c clickHouse) TracesOfUsers(ctx context.Context, users []entity.Key, limit int) ([]Match, error) {
	return c.selectMatches(ctx, users, tablesWithUsers, func(t table) string {
		return fmt.Sprintf(`
			SELECT toString(project_id) AS match_project, ifNull(user_id, '') AS match_from, %s AS match_id,
				ifNull(session_id, '') AS match_session, toUnixTimestamp64Micro(min(created_at)) AS match_time
			FROM %s WHERE %s GROUP BY match_project, match_from, match_id, match_session
			ORDER BY match_time, match_id, match_session LIMIT %d BY match_project, match_from`,
			t.traceColumn(), t.name, isWanted("user_id"), limit)
	})
}

func (c clickHouse) SessionsWithUsers(ctx context.Context, sessions []entity.Key) ([]Match, error) {
	return c.selectMatches(ctx, sessions, []string{row.Traces, row.EventsCore}, func(t table) string {
		return fmt.Sprintf(`
			SELECT DISTINCT toString(project_id) AS match_project, ifNull(session_id, '') AS match_from
			FROM %s WHERE %s AND ifNull(user_id, '') != ''`, t.name, isWanted("session_id"))
	})
}

func (c clickHouse) ScoresOfSessions(ctx context.Context, sessions []entity.Key) ([]Match, error) {
	return c.selectMatches(ctx, sessions, []string{row.Scores}, func(t table) string {
		return fmt.Sprintf(`
			SELECT toString(project_id) AS match_project, ifNull(session_id, '') AS match_from, id AS match_id,
				toUnixTimestamp64Micro(created_at) AS match_time
			FROM %s WHERE %s`, t.name, isWanted("session_id"))
	})
}

func (c clickHouse) MembersOfTraces(ctx context.Context, kind string, traces []entity.Key) ([]Match, error) {
	return c.selectMatches(ctx, traces, []string{entity.Key{Kind: kind}.Table()}, func(t table) string {
		return fmt.Sprintf(`
			SELECT toString(project_id) AS match_project, ifNull(trace_id, '') AS match_from, id AS match_id,
				toUnixTimestamp64Micro(greatest(created_at, event_ts)) AS match_time
			FROM %s FINAL WHERE %s`, t.name, isWanted("trace_id"))
	})
}

func (c clickHouse) ExpiredMembers(ctx context.Context, kind string, cuts map[string]row.Time) ([]Match, error) {
	t := tableNamed(entity.Key{Kind: kind}.Table())
	var matches []Match
	for projectID, cut := range cuts {
		query := fmt.Sprintf(`
			SELECT id AS match_id, toUnixTimestamp64Micro(event_ts) AS match_time FROM %[1]s FINAL
			WHERE project_id = %[2]s AND %[3]s <= %[4]s AND event_ts > %[4]s AND event_ts > created_at`,
			t.name, clickhouse.Quote(projectID), t.time, clickhouse.Time(cut))
		found, err := selectCurrent[matchRow](ctx, c, t.name, query)
		if err != nil {
			return nil, err
		}
		for _, m := range found {
			matches = append(matches, Match{From: projectKey(projectID), ID: m.ID, Time: row.Time(m.Micros)})
		}
	}
	return matches, nil
}

func (c clickHouse) LastTimes(ctx context.Context, traces []entity.Key) ([]Match, error) {
	return c.selectMatches(ctx, traces, []string{row.Traces, row.Observations, row.EventsCore}, func(t table) string {
		return fmt.Sprintf(`
			SELECT toString(project_id) AS match_project, ifNull(%s, '') AS match_from,
				toUnixTimestamp64Micro(max(%s)) AS match_time
			FROM %s WHERE %s GROUP BY match_project, match_from`,
			t.traceColumn(), t.time, t.name, isWanted(t.traceColumn()))
	})
}

func (c clickHouse) ObservationsInSummaries(ctx context.Context, traces []entity.Key) ([]entity.Key, error) {
	query := fmt.Sprintf(`
		SELECT DISTINCT toString(project_id) AS match_project,
			if(kind = '%[2]s', part, substring(part, length('%[3]s') + 1)) AS match_id
		FROM %[1]s WHERE key IN (SELECT wanted_key FROM wanted) AND (kind = '%[2]s' OR startsWith(part, '%[3]s'))`,
		row.Summaries, entity.KindMembers, avro.KindObservation+"/")
	keys := withKinds(traces, entity.KindMembers, entity.KindLogRecords)
	found, err := selectWanted[matchRow](ctx, c, row.Summaries, query, keys)
	observations := make([]entity.Key, len(found))
	for i, m := range found {
		observations[i] = entity.Key{ProjectID: m.ProjectID, Kind: avro.KindObservation, ID: m.ID}
	}
	return observations, err
}

// Marked reads the id columns of all the projects' rows, because markers hold only digests.
func (c clickHouse) Marked(ctx context.Context, projects []entity.Key) (map[entity.Key]row.Time, error) {
	marked := map[entity.Key]row.Time{}
	for _, t := range tables {
		for _, l := range t.links {
			found, err := selectWanted[matchRow](ctx, c, t.name, t.markedSQL(l), projects)
			if err != nil {
				return nil, err
			}
			for _, m := range found {
				marked[entity.Key{ProjectID: m.ProjectID, Kind: l.kind, ID: m.ID}] = row.Time(m.Micros)
			}
		}
	}
	return marked, nil
}

func (t table) markedSQL(l link) string {
	const ofProjects = "project_id IN (SELECT wanted_project FROM wanted)"
	return fmt.Sprintf(`
		SELECT match_project, match_id, toUnixTimestamp64Micro(max(through)) AS match_time
		FROM (
			SELECT toString(project_id) AS match_project, ifNull(%[1]s, '') AS match_id, %[2]s AS match_digest
			FROM %[3]s WHERE %[4]s AND %[5]s
		) AS stored
		INNER JOIN (SELECT toString(project_id) AS project, digest, through FROM %[6]s WHERE %[4]s) AS markers
			ON match_project = project AND match_digest = digest
		GROUP BY match_project, match_id%[7]s, query_plan_join_swap_table = 'false'`,
		l.column, deletion.DigestSQL(l.kind, "match_id"), t.name, ofProjects, cmp.Or(l.filter, "1"),
		deletion.Markers, showHidden)
}

func (c clickHouse) Summaries(ctx context.Context, keys []entity.Key) (map[entity.Key][]row.Summary, error) {
	return state.NewReader(c.db).Summaries(ctx, keys)
}
