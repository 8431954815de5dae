// Package deletion takes requests to delete, and tells every stage what has been deleted. Package purge carries the
// requests out.
//
// The bucket is the record: a request is in its Journal before it is acknowledged. Two copies make checks cheap, and
// both are repaired from the bucket when they have lost something. The catalog knows which projects deletion concerns,
// so that no other project pays for a lookup. ClickHouse has a marker for each thing that is deleted, so that no
// memory grows with their number.
package deletion

import (
	"context"
	"encoding/hex"
	"errors"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/pipeline/catalog"
	"github.com/tracefold/tracefold/internal/pipeline/raw"
)

// markTimeout is how long a sender waits for markers that purge would otherwise write a moment later.
const markTimeout = time.Second

// ErrInvalid marks a request that cannot be carried out as it is written.
var ErrInvalid = errors.New("invalid deletion")

// Service is safe for concurrent use. A method that deletes something returns the id of its request once that is
// durable, and may be called again after an error.
type Service struct {
	Catalog *catalog.Catalog
	Raw     raw.Store
	markers MarkerTable

	// The locks are held during calls to the stores. They are semaphores so that a waiter can give up.

	// repairing lets one caller at a time compare the catalog with the bucket. repairedAt is when that was last tried.
	repairing  *semaphore.Weighted
	repairedAt time.Time

	// catchingUp lets one caller at a time copy markers between the bucket and the table.
	catchingUp *semaphore.Weighted

	// readingCheckpoint guards the checkpoint that was last read from the bucket, and the time of that read.
	readingCheckpoint *semaphore.Weighted
	checkpoint        row.Time
	checkpointReadAt  time.Time

	// checkingReads guards whether the table was found behind the bucket, and when to look again.
	checkingReads *semaphore.Weighted
	behind        bool
	nextReadCheck time.Time
}

// New returns a service. The stores stay the caller's.
func New(current *catalog.Catalog, store raw.Store, markers MarkerTable) *Service {
	return &Service{
		Catalog:           current,
		Raw:               store,
		markers:           markers,
		repairing:         semaphore.NewWeighted(1),
		catchingUp:        semaphore.NewWeighted(1),
		checkingReads:     semaphore.NewWeighted(1),
		readingCheckpoint: semaphore.NewWeighted(1),
	}
}

// DeleteTraces deletes traces, with their spans, observations and scores. Their ids are never stored again.
func (s *Service) DeleteTraces(ctx context.Context, projectID string, ids ...string) (string, error) {
	request := NewRequest(projectID, OriginSender, traceTargets(ids)...)
	return request.ID, s.submitAndTryToMark(ctx, request)
}

func traceTargets(ids []string) []Target {
	spellings := slices.Clone(ids)
	for _, id := range ids {
		// An OTLP id is stored in lower case, however it was sent.
		if _, err := hex.DecodeString(id); err == nil && len(id) == 32 {
			spellings = append(spellings, strings.ToLower(id))
		}
	}
	slices.Sort(spellings)
	return newTargets(avro.KindTrace, slices.Compact(spellings), Forever)
}

// DeleteScores deletes scores. A score that is sent afterwards under one of the ids is a new one. The markers must
// be there by then, or it would be merged with the old, so this call alone needs ClickHouse.
func (s *Service) DeleteScores(ctx context.Context, projectID string, ids ...string) (string, error) {
	through := EndOf(Now())
	defer sleepPast(through)
	request := NewRequest(projectID, OriginSender, newTargets(avro.KindScore, ids, through)...)
	if err := s.Submit(ctx, request); err != nil {
		return "", err
	}
	return request.ID, s.mark(ctx, request)
}

// DeleteUsers deletes all traces that have been sent so far with one of the user ids, and the scores of the sessions
// in which no other user has a trace.
func (s *Service) DeleteUsers(ctx context.Context, projectID string, ids ...string) (string, error) {
	through := EndOf(Now())
	defer sleepPast(through)
	// Masking may have stored the user under a pseudonym.
	ids = s.Catalog.StoredIDs(projectID, ids...)
	request := NewRequest(projectID, OriginSender, newTargets(avro.KindUser, ids, through)...)
	return request.ID, s.submitAndTryToMark(ctx, request)
}

// sleepPast makes sure that what a caller sends next arrives after its deletion.
func sleepPast(through row.Time) { time.Sleep(min(time.Until((through + 1).Std()), time.Millisecond)) }

// Observed is what another program has deleted from tables that it shares with us.
type Observed struct {
	Traces, Observations, Scores, RunItems []string
	// At is when it did so, or zero for now. Later events for an observation or a score make a new one.
	At time.Time
	// LeaveRowsFor gives that program time to remove the rows itself, because they lead it to its own files.
	LeaveRowsFor time.Duration
}

// Observe keeps what another program has deleted from coming back, and has its bytes erased.
func (s *Service) Observe(ctx context.Context, projectID string, observed Observed) error {
	through := EndOf(Now())
	if !observed.At.IsZero() {
		through = EndOf(row.TimeOf(observed.At))
	}
	targets := slices.Concat(
		traceTargets(observed.Traces),
		newTargets(avro.KindObservation, observed.Observations, through),
		newTargets(avro.KindScore, observed.Scores, through),
		newTargets(KindRunItem, observed.RunItems, Forever),
	)
	if len(targets) == 0 {
		return nil
	}
	request := NewRequest(projectID, OriginObserved, targets...)
	request.NotBefore = row.TimeOf(time.Now().Add(observed.LeaveRowsFor))
	if err := s.Submit(ctx, request); err != nil {
		return err
	}
	return s.mark(ctx, request)
}

// Submit makes a request durable.
func (s *Service) Submit(ctx context.Context, request *Request) error {
	if err := request.validate(); err != nil {
		return err
	}
	if err := s.flagMarked(ctx, request); err != nil {
		return err
	}
	return s.Journal().Put(ctx, Inbox, request)
}

// submitAndTryToMark works while ClickHouse is down: purge writes every request's markers in any case.
func (s *Service) submitAndTryToMark(ctx context.Context, request *Request) error {
	if err := s.Submit(ctx, request); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, markTimeout)
	defer cancel()
	_ = s.mark(ctx, request)
	return nil
}
