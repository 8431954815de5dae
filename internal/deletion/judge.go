package deletion

import (
	"context"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/entity"
	"github.com/tracefold/tracefold/internal/row"
)

// Concerns reports whether anything of a project has been deleted or can expire.
func (s *Service) Concerns(projectID string) bool {
	return s.marked(projectID) || s.Expired(projectID) >= 0
}

// Judge is for a stage that is about to drop what is deleted. It orders all that deleted anew, because events that
// came after an order have left bytes that it did not reach.
func (s *Service) Judge(ctx context.Context, subjects []Subject) ([]Verdict, error) {
	verdicts, err := s.Verdicts(ctx, subjects)
	if err != nil {
		return nil, err
	}
	return verdicts, s.follow(ctx, subjects, verdicts)
}

// Verdicts is Judge without any order.
func (s *Service) Verdicts(ctx context.Context, subjects []Subject) ([]Verdict, error) {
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

// follow orders the subjects deleted that have lost something, and marks those that have no marker yet.
func (s *Service) follow(ctx context.Context, subjects []Subject, verdicts []Verdict) error {
	var orders, derived []avro.Deletion
	places, seen := map[string]int{}, map[entity.Key]row.Time{}
	for i, v := range verdicts {
		key, through := subjects[i].own(), v.Through
		if v.Expired == Forever {
			key, through = entity.Key{ProjectID: key.ProjectID, Kind: avro.KindProject}, Forever
		}
		if (!v.hit && v.Expired != Forever) || through <= seen[key] {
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

// DeletedWrites says of each finished write whether its entity is deleted or its row has expired.
func (s *Service) DeletedWrites(ctx context.Context, writes []*avro.Write) ([]bool, error) {
	deleted := make([]bool, len(writes))
	var subjects []Subject
	var places []int
	for i, write := range writes {
		for _, summary := range write.Summaries {
			if key := (entity.Key{ProjectID: summary.ProjectID, Kind: summary.Kind, ID: summary.ID}); key.Table() != "" && s.Concerns(key.ProjectID) {
				deleted[i] = summary.Time <= s.Expired(key.ProjectID)
				subjects, places = append(subjects, Subject{Key: key, Standing: entity.StandingOf(&summary)}), append(places, i)
			}
		}
	}
	verdicts, err := s.Judge(ctx, subjects)
	for n, v := range verdicts {
		deleted[places[n]] = deleted[places[n]] || v.Gone
	}
	return deleted, err
}
