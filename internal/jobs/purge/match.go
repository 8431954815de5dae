package purge

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/pipeline/deletion"
	"github.com/tracefold/tracefold/internal/rules/entity"
)

// memberKinds are the kinds of entity that belong to a trace and have an id of their own.
var memberKinds = []string{avro.KindObservation, avro.KindScore}

// matchAll adds to each request all that its targets lead to, and returns once that is durable and marked.
// It searches again after each new marker, because a stage may have stored more rows before it saw the marker.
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

// matchTracesOfUsers adds a page of the traces of which any version has the user, and notes their sessions.
// The next page shows once the rows of this one are removed.
func (r *round) matchTracesOfUsers(ctx context.Context) error {
	users := r.ownersOf(avro.KindUser)
	for user, tasks := range users {
		users[user] = slices.DeleteFunc(tasks, r.hasFullPage)
		if len(users[user]) == 0 {
			delete(users, user)
		}
	}
	matches, err := r.Matcher.TracesOfUsers(ctx, users.keys(), r.pageSize)
	if err != nil {
		return err
	}
	for _, match := range matches {
		for _, t := range users.covering(match.From, match.Time) {
			t.add(avro.KindTrace, match.ID, deletion.Forever)
			t.add(deletion.KindUserSession, match.SessionID, t.target(avro.KindUser, match.From.ID).Through)
		}
	}
	return nil
}

var errGapOpen = errors.New("cannot tell whether other users share the user's sessions while a gap is open: " +
	"run `tracefold recover`")

// matchOwnSessions adds a deleted user's sessions once no trace with a user is left in them. The scores of a shared
// session are the other users' data too, so they are deleted with the last of those users.
func (r *round) matchOwnSessions(ctx context.Context) error {
	sessions := r.ownersOf(deletion.KindUserSession)
	for session, tasks := range sessions {
		undecided := func(t *task) bool { return t.target(deletion.KindSession, session.ID) == nil }
		if !slices.ContainsFunc(tasks, undecided) {
			delete(sessions, session)
		}
	}
	// An absent row proves nothing while a gap is open. A gap may close or open during a search, so the search that
	// counts is the second, which has a look for gaps on either side.
	for range 2 {
		shared, err := r.Matcher.SessionsWithUsers(ctx, sessions.keys())
		if err != nil {
			return err
		}
		for _, match := range shared {
			delete(sessions, match.From)
		}
		if len(sessions) == 0 {
			return nil
		}
		open, err := r.anyGapOpen(ctx)
		if err != nil {
			return err
		}
		if open {
			sessions.fail(errGapOpen)
			return nil
		}
	}
	for session, tasks := range sessions {
		for _, t := range tasks {
			t.add(deletion.KindSession, session.ID, t.target(session.Kind, session.ID).Through)
		}
	}
	return nil
}

func (p *Purger) anyGapOpen(ctx context.Context) (bool, error) {
	if p.FindGaps != nil {
		if err := p.FindGaps(ctx); err != nil {
			return false, fmt.Errorf("look for gaps: %w", err)
		}
	}
	return len(p.Catalog.OpenGaps()) > 0, nil
}

func (r *round) matchScoresOfSessions(ctx context.Context) error {
	sessions := r.ownersOf(deletion.KindSession)
	matches, err := r.Matcher.ScoresOfSessions(ctx, sessions.keys())
	if err != nil {
		return err
	}
	for _, match := range matches {
		for _, t := range sessions.covering(match.From, match.Time) {
			t.add(avro.KindScore, match.ID, t.target(deletion.KindSession, match.From.ID).Through)
		}
	}
	return nil
}

// matchMembers adds the observations and scores of traces. They have pointers and summaries under their own ids,
// and so need their own markers.
func (r *round) matchMembers(ctx context.Context) error {
	traces := r.ownersOf(avro.KindTrace)
	for _, kind := range memberKinds {
		matches, err := r.Matcher.MembersOfTraces(ctx, kind, traces.keys())
		if err != nil {
			return err
		}
		for _, match := range matches {
			for _, t := range traces[match.From] {
				t.addMember(kind, match.ID, match.Time)
			}
		}
	}
	return nil
}

// addMember deletes a member up to its last event, and at least up to the request. It is not deleted for ever,
// because another trace may use its id again. After a restore the request's time says nothing: the member was deleted
// long before, and its id may have been used again since.
func (t *task) addMember(kind, id string, lastEvent row.Time) {
	through := lastEvent
	if t.Origin != deletion.OriginRestore {
		through = max(lastEvent, t.Received)
	}
	t.add(kind, id, deletion.EndOf(through))
}

// matchMembersWithoutRows adds the observations that only summaries tie to a trace: those for which only log events
// have come, and those whose rows another program has deleted.
func (r *round) matchMembersWithoutRows(ctx context.Context) error {
	traces := r.ownersOf(avro.KindTrace)
	observations, err := r.Matcher.ObservationsInSummaries(ctx, traces.keys())
	if err != nil {
		return err
	}
	known := r.ownersOf(avro.KindObservation)
	observations = slices.DeleteFunc(observations, func(key entity.Key) bool { return known[key] != nil })
	states, err := r.statesOf(ctx, observations)
	if err != nil {
		return err
	}
	for key, state := range states {
		// The observation's own summary says which trace it is in now.
		trace := entity.Key{ProjectID: key.ProjectID, Kind: avro.KindTrace, ID: state.TraceID}
		for _, t := range traces[trace] {
			t.addMember(key.Kind, key.ID, state.Newest)
		}
	}
	return nil
}

// matchExpiredMembers adds the observations and scores that a retention is about to remove, and that have events which
// arrived after the cut. An update need not carry a date, so without a marker a replay would make a new row of it.
func (r *round) matchExpiredMembers(ctx context.Context) error {
	cuts := r.cuts()
	maps.DeleteFunc(cuts, func(_ string, cut row.Time) bool { return cut == deletion.Forever })
	projects := r.ownersOf(avro.KindProject)
	for _, kind := range memberKinds {
		matches, err := r.Matcher.ExpiredMembers(ctx, kind, cuts)
		if err != nil {
			return err
		}
		for _, match := range matches {
			projects[match.From][0].add(kind, match.ID, deletion.EndOf(match.Time))
		}
	}
	return nil
}

// statesOf returns what the summaries say of each entity that has any.
func (p *Purger) statesOf(ctx context.Context, keys []entity.Key) (map[entity.Key]entity.DeletionInfo, error) {
	summaries, err := p.Matcher.Summaries(ctx, keys)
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

// matchMarkers serves the requests that follow a restore. It adds each id in their projects' rows that has a marker.
func (r *round) matchMarkers(ctx context.Context) error {
	restored := owners{}
	for _, t := range r.tasks {
		if t.Origin == deletion.OriginRestore {
			project := projectKey(t.ProjectID)
			restored[project] = append(restored[project], t)
		}
	}
	marked, err := r.Matcher.Marked(ctx, restored.keys())
	if err != nil {
		return err
	}
	for key, through := range marked {
		for _, t := range restored[projectKey(key.ProjectID)] {
			t.addMarked(key.Kind, key.ID, through)
		}
	}
	return nil
}

func projectKey(projectID string) entity.Key {
	return entity.Key{ProjectID: projectID, Kind: avro.KindProject}
}
