package deletion

import (
	"context"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/entity"
	"github.com/tracefold/tracefold/internal/lookup"
	"github.com/tracefold/tracefold/internal/row"
)

// Concerns reports whether anything of a project has been deleted or can expire.
func (s *Service) Concerns(projectID string) bool {
	return s.marked(projectID) || s.Expired(projectID) >= 0
}

// Judge is for a stage that is about to drop what is deleted. It orders all that deleted anew, because events that
// came after an order have left bytes that it did not reach.
func (s *Service) Judge(ctx context.Context, subjects []Subject) ([]Verdict, error) {
	verdicts, err := s.verdicts(ctx, subjects)
	if err != nil {
		return nil, err
	}
	return verdicts, s.follow(ctx, subjects, verdicts, func(v Verdict) bool { return v.hit || v.Expired == Forever })
}

// JudgeStored is for events in the object store, which may or may not have been applied. It looks up the state of
// those subjects for which that matters, and orders only what had no marker.
func (s *Service) JudgeStored(ctx context.Context, subjects []Subject) ([]Verdict, error) {
	verdicts, err := s.verdicts(ctx, subjects)
	if err != nil {
		return nil, err
	}
	var suspects []Subject
	var keys []entity.Key
	var places []int
	for i, v := range verdicts {
		if v.derived {
			suspects, keys, places = append(suspects, subjects[i]), append(keys, subjects[i].Key), append(places, i)
		}
	}
	summaries, err := lookup.Summaries(ctx, s.ClickHouse, keys)
	if err != nil {
		return nil, err
	}
	for i, key := range keys {
		state, err := entity.Restore(key, summaries[key])
		if err != nil {
			return nil, err
		}
		suspects[i].Standing = state.Standing()
	}
	final, err := s.verdicts(ctx, suspects)
	if err != nil {
		return nil, err
	}
	for i, place := range places {
		verdicts[place] = final[i]
	}
	return verdicts, s.follow(ctx, suspects, final, func(v Verdict) bool { return v.derived })
}

func (s *Service) verdicts(ctx context.Context, subjects []Subject) ([]Verdict, error) {
	var keys []entity.Key
	expired := map[string]row.Time{}
	for i := range subjects {
		projectID := subjects[i].ProjectID
		if _, known := expired[projectID]; !known {
			expired[projectID] = s.Expired(projectID)
		}
		keys = subjects[i].appendKeys(keys)
	}
	found, err := s.lookUp(ctx, keys)
	if err != nil {
		return nil, err
	}
	verdicts := make([]Verdict, len(subjects))
	for i := range subjects {
		verdicts[i] = judge(&subjects[i], found, expired[subjects[i].ProjectID])
	}
	return verdicts, nil
}

// follow orders the chosen subjects deleted, and marks those that have no marker yet.
func (s *Service) follow(ctx context.Context, subjects []Subject, verdicts []Verdict, chosen func(Verdict) bool) error {
	var orders, derived []avro.Deletion
	places, seen := map[string]int{}, map[entity.Key]row.Time{}
	for i, v := range verdicts {
		key, through := subjects[i].own(), v.Through
		if v.Expired == Forever {
			key, through = entity.Key{ProjectID: key.ProjectID, Kind: avro.KindProject}, Forever
		}
		if !chosen(v) || through <= seen[key] {
			continue
		}
		if _, known := places[key.ProjectID]; !known {
			places[key.ProjectID], orders = len(orders), append(orders, avro.Deletion{ProjectID: key.ProjectID})
		}
		o, target := &orders[places[key.ProjectID]], avro.Target{Kind: key.Kind, ID: key.ID, Through: through}
		if seen[key], o.Targets = through, append(o.Targets, target); v.derived {
			derived = append(derived, avro.Deletion{ProjectID: key.ProjectID, Targets: []avro.Target{target}})
		}
	}
	if err := s.Order(ctx, orders...); err != nil {
		return err
	}
	return s.Mark(ctx, derived...)
}

// WriteSubject returns the entity that a finished write is about, and the time of its row.
func WriteSubject(write *avro.Write) (subject Subject, at row.Time, ok bool) {
	for i := range write.Summaries {
		summary := &write.Summaries[i]
		if key := (entity.Key{ProjectID: summary.ProjectID, Kind: summary.Kind, ID: summary.ID}); key.Table() != "" {
			return Subject{Key: key, Standing: entity.StandingOf(summary)}, summary.Time, true
		}
	}
	return subject, 0, false
}
