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
	keysPerPage       = 500
)

// Use is a link as it is stored.
type Use struct {
	Link
	LinkedAt time.Time `json:"linkedAt"`
	// mediaID is the last segment of the link's key.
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
	// One listing saves a listing for each trace, in a project that has no media.
	if used, err := s.anyKey(ctx, s.folder(projectID)+"uses/"); err != nil || !used {
		return err
	}
	found := make([][]string, len(traceIDs))
	group, listing := errgroup.WithContext(ctx)
	group.SetLimit(concurrentUnlinks)
	for i, id := range traceIDs {
		group.Go(func() (err error) {
			found[i], err = s.keys(listing, s.usesFolder(projectID, Link{TraceID: id}.owner()))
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
	return s.eachPage(ctx, s.folder(projectID)+"uses/trace-", func(keys []string) error {
		var uses []Use
		for _, key := range keys {
			data, err := s.config.Objects.Get(ctx, key, 0, -1)
			if err != nil && !errors.Is(err, objstore.ErrNotFound) {
				return err
			}
			// A link that has just been removed, or that is damaged, is left out.
			use := Use{mediaID: path.Base(key)}
			if json.Unmarshal(data, &use) == nil {
				uses = append(uses, use)
			}
		}
		chosen, err := choose(uses)
		if err != nil {
			return err
		}
		return s.unlink(ctx, projectID, chosen)
	})
}

// eachPage passes the keys under a prefix to handle, keysPerPage at a time. The last page may be empty.
func (s *Store) eachPage(ctx context.Context, prefix string, handle func(keys []string) error) error {
	var page []string
	for key, err := range s.config.Objects.List(ctx, prefix) {
		if err != nil {
			return err
		}
		page = append(page, key)
		if len(page) == keysPerPage {
			if err := handle(page); err != nil {
				return err
			}
			page = nil
		}
	}
	return handle(page)
}

// unlink removes the owner's side of a link last, so that what a crash leaves is found again.
func (s *Store) unlink(ctx context.Context, projectID string, uses []Use) error {
	traces := map[string][]string{}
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
				usedBy = append(usedBy, s.usedByFolder(projectID, id)+owner)
				uses = append(uses, s.usesFolder(projectID, owner)+id)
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

// deleteUnused deletes a medium that has no link. It looks for links as its last step before deleting, because a
// new user of the medium writes its link first and then looks for the bytes.
func (s *Store) deleteUnused(ctx context.Context, projectID, id string, traceIDs []string) error {
	if s.config.Registry != nil {
		if unused, err := s.config.Registry.Release(ctx, projectID, id, traceIDs); err != nil || !unused {
			return err
		}
	}
	records, recordsErr := s.keys(ctx, s.recordsFolder(projectID, id))
	contents, contentsErr := s.keys(ctx, s.folder(projectID)+id+".")
	if err := errors.Join(recordsErr, contentsErr); err != nil {
		return err
	}
	if used, err := s.anyKey(ctx, s.usedByFolder(projectID, id)); err != nil || used {
		return err
	}
	return s.config.Objects.Delete(ctx, append(records, contents...)...)
}

// DeleteProject removes all of a project's media.
func (s *Store) DeleteProject(ctx context.Context, projectID string) error {
	return s.eachPage(ctx, s.folder(projectID), func(keys []string) error {
		return s.config.Objects.Delete(ctx, keys...)
	})
}
