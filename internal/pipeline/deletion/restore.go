package deletion

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/row"
)

// markersAtOnce bounds the markers that are in memory while they are copied.
const markersAtOnce = 100_000

// CatchUp returns once the bucket and ClickHouse have the same deletions. That usually takes one read of each.
func (s *Service) CatchUp(ctx context.Context) error {
	if err := s.catchingUp.Acquire(ctx, 1); err != nil {
		return err
	}
	defer s.catchingUp.Release(1)
	_, err := s.catchUp(ctx)
	return err
}

// catchUp returns ClickHouse's checkpoint. Several processes may run it at once, and one that is cut short is begun
// again by the next caller, because the checkpoint is raised last.
func (s *Service) catchUp(ctx context.Context) (row.Time, error) {
	inBucket, inTable, err := s.checkpoints(ctx)
	if err != nil {
		return 0, err
	}
	switch {
	case inBucket == 0:
		err = s.copyMarkersToBucket(ctx)
	case inTable < inBucket:
		err = s.holdReadsAndRestore(ctx)
	default:
		return inTable, nil
	}
	if err != nil {
		return 0, err
	}
	return s.raiseCheckpoint(ctx, inTable, max(inBucket, inTable), nil)
}

// Restore is for a caller who knows that ClickHouse has been restored, perhaps only in part. It copies all deletions
// from the bucket to the catalog and to ClickHouse, and returns the requests that it has submitted to find the rows.
func (s *Service) Restore(ctx context.Context) ([]*Request, error) {
	if err := s.Sync(ctx); err != nil {
		return nil, err
	}
	return s.restore(ctx)
}

// NoteTables takes the ids of the tables that hold tenants' rows. A table that is restored by itself, without the
// markers and their checkpoint, shows only by its new id.
func (s *Service) NoteTables(ctx context.Context, ids []string) error {
	known := s.Catalog.Deletions.TableIDs
	added := map[string]bool{}
	for _, id := range ids {
		if _, seen := known.Get(id); !seen {
			added[id] = true
		}
	}
	if len(added) == 0 {
		return nil
	}
	if known.Len() > 0 {
		if err := s.holdReadsAndRestore(ctx); err != nil {
			return err
		}
	}
	return known.PutAll(ctx, added)
}

func (s *Service) concernedProjects() []string {
	deletions := s.Catalog.Deletions
	projectIDs := slices.Concat(deletions.Marked.IDs(), deletions.Projects.IDs(), deletions.Retention.IDs())
	slices.Sort(projectIDs)
	return slices.Compact(projectIDs)
}

// restore writes every marker of the journal again. It then submits a request for each project that deletion
// concerns, which removes and erases whatever rows the markers name.
func (s *Service) restore(ctx context.Context) ([]*Request, error) {
	if err := s.repairCatalog(ctx); err != nil {
		return nil, err
	}
	if err := s.copyMarkersToTable(ctx); err != nil {
		return nil, fmt.Errorf("restore the markers of deletions: %w", err)
	}
	var submitted []*Request
	for _, projectID := range s.concernedProjects() {
		request, err := s.SubmitRestore(ctx, projectID)
		if err != nil {
			return nil, err
		}
		submitted = append(submitted, request)
	}
	return submitted, nil
}

// SubmitRestore submits a request that stands for all that has been deleted in a project.
func (s *Service) SubmitRestore(ctx context.Context, projectID string) (*Request, error) {
	request := NewRequest(projectID, OriginRestore)
	request.Repeat = true
	if through := s.Expired(projectID); through > 0 {
		request.Targets = []Target{NewTarget(avro.KindProject, "", through)}
	}
	return request, s.Submit(ctx, request)
}

func (s *Service) copyMarkersToTable(ctx context.Context) error {
	var gathered []Marker
	gather := func(page []*Request) error {
		gathered = append(gathered, markersOf(page...)...)
		if len(gathered) < markersAtOnce {
			return nil
		}
		full := gathered
		gathered = nil
		return s.markers.Insert(ctx, full)
	}
	for _, folder := range folders {
		// To go on without a request that cannot be read would let its rows return.
		unreadable, err := s.Journal().EachPage(ctx, folder, gather)
		if err := errors.Join(append(unreadable, err)...); err != nil {
			return err
		}
	}
	return s.markers.Insert(ctx, gathered)
}
