package media

import (
	"context"
	"encoding/json"
	"errors"
	"path"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tracefold/tracefold/internal/client/objstore"
)

const (
	concurrentUnlinks = 16
	usesAtOnce        = 500
)

// Use is a link as it is stored.
type Use struct {
	Link
	LinkedAt time.Time `json:"linkedAt"`
	// mediaID is the last part of its key.
	mediaID string
}

func (s *Store) keys(ctx context.Context, prefix string) (keys []string, _ error) {
	for key, err := range s.config.Objects.List(ctx, prefix) {
		if err != nil {
			return nil, err
		}
		keys = append(keys, key)
	}
	return keys, nil
}

func (s *Store) anyKey(ctx context.Context, prefix string) (bool, error) {
	for _, err := range s.config.Objects.List(ctx, prefix) {
		return err == nil, err
	}
	return false, nil
}

// UnlinkTraces removes the traces' links, and each of their media that nothing else uses.
func (s *Store) UnlinkTraces(ctx context.Context, projectID string, traceIDs []string) error {
	// One look saves a listing for each trace, in a project that has no media.
	if used, err := s.anyKey(ctx, s.folder(projectID)+"uses/"); err != nil || !used {
		return err
	}
	found := make([][]string, len(traceIDs))
	group, listing := errgroup.WithContext(ctx)
	group.SetLimit(concurrentUnlinks)
	for i, id := range traceIDs {
		group.Go(func() (err error) {
			found[i], err = s.keys(listing, s.folder(projectID)+"uses/"+Link{TraceID: id}.owner()+"/")
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	var uses []Use
	for i, keys := range found {
		for _, key := range keys {
			uses = append(uses, Use{Link: Link{TraceID: traceIDs[i]}, mediaID: path.Base(key)})
		}
	}
	return s.unlink(ctx, projectID, uses)
}

// UnlinkExpired offers the links of all a project's traces to choose, and removes those that it returns.
func (s *Store) UnlinkExpired(ctx context.Context, projectID string, choose func([]Use) ([]Use, error)) error {
	var uses []Use
	flush := func() error {
		chosen, err := choose(uses)
		if uses = nil; err != nil {
			return err
		}
		return s.unlink(ctx, projectID, chosen)
	}
	for key, err := range s.config.Objects.List(ctx, s.folder(projectID)+"uses/trace-") {
		var data []byte
		if err == nil {
			data, err = s.config.Objects.Get(ctx, key, 0, -1)
		}
		if use := (Use{mediaID: path.Base(key)}); err == nil && json.Unmarshal(data, &use) == nil {
			if uses = append(uses, use); len(uses) == usesAtOnce {
				err = flush()
			}
		}
		if err != nil && !errors.Is(err, objstore.ErrNotFound) {
			return err
		}
	}
	return flush()
}

// unlink removes the owner's side of a link last, so that what a crash leaves is found again.
func (s *Store) unlink(ctx context.Context, projectID string, uses []Use) error {
	traces, folder := map[string][]string{}, s.folder(projectID)
	for _, use := range uses {
		traces[use.mediaID] = append(traces[use.mediaID], use.TraceID)
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(concurrentUnlinks)
	for id, traceIDs := range traces {
		group.Go(func() error {
			var usedBy, uses []string
			for _, traceID := range traceIDs {
				owner := Link{TraceID: traceID}.owner()
				usedBy, uses = append(usedBy, folder+"used-by/"+id+"/"+owner), append(uses, folder+"uses/"+owner+"/"+id)
			}
			if err := s.config.Objects.Delete(ctx, usedBy...); err != nil {
				return err
			}
			if err := s.deleteUnused(ctx, projectID, id, traceIDs); err != nil {
				return err
			}
			return s.config.Objects.Delete(ctx, uses...)
		})
	}
	return group.Wait()
}

// deleteUnused asks for the medium's users as the last thing before it deletes. A new user links before it looks.
func (s *Store) deleteUnused(ctx context.Context, projectID, id string, traceIDs []string) error {
	if s.config.Registry != nil {
		if unused, err := s.config.Registry.Release(ctx, projectID, id, traceIDs); err != nil || !unused {
			return err
		}
	}
	records, badRecords := s.keys(ctx, s.recordsFolder(projectID, id))
	contents, badContents := s.keys(ctx, s.folder(projectID)+id+".")
	if err := errors.Join(badRecords, badContents); err != nil {
		return err
	}
	if used, err := s.anyKey(ctx, s.folder(projectID)+"used-by/"+id+"/"); err != nil || used {
		return err
	}
	return s.config.Objects.Delete(ctx, append(records, contents...)...)
}

// DeleteProject removes all of a project's media.
func (s *Store) DeleteProject(ctx context.Context, projectID string) error {
	var keys []string
	for key, err := range s.config.Objects.List(ctx, s.folder(projectID)) {
		if keys = append(keys, key); err == nil && len(keys) == usesAtOnce {
			keys, err = nil, s.config.Objects.Delete(ctx, keys...)
		}
		if err != nil {
			return err
		}
	}
	return s.config.Objects.Delete(ctx, keys...)
}
