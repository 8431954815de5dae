package purge

import (
	"cmp"
	"context"
	"fmt"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/pipeline/deletion"
	"github.com/tracefold/tracefold/internal/pipeline/state"
	"github.com/tracefold/tracefold/internal/rules/entity"
)

// match is something that a target leads to.
type match struct {
	ProjectID string `col:"match_project"`
	// From is the target's id, and ID that of what it leads to.
	From      string `col:"match_from"`
	ID        string `col:"match_id"`
	SessionID string `col:"match_session"`
	// Time is in microseconds. Each query says what it means.
	Time int64 `col:"match_time"`
}

func (m *match) from(kind string) entity.Key {
	return entity.Key{ProjectID: m.ProjectID, Kind: kind, ID: m.From}
}

// matchAll gives each request all that its targets lead to, and returns once that is durable and marked.
// It searches again after each new marker, because a stage may have stored more until then.
func (r *round) matchAll(ctx context.Context) error {
	searches := []func(context.Context) error{
		r.matchTracesOfUsers, r.matchOwnSessions, r.matchScoresOfSessions, r.matchMembers, r.matchMembersWithoutRows,
	}
	for {
		if err := r.saveAndMark(ctx); err != nil {
			return err
		}
		for _, search := range searches {
			if err := search(ctx); err != nil {
				return err
			}
		}
		if !r.hasUnsaved() {
			return nil
		}
	}
}

// matchTracesOfUsers takes every trace of which any version has the user, and notes its sessions.
func (r *round) matchTracesOfUsers(ctx context.Context) error {
	users := r.ownersOf(avro.KindUser)
	traceColumns := map[string]string{row.Traces: "id", row.EventsFull: "trace_id", row.EventsCore: "trace_id"}
	for table, column := range traceColumns {
		query := fmt.Sprintf(`
			SELECT toString(project_id) AS match_project, ifNull(user_id, '') AS match_from, %s AS match_id,
				ifNull(session_id, '') AS match_session, toUnixTimestamp64Micro(min(created_at)) AS match_time
			FROM %s WHERE %s GROUP BY match_project, match_from, match_id, match_session`,
			column, table, isWanted("user_id"))
		matches, err := selectWanted[match](ctx, r.ClickHouse, table, query, users.keys())
		if err != nil {
			return err
		}
		for _, m := range matches {
			user := m.from(avro.KindUser)
			for _, j := range users.covering(user, row.Time(m.Time)) {
				j.add(avro.KindTrace, m.ID, deletion.Forever)
				j.add(deletion.KindUserSession, m.SessionID, j.target(user).Through)
			}
		}
	}
	return nil
}

// matchOwnSessions takes a deleted user's sessions once no trace with a user is left in them. The scores of a shared
// session are the other users' data too, so they go with the last of those.
func (r *round) matchOwnSessions(ctx context.Context) error {
	sessions := r.ownersOf(deletion.KindUserSession)
	for _, table := range []string{row.Traces, row.EventsCore} {
		query := fmt.Sprintf(`
			SELECT DISTINCT toString(project_id) AS match_project, ifNull(session_id, '') AS match_from
			FROM %s WHERE %s AND ifNull(user_id, '') != ''`, table, isWanted("session_id"))
		shared, err := selectWanted[match](ctx, r.ClickHouse, table, query, sessions.keys())
		if err != nil {
			return err
		}
		for _, m := range shared {
			delete(sessions, m.from(deletion.KindUserSession))
		}
	}
	for session, jobs := range sessions {
		for _, j := range jobs {
			j.add(deletion.KindSession, session.ID, j.target(session).Through)
		}
	}
	return nil
}

func (r *round) matchScoresOfSessions(ctx context.Context) error {
	sessions := r.ownersOf(deletion.KindSession)
	query := fmt.Sprintf(`
		SELECT toString(project_id) AS match_project, ifNull(session_id, '') AS match_from, id AS match_id,
			toUnixTimestamp64Micro(created_at) AS match_time
		FROM %s WHERE %s`, row.Scores, isWanted("session_id"))
	matches, err := selectWanted[match](ctx, r.ClickHouse, row.Scores, query, sessions.keys())
	for _, m := range matches {
		session := m.from(deletion.KindSession)
		for _, j := range sessions.covering(session, row.Time(m.Time)) {
			j.add(avro.KindScore, m.ID, j.target(session).Through)
		}
	}
	return err
}

