package query

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"

	"github.com/tracefold/tracefold/internal/base/row"
)

// A session is the group of spans with one session id. It begins with the first of them.

const sessionFields = `session_id, min(start_time) AS began,
	toString(argMin(environment, start_time)) AS first_environment`

var sessionColumns = map[string]column{
	"createdAt":   datetime("min(start_time)"),
	"environment": text("argMin(environment, start_time)"),
}

type session struct {
	ID          string   `col:"session_id"`
	Began       row.Time `col:"began"`
	Environment string   `col:"first_environment"`
	TraceIDs    []string `col:"trace_ids"`
}

func (r *request) session(s *session) object {
	return object{"id": s.ID, "createdAt": jsonTime(s.Began), "projectId": r.ProjectID, "environment": s.Environment}
}

func listSessions(ctx context.Context, r *request) (any, error) {
	f := r.filter(sessionColumns, r.anyOf("environment"), r.between("createdAt", "fromTimestamp", "toTimestamp"))
	spans := periodOf(f, "createdAt").widen(observationToTrace, 0)
	from := fmt.Sprintf("events FINAL WHERE %s GROUP BY session_id HAVING %s",
		all(r.inProject, spans.holds("start_time"), "session_id != ''"), r.where(f, sessionColumns))
	sessions, meta, err := fetchPage[session](ctx, r, sessionFields, from, "began DESC, session_id DESC")
	return object{"data": mapped(sessions, r.session), "meta": meta}, err
}

func getSession(ctx context.Context, r *request) (any, error) {
	sessions, err := fetch[session](ctx, r, fmt.Sprintf(`
		SELECT %s, groupUniqArray(trace_id) AS trace_ids FROM events FINAL WHERE %s GROUP BY session_id ORDER BY began`,
		sessionFields, all(r.inProject, "session_id IN "+r.parameters.Texts(r.storedIDs(r.ID)))))
	if err != nil {
		return nil, err
	}
	if len(sessions) == 0 {
		return nil, refuse(http.StatusNotFound, "The project has no session with this id.")
	}
	// A session that began before masking was turned on goes on under its pseudonym.
	var traceIDs []string
	for _, s := range sessions {
		traceIDs = append(traceIDs, s.TraceIDs...)
	}
	slices.Sort(traceIDs)
	set, err := loadTraces(ctx, r, slices.Compact(traceIDs), always, always)
	if err == nil {
		err = set.readSources(ctx, r, "events")
	}
	slices.SortStableFunc(set, func(a, b trace) int { return cmp.Compare(a.Timestamp, b.Timestamp) })
	item := r.session(&sessions[0])
	item["traces"] = mapped(set, func(t *trace) object { return r.plainTrace(t, true) })
	return item, err
}
