package deletion

import (
	"cmp"
	"context"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/rules/entity"
)

// Check reports how much of each subject is deleted, with at most one query.
func (s *Service) Check(ctx context.Context, subjects []Subject) ([]Result, error) {
	var keys []entity.Key
	expired := map[string]row.Time{}
	for i := range subjects {
		projectID := subjects[i].ProjectID
		if _, known := expired[projectID]; !known {
			expired[projectID] = s.Expired(projectID)
		}
		keys = subjects[i].AppendKeys(keys)
	}
	found, err := s.lookUp(ctx, keys)
	if err != nil {
		return nil, err
	}
	results := make([]Result, len(subjects))
	for i := range subjects {
		results[i] = check(&subjects[i], found, expired[subjects[i].ProjectID])
	}
	return results, nil
}

// CheckAndRequeue is Check for a stage that is about to drop what is deleted. For each hit it submits a new request,
// so that the late events' bytes are erased too, and so that what a user's deletion has matched is in the bucket.
func (s *Service) CheckAndRequeue(ctx context.Context, subjects []Subject) ([]Result, error) {
	results, err := s.Check(ctx, subjects)
	if err != nil {
		return nil, err
	}
	for _, request := range lateRequests(subjects, results) {
		if err := s.Submit(ctx, request); err != nil {
			return nil, err
		}
		if request.Repeat {
			continue
		}
		if err := s.mark(ctx, request); err != nil {
			return nil, err
		}
	}
	return results, nil
}

// lateRequests returns a request for each project in which a subject has lost something.
func lateRequests(subjects []Subject, results []Result) []*Request {
	type listedTarget struct {
		projectID string
		Target
	}
	var late []*Request
	byProject := map[string]*Request{}
	listed := map[listedTarget]bool{}
	for i, result := range results {
		projectID := subjects[i].ProjectID
		for _, target := range result.Targets {
			request := byProject[projectID]
			if request == nil {
				request = NewRequest(projectID, OriginLate)
				request.Repeat = true
				byProject[projectID] = request
				late = append(late, request)
			}
			request.Repeat = request.Repeat && !result.Unmarked
			if !listed[listedTarget{projectID, target}] {
				listed[listedTarget{projectID, target}] = true
				request.Targets = append(request.Targets, target)
			}
		}
	}
	return late
}

// Write is a finished write, with the user and the session of its row.
type Write struct {
	*avro.Write
	Owner
}

// Owner says whose a row is.
type Owner struct {
	UserID, SessionID string
	// Created is the row's created_at.
	Created row.Time
}

// OwnerOf returns the owner of a row of any table, which is given by pointer.
func OwnerOf(anyRow any) Owner {
	text := func(nullable *string) string {
		if nullable == nil {
			return ""
		}
		return *nullable
	}
	switch typed := anyRow.(type) {
	case *row.Event:
		return Owner{UserID: typed.UserID, SessionID: typed.SessionID, Created: typed.CreatedAt}
	case *row.Trace:
		return Owner{UserID: text(typed.UserID), SessionID: text(typed.SessionID), Created: typed.CreatedAt}
	case *row.Score:
		return Owner{SessionID: text(typed.SessionID), Created: typed.CreatedAt}
	case *row.RunItem:
		return Owner{Created: typed.CreatedAt}
	default:
		return Owner{}
	}
}

// DeletedWrites says of each write whether its entity is deleted or its row has expired.
func (s *Service) DeletedWrites(ctx context.Context, writes []Write) ([]bool, error) {
	deleted := make([]bool, len(writes))
	var subjects []Subject
	// writeOf gives the index of each subject's write.
	var writeOf []int
	// A write of an observation also leads to rows that only its trace's id finds: a span in the events tables, and a
	// summary among the trace's members. So the new request must name that trace too, if it is deleted.
	var traces []Trace
	for i, write := range writes {
		for j := range write.Summaries {
			summary := &write.Summaries[j]
			key := entity.Key{ProjectID: summary.ProjectID, Kind: summary.Kind, ID: summary.ID}.Owner()
			if key.Table() == "" || !s.Concerns(key.ProjectID) {
				continue
			}
			subject := subjectOfWrite(key, summary, write.Owner)
			deleted[i] = s.rowExpired(key.ProjectID, summary.Time, cmp.Or(write.Created, subject.State.Created))
			subjects = append(subjects, subject)
			writeOf = append(writeOf, i)
			if key.Kind == avro.KindObservation && subject.State.TraceID != "" {
				traces = append(traces, Trace{ProjectID: key.ProjectID, ID: subject.State.TraceID})
			}
		}
	}
	results, err := s.CheckAndRequeue(ctx, append(subjects, subjectsOfTraces(traces)...))
	if err != nil {
		return nil, err
	}
	for i := range subjects {
		if results[i].Gone {
			deleted[writeOf[i]] = true
		}
	}
	return deleted, nil
}

// subjectOfWrite presents a row as its entity's last delivery, so that a writer drops what a processor would.
func subjectOfWrite(key entity.Key, summary *row.Summary, owner Owner) Subject {
	subject := Subject{Key: key, State: entity.DeletionInfoOf(summary)}
	if subject.isTrace() {
		// As in purge's search, a trace goes with its user if its row was created by then, however late its last event.
		subject.State = entity.DeletionInfo{Newest: 1}
	}
	last := entity.Delivery{Arrival: max(subject.State.Newest, owner.Created)}
	if owner.UserID != "" {
		last.UserIDs = []string{owner.UserID}
	}
	if owner.SessionID != "" {
		last.SessionIDs = []string{owner.SessionID}
	}
	if key.Kind == avro.KindRunItems {
		subject.State = entity.DeletionInfo{}
		last.RunItemID = summary.SubKey
	}
	if last.UserIDs != nil || last.SessionIDs != nil || last.RunItemID != "" {
		subject.Deliveries = []entity.Delivery{last}
	}
	return subject
}

// Trace names a trace.
type Trace struct{ ProjectID, ID string }

// Deleted says of each trace whether it is deleted, by itself or with its project, with one query.
func (s *Service) Deleted(ctx context.Context, traces []Trace) (map[Trace]bool, error) {
	if err := s.Sync(ctx); err != nil {
		return nil, err
	}
	results, err := s.Check(ctx, subjectsOfTraces(traces))
	if err != nil {
		return nil, err
	}
	deleted := map[Trace]bool{}
	for i, t := range traces {
		deleted[t] = results[i].Gone
	}
	return deleted, nil
}

// RequeueDeleted submits a new request for the deleted ones among the traces. It is for a stage that has lost its
// partition while it wrote them: its offsets no longer tell purge that it was at work.
func (s *Service) RequeueDeleted(ctx context.Context, traces []Trace) error {
	if err := s.Sync(ctx); err != nil {
		return err
	}
	_, err := s.CheckAndRequeue(ctx, subjectsOfTraces(traces))
	return err
}

func subjectsOfTraces(traces []Trace) []Subject {
	subjects := make([]Subject, len(traces))
	for i, t := range traces {
		key := entity.Key{ProjectID: t.ProjectID, Kind: avro.KindTrace, ID: t.ID}
		subjects[i] = Subject{Key: key, State: entity.DeletionInfo{Newest: 1}}
	}
	return subjects
}
