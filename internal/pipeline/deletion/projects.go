package deletion

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/pipeline/catalog"
)

// MaxRetentionDays is a hundred years.
const MaxRetentionDays = 36500

const day = 24 * 3600 * 1000 * row.Millisecond

// DeleteProject deletes all of a project's data, ends its keys and takes it out of the catalog.
// Beside Langfuse it is refused for a project that Langfuse still has.
func (s *Service) DeleteProject(ctx context.Context, projectID string) (string, error) {
	if _, live := s.Catalog.Projects.Get(projectID); live && s.Catalog.Attached() {
		return "", catalog.ErrLangfuseOwns
	}
	r := NewRequest(projectID, OriginSender, NewTarget(avro.KindProject, "", Forever))
	if err := s.Submit(ctx, r); err != nil {
		return "", err
	}
	return r.ID, s.RemoveProject(ctx, projectID)
}

// RemoveProject is the part of a project's deletion that lies in the catalog.
func (s *Service) RemoveProject(ctx context.Context, projectID string) error {
	c := s.Catalog
	if err := c.Sync(ctx); err != nil {
		return err
	}
	if _, deleted := c.Deletions.Projects.Get(projectID); !deleted {
		if err := s.putFlag(ctx, projectID, flagDeleted, ""); err != nil {
			return err
		}
		if err := c.Deletions.Projects.Put(ctx, projectID, time.Now().UTC()); err != nil {
			return err
		}
	}
	// Without its tenant a project is not paused, so the events that were held for it go on and are dropped.
	errs := []error{remove(ctx, c.Tenants, projectID), remove(ctx, c.Deletions.Retention, projectID)}
	for _, key := range c.Keys.All() {
		if key.ProjectID == projectID {
			errs = append(errs, c.Keys.Delete(ctx, key.PublicKey))
		}
	}
	for _, model := range c.Models.All() {
		if model.ProjectID == projectID {
			errs = append(errs, c.Models.Delete(ctx, model.ID))
		}
	}
	for _, config := range c.ScoreConfigs.All() {
		if config.ProjectID == projectID {
			errs = append(errs, c.ScoreConfigs.Delete(ctx, config.ID))
		}
	}
	for _, replay := range c.Replays.All() {
		if replay.ProjectID == projectID {
			errs = append(errs, c.Replays.Delete(ctx, replay.ID))
		}
	}
	errs = append(errs, remove(ctx, c.Projects, projectID))
	isLangfuses := func(err error) bool { return errors.Is(err, catalog.ErrLangfuseOwns) }
	return errors.Join(slices.DeleteFunc(errs, isLangfuses)...)
}

func remove[T any](ctx context.Context, table *catalog.Table[T], id string) error {
	if _, found := table.Get(id); !found {
		return nil
	}
	return table.Delete(ctx, id)
}

// SetRetention has a project keep its data for so many days, or with 0 for ever.
func (s *Service) SetRetention(ctx context.Context, projectID string, days int) error {
	if days < 0 || days > MaxRetentionDays {
		return fmt.Errorf("%w: a retention must be from 1 to %d days", ErrInvalid, MaxRetentionDays)
	}
	if s.Catalog.Attached() {
		return catalog.ErrLangfuseOwns
	}
	if err := s.putFlag(ctx, projectID, flagRetention, strconv.Itoa(days)); err != nil {
		return err
	}
	if days == 0 {
		return remove(ctx, s.Catalog.Deletions.Retention, projectID)
	}
	return s.Catalog.Deletions.Retention.Put(ctx, projectID, days)
}

// Expired returns the last moment of which a project keeps nothing: Forever for a deleted one, and -1 if it keeps all.
//
// Data expires by whole days in UTC. The sort keys hold the day, so all versions that hide one another go together.
func (s *Service) Expired(projectID string) row.Time {
	if _, deleted := s.Catalog.Deletions.Projects.Get(projectID); deleted {
		return Forever
	}
	if days, set := s.Catalog.Deletions.Retention.Get(projectID); set {
		return max(Now().Floor(day)-row.Time(days)*day, 0) - 1
	}
	return -1
}

// Concerns reports whether anything of a project has been deleted or can expire. Call Sync first.
func (s *Service) Concerns(projectID string) bool {
	return s.marked(projectID) || s.Expired(projectID) >= 0
}

func (s *Service) marked(projectID string) bool {
	_, marked := s.Catalog.Deletions.Marked.Get(projectID)
	return marked
}
