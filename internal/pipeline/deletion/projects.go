package deletion

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/pipeline/catalog"
)

// DeleteProject deletes all of a project's data, ends its keys and takes it out of the catalog.
// Beside Langfuse it is refused for a project that Langfuse still has.
func (s *Service) DeleteProject(ctx context.Context, projectID string) (string, error) {
	if _, live := s.Catalog.Projects.Get(projectID); live && s.Catalog.Attached() {
		return "", catalog.ErrLangfuseOwns
	}
	request := NewRequest(projectID, OriginSender, NewTarget(avro.KindProject, "", Forever))
	if err := s.Submit(ctx, request); err != nil {
		return "", err
	}
	return request.ID, s.RemoveProject(ctx, projectID)
}

// RemoveProject marks a project as deleted in the catalog, and removes all else that the catalog has of it.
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
	errs := []error{
		deleteIfPresent(ctx, c.Tenants, projectID),
		deleteIfPresent(ctx, c.Deletions.Retention, projectID),
		deleteIfPresent(ctx, c.Deletions.Expiries, projectID),
	}
	for _, key := range c.Keys.Where(func(k catalog.Key) bool { return k.ProjectID == projectID }) {
		errs = append(errs, c.DeleteKey(ctx, key.PublicKey))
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
	errs = append(errs, deleteIfPresent(ctx, c.Projects, projectID))
	belongsToLangfuse := func(err error) bool { return errors.Is(err, catalog.ErrLangfuseOwns) }
	return errors.Join(slices.DeleteFunc(errs, belongsToLangfuse)...)
}

func deleteIfPresent[T any](ctx context.Context, table *catalog.Table[T], id string) error {
	if _, found := table.Get(id); !found {
		return nil
	}
	return table.Delete(ctx, id)
}

// Concerns reports whether anything of a project has been deleted or can expire. Call Sync first.
func (s *Service) Concerns(projectID string) bool {
	return s.marked(projectID) || s.Expired(projectID) >= 0 || s.RemovedThrough(projectID) > 0
}

func (s *Service) marked(projectID string) bool {
	_, marked := s.Catalog.Deletions.Marked.Get(projectID)
	return marked
}
