package deletion

import (
	"time"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/row"
)

// The states of a request. Each but the last says what has happened, and includes those before it.
const (
	StateAccepted = "accepted" // It is durable.
	StateRemoved  = "removed"  // The rows that were stored are gone.
	StateChecked  = "checked"  // All that was on its way to ClickHouse has arrived, and no row was left.
	StateErased   = "erased"   // A search for its bytes has found none.
	StateFailing  = "failing"  // The last attempt at its next step has failed.
)

// Status is what the sender of a request is told of it. It holds no id of anything that was deleted.
type Status struct {
	ID         string     `json:"id"`
	State      string     `json:"state"`
	ReceivedAt *time.Time `json:"receivedAt"`
	RemovedAt  *time.Time `json:"removedAt"`
	CheckedAt  *time.Time `json:"checkedAt"`
	ErasedAt   *time.Time `json:"erasedAt"`
	Matched    Matched    `json:"matched"`
	// RowsRemoved counts every version in every table.
	RowsRemoved       int64 `json:"rowsRemoved"`
	RawBytesErased    int64 `json:"rawBytesErased"`
	UnsearchedObjects int64 `json:"unsearchedObjects"`
	FailedAttempts    int64 `json:"failedAttempts"`
	// Error is for operators only, because it may name servers and other projects' objects.
	Error string `json:"error,omitempty"`
}

// Matched counts what a request has found.
type Matched struct {
	Traces int `json:"traces"`
	Scores int `json:"scores"`
	// Sessions are a user's own, whose scores are deleted. SharedSessions hold other users' traces, and keep theirs.
	Sessions       int `json:"sessions"`
	SharedSessions int `json:"sharedSessions"`
}

// Status describes the request.
func (r *Request) Status() Status {
	return Status{
		ID:                r.ID,
		State:             r.state(),
		ReceivedAt:        timeIfSet(r.Received),
		RemovedAt:         timeIfSet(r.Removed),
		CheckedAt:         timeIfSet(r.Checked),
		ErasedAt:          timeIfSet(r.Erased),
		Matched:           r.matched(),
		RowsRemoved:       r.Rows,
		RawBytesErased:    r.RawBytes,
		UnsearchedObjects: r.UnsearchedObjects,
		FailedAttempts:    r.Failures,
		Error:             r.Error,
	}
}

func (r *Request) state() string {
	switch {
	case r.Failures > 0:
		return StateFailing
	case r.Erased > 0:
		return StateErased
	case r.Checked > 0:
		return StateChecked
	case r.Removed > 0:
		return StateRemoved
	default:
		return StateAccepted
	}
}

func (r *Request) matched() Matched {
	matched := Matched{Traces: int(r.ChildTraces), Scores: int(r.ChildScores)}
	userSessions := 0
	for _, t := range r.Targets {
		switch {
		case t.Kind == avro.KindTrace && t.Found:
			matched.Traces++
		case t.Kind == avro.KindScore && t.Found:
			matched.Scores++
		case t.Kind == KindSession:
			matched.Sessions++
		case t.Kind == KindUserSession:
			userSessions++
		}
	}
	// Until the user's own rows are gone, nobody has looked for other users. A failing request may not have either.
	if r.Removed > 0 && r.Failures == 0 {
		matched.SharedSessions = max(userSessions-matched.Sessions, 0)
	}
	return matched
}

func timeIfSet(t row.Time) *time.Time {
	if t == 0 {
		return nil
	}
	return new(t.Std().UTC())
}
