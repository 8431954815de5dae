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
	// Through is the arrival up to which its events are deleted, or 0. State that began by then goes whole.
	Through row.Time
	// Expired is as Service.Expired. It takes events, and leaves the state.
	Expired row.Time
	// Gone says that neither its state nor any of its deliveries is left.
	Gone bool
	// Targets name what the subject has lost, if anything.
	Targets []Target
	// Unmarked says that the subject is deleted through its trace, user or session, and still lacks its own marker.
	Unmarked bool

	// runItems holds the ids of those among its deliveries that are deleted.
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

func check(s *Subject, found deletedThrough, expired row.Time) Result {
	result := Result{Expired: expired}
	if expired == Forever {
		result.Gone = true
		result.Targets = []Target{NewTarget(avro.KindProject, "", Forever)}
		return result
	}
	if len(found) == 0 {
		return result
	}
	own := s.OwnKey()
	if s.isTrace() {
		result.Through = traceThrough(s, found)
	} else {
		result.Through = memberThrough(s, found)
	}
	result.Unmarked = result.Through > found[own]

	hasState := s.State.Newest > 0
	stateLeft := hasState && s.State.Created > result.Through
	lost := result.Through > 0 && hasState && !stateLeft
	for _, delivery := range s.Deliveries {
		lost = lost || (result.Through > 0 && delivery.Arrival <= result.Through)
		if delivery.RunItemID != "" && found[s.key(KindRunItem, delivery.RunItemID)] > 0 {
			result.runItems = append(result.runItems, delivery.RunItemID)
		}
	}
	result.Targets = newTargets(KindRunItem, result.runItems, Forever)
	if lost {
		result.Targets = append(result.Targets, NewTarget(own.Kind, own.ID, result.Through))
	}
	if result.Unmarked && s.isTrace() {
		result.Targets = append(result.Targets, userSessions(s, found)...)
	}

	isLeft := func(delivery entity.Delivery) bool { return !result.Drops(delivery) }
	anyDeleted := result.Through > 0 || len(result.runItems) > 0
	result.Gone = anyDeleted && !stateLeft && !slices.ContainsFunc(s.Deliveries, isLeft)
	return result
}

// deletedBy returns the moment of the latest deletion of one of the ids that covers a delivery, or 0.
func deletedBy(s *Subject, found deletedThrough, delivery entity.Delivery, kind string, ids []string) row.Time {
	var latest row.Time
	for _, id := range ids {
		through := found[s.key(kind, id)]
		if delivery.Arrival <= through {
			latest = max(latest, through)
		}
	}
	return latest
}

// traceThrough also finds a trace that was sent with a deleted user's id, whatever its rows say.
func traceThrough(s *Subject, found deletedThrough) row.Time {
	for _, delivery := range s.Deliveries {
		if deletedBy(s, found, delivery, avro.KindUser, delivery.UserIDs) > 0 {
			return Forever
		}
	}
	return found[s.OwnKey()]
}

// userSessions returns the sessions that such a trace names. It leaves no row in which purge could find them.
func userSessions(s *Subject, found deletedThrough) []Target {
	var targets []Target
	for _, delivery := range s.Deliveries {
		if through := deletedBy(s, found, delivery, avro.KindUser, delivery.UserIDs); through > 0 {
			targets = append(targets, newTargets(KindUserSession, delivery.SessionIDs, through)...)
		}
	}
	return targets
}

// memberThrough checks what belongs to a trace or a session and has an id of its own. That id may be used again.
func memberThrough(s *Subject, found deletedThrough) row.Time {
	through := found[s.Key]
	for _, delivery := range s.Deliveries {
		// A delivery that is older than the state does not count, because the score may have left that session since.
		if delivery.Arrival >= s.State.Newest {
			through = max(through, deletedBy(s, found, delivery, KindSession, delivery.SessionIDs))
		}
	}
	traceDeleted := func(traceID string) bool { return found[s.key(avro.KindTrace, traceID)] > 0 }
	state := s.State
	live := state.Newest > 0 && state.Created > through
	// An entity stays in the first trace that it names. Until it names one, an observation's own id serves.
	anchored := live && state.TraceID != "" && state.TraceID != s.ID
	if live && traceDeleted(state.TraceID) {
		through = EndOf(state.Newest)
		anchored = false
	}
	byArrival := func(a, b entity.Delivery) int { return cmp.Compare(a.Arrival, b.Arrival) }
	for _, delivery := range slices.SortedFunc(slices.Values(s.Deliveries), byArrival) {
		switch {
		case anchored || delivery.Arrival <= through:
		case traceDeleted(delivery.TraceID):
			through = EndOf(max(delivery.Arrival, state.Newest))
		case delivery.TraceID != "":
			anchored = true
		case s.Kind == avro.KindObservation && through > 0 && (!live || state.Created <= through):
			// An update need not name its trace. It follows the observation that was deleted.
			through = EndOf(delivery.Arrival)
		}
	}
	return through
}