// matchMembers takes the observations and scores of traces. They have pointers and summaries under their own ids,
// and so need their own markers.
func (r *round) matchMembers(ctx context.Context) error {
	traces := r.ownersOf(avro.KindTrace)
	for kind, table := range map[string]string{avro.KindObservation: row.Observations, avro.KindScore: row.Scores} {
		query := fmt.Sprintf(`
			SELECT toString(project_id) AS match_project, ifNull(trace_id, '') AS match_from, id AS match_id,
				toUnixTimestamp64Micro(greatest(created_at, event_ts)) AS match_time
			FROM %s FINAL WHERE %s`, table, isWanted("trace_id"))
		matches, err := selectWanted[match](ctx, r.ClickHouse, table, query, traces.keys())
		if err != nil {
			return err
		}
		for _, m := range matches {
			for _, j := range traces[m.from(avro.KindTrace)] {
				j.addMember(kind, m.ID, row.Time(m.Time))
			}
		}
	}
	return nil
}

// addMember deletes a member up to its last event, and at least up to the request. Its id may be in use again by now,
// in another trace, and so may that of a member which a restore has brought back long after its deletion.
func (j *job) addMember(kind, id string, lastEvent row.Time) {
	if j.Origin != deletion.OriginRestore {
		lastEvent = max(lastEvent, j.Received)
	}
	j.add(kind, id, deletion.EndOf(lastEvent))
}

// matchMembersWithoutRows takes the observations that only summaries tie to a trace: those for which only log events
// have come, and those whose rows another program has deleted.
func (r *round) matchMembersWithoutRows(ctx context.Context) error {
	traces := r.ownersOf(avro.KindTrace)
	// The part of an observation's log records is its kind, a slash and its id.
	query := fmt.Sprintf(`
		SELECT DISTINCT toString(project_id) AS match_project,
			if(kind = '%[2]s', part, substring(part, length('%[3]s') + 1)) AS match_id
		FROM %[1]s WHERE key IN (SELECT wanted_key FROM wanted) AND (kind = '%[2]s' OR startsWith(part, '%[3]s'))`,
		row.Summaries, entity.KindMembers, avro.KindObservation+"/")
	keys := summaryKeysOfTraces(traces.keys(), entity.KindMembers, entity.KindLogRecords)
	matches, err := selectWanted[match](ctx, r.ClickHouse, row.Summaries, query, keys)
	if err != nil {
		return err
	}
	known := r.ownersOf(avro.KindObservation)
	var candidates []entity.Key
	for _, m := range matches {
		key := entity.Key{ProjectID: m.ProjectID, Kind: avro.KindObservation, ID: m.ID}
		if known[key] == nil {
			candidates = append(candidates, key)
		}
	}
	states, err := r.statesOf(ctx, candidates)
	for key, state := range states {
		// The observation's own summary says whether it is still in that trace.
		for _, j := range traces[entity.Key{ProjectID: key.ProjectID, Kind: avro.KindTrace, ID: state.TraceID}] {
			j.addMember(key.Kind, key.ID, state.Newest)
		}
	}
	return err
}

// statesOf returns what the summaries say of those entities that have any.
func (p *Purger) statesOf(ctx context.Context, keys []entity.Key) (map[entity.Key]entity.DeletionInfo, error) {
	summaries, err := state.Summaries(ctx, p.ClickHouse, keys)
	if err != nil {
		return nil, err
	}
	states := map[entity.Key]entity.DeletionInfo{}
	for _, key := range keys {
		own := summaries[key]
		if own == nil && key.Kind == avro.KindObservation {
			own = summaries[entity.LogsOf(key)]
		}
		if own != nil {
			states[key] = entity.DeletionInfoOf(&own[0])
		}
	}
	return states, nil
}

// matchMarkers gives each request that follows a restore the ids in its project's rows that have a marker. Markers
// hold only digests, so this reads a column of all those rows. It includes rows that were deleted, but not yet
// erased, when the backup was made.
func (r *round) matchMarkers(ctx context.Context) error {
	restored := owners{}
	for _, j := range r.jobs {
		if j.Origin == deletion.OriginRestore {
			project := j.key(avro.KindProject, "")
			restored[project] = append(restored[project], j)
		}
	}
	for _, t := range tables {
		for _, l := range t.links {
			matches, err := selectWanted[match](ctx, r.ClickHouse, t.name, markedIDsSQL(t, l), restored.keys())
			if err != nil {
				return err
			}
			for _, m := range matches {
				for _, j := range restored[m.from(avro.KindProject)] {
					j.include(l.kind, m.ID, row.Time(m.Time))
				}
			}
		}
	}
	return nil
}

func markedIDsSQL(t table, l link) string {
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
