package deletion

import (
	"cmp"
	"slices"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/rules/entity"
)

// Subject is an entity with its state and with the events that are about to be applied to it. It may lack either.
type Subject struct {
	entity.Key
	State entity.DeletionInfo
	// Deliveries describe its events, one for each request that brought some.
	Deliveries []entity.Delivery
}

// Result says how much of a subject is deleted.
type Result struct {
	// Through is the arrival up to which its events are deleted, or 0. State that began by then is deleted too.
	Through row.Time
	// Expired is as Service.Expired. It drops the events that arrived by then, and leaves the state alone.
	Expired row.Time
	// Gone says that neither its state nor any of its deliveries is left.
	Gone bool
	// Targets name what the subject has lost, if anything.
	Targets []Target
	// Unmarked says that the subject is deleted through its trace, user or session, and still lacks its own marker.
	Unmarked bool

	// runItems holds the ids of the subject's run items that are deleted.
	runItems []string
}

// Drops reports whether the events of a delivery are deleted.
func (r *Result) Drops(delivery entity.Delivery) bool {
	if r.Through > 0 && delivery.Arrival <= r.Through {
		return true
	}
	return delivery.Arrival <= r.Expired || slices.Contains(r.runItems, delivery.RunItemID)
}

func (s *Subject) isTrace() bool { return slices.Contains(entity.TraceKinds, s.Kind) }

// MayJoinTrace reports whether the subject is an observation or a score whose state names no trace yet. Either stays in
// the first trace that it names. Until it names one, an observation's own id serves.
func (s *Subject) MayJoinTrace() bool {
	return !s.isTrace() && (s.State.TraceID == "" || s.State.TraceID == s.ID)
}

func (s *Subject) key(kind, id string) entity.Key {
	return entity.Key{ProjectID: s.ProjectID, Kind: kind, ID: id}
}

// OwnKey is the key of the subject's own marker.
func (s *Subject) OwnKey() entity.Key {
	if s.isTrace() {
		return s.key(avro.KindTrace, s.ID)
	}
	return s.Key
}

// AppendKeys adds the keys of all markers that can delete something of the subject, its own first.
func (s *Subject) AppendKeys(keys []entity.Key) []entity.Key {
	add := func(kind string, ids ...string) {
		for _, id := range ids {
			if id != "" {
				keys = append(keys, s.key(kind, id))
			}
		}
	}
	keys = append(keys, s.OwnKey())
	add(avro.KindTrace, s.State.TraceID)
	for _, delivery := range s.Deliveries {
		add(avro.KindTrace, delivery.TraceID)
		add(avro.KindUser, delivery.UserIDs...)
		add(KindRunItem, delivery.RunItemID)
		if s.Kind == avro.KindScore {
			add(KindSession, delivery.SessionIDs...)
		}
	}
	return keys
}

// check is the rule that says how much of a subject the markers and a retention delete.
func check(subject *Subject, found deletedThrough, expired row.Time) Result {
	result := Result{Expired: expired}
	if expired == Forever {
		result.Gone = true
		result.Targets = []Target{NewTarget(avro.KindProject, "", Forever)}
		return result
	}
	if len(found) == 0 {
		return result
	}
	own := subject.OwnKey()
	if subject.isTrace() {
		result.Through = traceThrough(subject, found)
	} else {
		result.Through = memberThrough(subject, found)
	}
	result.Unmarked = result.Through > found[own]

	hasState := subject.State.Newest > 0
	stateLeft := hasState && subject.State.Created > result.Through
	lost := result.Through > 0 && hasState && !stateLeft
	for _, delivery := range subject.Deliveries {
		lost = lost || (result.Through > 0 && delivery.Arrival <= result.Through)
		if delivery.RunItemID != "" && found[subject.key(KindRunItem, delivery.RunItemID)] > 0 {
			result.runItems = append(result.runItems, delivery.RunItemID)
		}
	}
	result.Targets = newTargets(KindRunItem, result.runItems, Forever)
	if lost {
		result.Targets = append(result.Targets, NewTarget(own.Kind, own.ID, result.Through))
	}
	if result.Unmarked && subject.isTrace() {
		result.Targets = append(result.Targets, userSessions(subject, found)...)
	}

	isLeft := func(delivery entity.Delivery) bool { return !result.Drops(delivery) }
	anyDeleted := result.Through > 0 || len(result.runItems) > 0
	result.Gone = anyDeleted && !stateLeft && !slices.ContainsFunc(subject.Deliveries, isLeft)
	return result
}

// covering returns the moment of the latest deletion of one of the ids that covers an arrival, or 0.
func (found deletedThrough) covering(projectID, kind string, ids []string, arrival row.Time) row.Time {
	var latest row.Time
	for _, id := range ids {
		through := found[entity.Key{ProjectID: projectID, Kind: kind, ID: id}]
		if arrival <= through {
			latest = max(latest, through)
		}
	}
	return latest
}

// traceThrough also finds a trace that was sent with a deleted user's id, whatever its rows say.
func traceThrough(subject *Subject, found deletedThrough) row.Time {
	for _, delivery := range subject.Deliveries {
		if found.covering(subject.ProjectID, avro.KindUser, delivery.UserIDs, delivery.Arrival) > 0 {
			return Forever
		}
	}
	return found[subject.OwnKey()]
}

// userSessions returns the sessions of a deleted user's trace. The trace may leave no row in which purge finds them.
func userSessions(subject *Subject, found deletedThrough) []Target {
	var targets []Target
	for _, delivery := range subject.Deliveries {
		through := found.covering(subject.ProjectID, avro.KindUser, delivery.UserIDs, delivery.Arrival)
		if through > 0 {
			targets = append(targets, newTargets(KindUserSession, delivery.SessionIDs, through)...)
		}
	}
	return targets
}

// memberThrough returns the last deleted moment of an observation or a score. Either is deleted by its own id, with its
// trace, or with its session. Its id may be used again afterwards.
func memberThrough(subject *Subject, found deletedThrough) row.Time {
	through := found[subject.Key]
	for _, delivery := range subject.Deliveries {
		// A delivery that is older than the state does not count, because the score may have left that session since.
		if delivery.Arrival >= subject.State.Newest {
			bySession := found.covering(subject.ProjectID, KindSession, delivery.SessionIDs, delivery.Arrival)
			through = max(through, bySession)
		}
	}
	traceDeleted := func(traceID string) bool { return found[subject.key(avro.KindTrace, traceID)] > 0 }
	state := subject.State
	live := state.Newest > 0 && state.Created > through
	inLiveTrace := live && !subject.MayJoinTrace()
	if live && traceDeleted(state.TraceID) {
		through = EndOf(state.Newest)
		inLiveTrace = false
	}
	byArrival := func(a, b entity.Delivery) int { return cmp.Compare(a.Arrival, b.Arrival) }
	for _, delivery := range slices.SortedFunc(slices.Values(subject.Deliveries), byArrival) {
		switch {
		case inLiveTrace || delivery.Arrival <= through:
			// The delivery changes nothing.
		case traceDeleted(delivery.TraceID):
			through = EndOf(max(delivery.Arrival, state.Newest))
		case delivery.TraceID != "":
			inLiveTrace = true
		case subject.Kind == avro.KindObservation && through > 0 && (!live || state.Created <= through):
			// An update need not name its trace. It follows the observation that was deleted.
			through = EndOf(delivery.Arrival)
		}
	}
	return through
}
