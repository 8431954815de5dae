package deletion

import (
	"cmp"
	"slices"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/entity"
	"github.com/tracefold/tracefold/internal/row"
)

// Subject is an entity with its state and with the events that are about to be applied to it. It may lack either.
type Subject struct {
	entity.Key
	entity.Standing
	Sendings []entity.Sending
}

// Verdict says how much of a subject is deleted.
type Verdict struct {
	// Through is the arrival up to which its events are deleted, or 0. State that began by then goes whole.
	Through row.Time
	// Expired is as Service.Expired. It takes events, and leaves the state.
	Expired row.Time
	// Gone says that neither its state nor any of its sendings is left.
	Gone bool

	// derived says that Through is later than the subject's own marker, and hit that it takes something.
	derived, hit bool
}

// Drops reports whether the events that arrived at a moment are deleted.
func (v Verdict) Drops(arrival row.Time) bool {
	return (v.Through > 0 && arrival <= v.Through) || arrival <= v.Expired
}

func (s *Subject) isTrace() bool { return slices.Contains(entity.TraceKinds, s.Kind) }

// own is the key of the subject's own marker.
func (s *Subject) own() entity.Key {
	if s.isTrace() {
		return traceKey(s.ProjectID, s.ID)
	}
	return s.Key
}

func (s *Subject) user(id string) entity.Key {
	return entity.Key{ProjectID: s.ProjectID, Kind: avro.KindUser, ID: id}
}

// appendKeys adds the markers that the subject's verdict depends on.
func (s *Subject) appendKeys(keys []entity.Key) []entity.Key {
	keys = append(keys, s.own(), traceKey(s.ProjectID, s.TraceID))
	for _, sent := range s.Sendings {
		keys = append(keys, traceKey(s.ProjectID, sent.TraceID))
		for _, id := range sent.UserIDs {
			keys = append(keys, s.user(id))
		}
	}
	return keys
}

func judge(s *Subject, found marks, expired row.Time) Verdict {
	v := Verdict{Through: found[s.own()], Expired: expired}
	if len(found) > 0 && s.isTrace() {
		v.Through = traceThrough(s, found)
	} else if len(found) > 0 {
		v.Through = memberThrough(s, found)
	}
	v.derived = v.Through > found[s.own()]
	stateLeft := s.Newest > 0 && s.Created > v.Through
	v.hit = v.Through > 0 && s.Newest > 0 && !stateLeft
	v.Gone = expired == Forever || (v.Through > 0 && !stateLeft)
	for _, sent := range s.Sendings {
		v.hit, v.Gone = v.hit || (v.Through > 0 && sent.Arrival <= v.Through), v.Gone && v.Drops(sent.Arrival)
	}
	return v
}

// traceThrough finds the traces of a deleted user that were still queued. Events that the trace has had before do not
// count: its rows have said whose it is.
func traceThrough(s *Subject, found marks) row.Time {
	for _, sent := range s.Sendings {
		if sent.Arrival > s.Newest && slices.ContainsFunc(sent.UserIDs, func(id string) bool { return sent.Arrival <= found[s.user(id)] }) {
			return Forever
		}
	}
	return found[s.own()]
}

// memberThrough judges what belongs to a trace and has an id of its own. That id may be used again, in another trace.
func memberThrough(s *Subject, found marks) row.Time {
	through := found[s.Key]
	deleted := func(traceID string) bool { return found[traceKey(s.ProjectID, traceID)] > 0 }
	stands := s.Newest > 0 && s.Created > through
	// An entity stays in the first trace that it names. Until it names one, an observation's own id serves.
	anchored := stands && s.TraceID != "" && s.TraceID != s.ID
	if stands && deleted(s.TraceID) {
		through, anchored = EndOf(s.Newest), false
	}
	for _, sent := range slices.SortedFunc(slices.Values(s.Sendings), func(a, b entity.Sending) int { return cmp.Compare(a.Arrival, b.Arrival) }) {
		switch {
		case anchored || sent.Arrival <= through:
		case deleted(sent.TraceID):
			through = EndOf(max(sent.Arrival, s.Newest))
		case sent.TraceID != "":
			anchored = true
		case s.Kind == avro.KindObservation && through > 0 && (!stands || s.Created <= through):
			// An update need not name its trace. It follows the observation that was deleted.
			through = EndOf(sent.Arrival)
		}
	}
	return through
}
