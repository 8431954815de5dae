package deletion

import (
	"context"
	"errors"
	"time"
)

// A restored ClickHouse shows deleted rows until purge has removed them again. Reads consult no markers, so the
// projects that have any are not read meanwhile.

const (
	// readCheckInterval is how often reads compare ClickHouse with the bucket.
	readCheckInterval = time.Second
	// readCheckTimeout is how long a read waits for that.
	readCheckTimeout = time.Second
	// readCheckPause follows a timeout, so that a store that hangs slows few reads down.
	readCheckPause = 15 * time.Second
)

// ErrRestoring refuses a read that could return deleted rows. It passes by itself.
var ErrRestoring = errors.New("the database has been restored, and this project's deletions are being applied again")

// CheckReadable returns ErrRestoring while a project's rows must not be read. It costs a project without deletions
// nothing. Reads go on while the bucket or Kafka is down, so it returns no other error.
func (s *Service) CheckReadable(ctx context.Context, projectID string) error {
	if !s.marked(projectID) {
		return nil
	}
	behind := s.tableIsBehind(ctx)
	_, held := s.Catalog.Deletions.Restored.Get(projectID)
	if behind || held {
		return ErrRestoring
	}
	return nil
}

// tableIsBehind reports whether the markers' table was behind the bucket a moment ago.
func (s *Service) tableIsBehind(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), readCheckTimeout)
	defer cancel()
	if s.checkingReads.Acquire(ctx, 1) != nil {
		return false
	}
	defer s.checkingReads.Release(1)
	if !time.Now().Before(s.nextReadCheck) {
		inBucket, inTable, err := s.checkpoints(ctx)
		if err == nil {
			s.behind = inTable < inBucket
		}
		// A process that has caught up meanwhile has told the catalog first.
		_ = s.Catalog.Sync(ctx)
		s.nextReadCheck = time.Now().Add(readCheckInterval)
		if ctx.Err() != nil {
			s.nextReadCheck = time.Now().Add(readCheckPause)
		}
	}
	return s.behind
}

// holdReadsAndRestore is restore for a ClickHouse that is known to have deleted rows again.
func (s *Service) holdReadsAndRestore(ctx context.Context) error {
	if err := s.repairCatalog(ctx); err != nil {
		return err
	}
	held := map[string]time.Time{}
	for _, projectID := range s.Catalog.Deletions.Marked.IDs() {
		held[projectID] = Now().Std().UTC()
	}
	if len(held) > 0 {
		if err := s.Catalog.Deletions.Restored.PutAll(ctx, held); err != nil {
			return err
		}
	}
	_, err := s.restore(ctx)
	return err
}

// ResumeReads is called once a request's rows are removed. It acts only on the request that follows the last restore.
func (s *Service) ResumeReads(ctx context.Context, request *Request) error {
	since, held := s.Catalog.Deletions.Restored.Get(request.ProjectID)
	if !held || request.Origin != OriginRestore || request.Received.Std().Before(since) {
		return nil
	}
	return s.Catalog.Deletions.Restored.Delete(ctx, request.ProjectID)
}
