package deletion

import (
	"crypto/sha256"
	_ "embed"
	"fmt"
	"time"

	"github.com/google/uuid"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/row"
)

// Forever is the Through of what never comes back: a trace, a run item, and a whole project.
const Forever = row.MaxTime

// MaxIDBytes is far above the longest id that is stored. It leaves room for a user's, which has no limit of its own.
const MaxIDBytes = 16 << 10

// The kinds of target, beside avro's KindTrace, KindObservation, KindScore, KindUser and KindProject.
const (
	// KindRunItem is one dataset run item, by its own id.
	KindRunItem = "run_item"
	// KindSession is the scores of a session.
	KindSession = "session"
	// KindUserSession is a session in which a deleted user had a trace. It deletes nothing by itself. A target of
	// KindSession is added once the session is known to hold no trace of another user.
	KindUserSession = "user_session"
)

// Origin says who made a request.
type Origin string

// The origins of requests.
const (
	// OriginSender is a call of the API or a command.
	OriginSender Origin = "sender"
	// OriginObserved is a deletion that was made in Langfuse.
	OriginObserved Origin = "observed"
	// OriginLate is a stage that has dropped deleted events, whose bytes an earlier erasure may have missed.
	OriginLate Origin = "late"
	// OriginRetention is another day that has expired.
	OriginRetention Origin = "retention"
	// OriginRestore is a ClickHouse that has gone back in time. The request stands for all the project's markers.
	OriginRestore Origin = "restore"
	// OriginUpgrade is a deletion of the first release, which kept none in the bucket.
	OriginUpgrade Origin = "upgrade"
)

// Request is one deletion in one project, with what has been done about it.
type Request struct {
	ID        string `col:"id"`
	ProjectID string `col:"project_id"`
	Origin    Origin `col:"origin"`
	// Targets are what the request named, followed by all that it has matched.
	Targets []Target `col:"targets"`
	// Repeat says that other requests hold all of its markers, so it need not be kept once it is erased.
	Repeat bool `col:"repeat"`

	// Parent is the id of the request that has matched the targets and has handed them over, if any.
	Parent string `col:"parent"`
	// ChildTraces and ChildScores count what this request has found and has handed to its children.
	ChildTraces int64 `col:"child_traces"`
	ChildScores int64 `col:"child_scores"`

	Received row.Time `col:"received"`
	// NotBefore delays the removal of rows, but not the markers.
	NotBefore row.Time `col:"not_before"`
	// Removed, Checked and Erased are when each step was finished, or 0.
	Removed row.Time `col:"removed"`
	Checked row.Time `col:"checked"`
	Erased  row.Time `col:"erased"`

	// Rows counts the rows that were deleted, and RawBytes the bytes of raw objects that were overwritten.
	Rows     int64 `col:"rows"`
	RawBytes int64 `col:"raw_bytes"`
	// UnsearchedObjects counts the project's raw objects that had neither an index nor a pointer.
	UnsearchedObjects int64 `col:"unsearched_objects"`

	// Failures counts the attempts that have failed in a row, and Error is the last cause.
	Failures int64  `col:"failures"`
	Error    string `col:"error"`
}

// Target is one thing to delete.
type Target struct {
	Kind string `col:"kind"`
	// ID is empty for a project, and once the request is erased. Digest stands for it from then on.
	ID     string `col:"id"`
	Digest string `col:"digest"`
	// Through is the last moment that is deleted. What arrives later under the same id is new.
	Through row.Time `col:"through"`
	// Found says that rows or events of the target were seen.
	Found bool `col:"found"`
}

//go:embed request.avsc
var requestSchema string

var requestCodec = avro.MustCodec[Request](requestSchema)

// NewTarget returns a target with its digest.
func NewTarget(kind, id string, through row.Time) Target {
	return Target{Kind: kind, ID: id, Digest: digestOf(kind, id), Through: through}
}

func newTargets(kind string, ids []string, through row.Time) []Target {
	targets := make([]Target, len(ids))
	for i, id := range ids {
		targets[i] = NewTarget(kind, id, through)
	}
	return targets
}

// digestOf is stored, so its definition must not change. DigestSQL must agree with it.
func digestOf(kind, id string) string {
	sum := sha256.Sum256([]byte(kind + "\x00" + id))
	return string(sum[:16])
}

// NewRequest returns a request that is received now, under a new id. Ids sort by time.
func NewRequest(projectID string, origin Origin, targets ...Target) *Request {
	return &Request{
		ID:        uuid.Must(uuid.NewV7()).String(),
		ProjectID: projectID,
		Origin:    origin,
		Targets:   targets,
		Received:  Now(),
	}
}

// Now is the time of this machine.
func Now() row.Time { return row.TimeOf(time.Now()) }

// EndOf returns the last moment of t's millisecond. Most tables keep no finer time, so a deletion ends only there.
func EndOf(t row.Time) row.Time { return min(t.Floor(row.Millisecond)+row.Millisecond-1, Forever) }

// hasMarker reports whether a target is written to the table of markers. Projects are in the catalog instead.
func (t Target) hasMarker() bool { return t.Kind != avro.KindProject && t.Kind != KindUserSession }

func (r *Request) validate() error {
	for _, t := range r.Targets {
		if t.Kind != avro.KindProject && (t.ID == "" || len(t.ID) > MaxIDBytes) {
			return fmt.Errorf("%w: an id must have 1 to %d bytes", ErrInvalid, MaxIDBytes)
		}
	}
	if r.ProjectID == "" {
		return fmt.Errorf("%w: it names no project", ErrInvalid)
	}
	return nil
}
