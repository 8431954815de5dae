package deletion

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/client/objstore"
)

// The checkpoint shows whether ClickHouse has gone back in time. It is a number that grows with every step of a
// deletion, first in a row of the markers' table and then in an object. A table whose number is below the object's
// has lost markers, or has regained deleted rows.
const (
	// checkpointDigest names that row. Its project is empty.
	checkpointDigest = "checkpoint"
	// checkpointAge is how long lookups go by the number that was last read from the bucket.
	checkpointAge = time.Second
)

var errWentBack = errors.New("ClickHouse has lost deletions again while they were being written")

func (s *Service) checkpointKey() string { return s.Raw.Folder(area) + "checkpoint" }

// readCheckpoint returns the bucket's number, which is 0 until an installation's deletions have been copied there.
func (s *Service) readCheckpoint(ctx context.Context) (row.Time, error) {
	text, err := s.Raw.Objects.Get(ctx, s.checkpointKey(), 0, -1)
	if errors.Is(err, objstore.ErrNotFound) {
		return 0, nil
	}
	if err != nil {
		return 0, fmt.Errorf("read the checkpoint of deletions: %w", err)
	}
	number, err := strconv.ParseInt(string(text), 10, 64)
	if err != nil {
		return 0, fmt.Errorf("read %s: %w", s.checkpointKey(), err)
	}
	return row.Time(number), nil
}

func (s *Service) recentCheckpoint(ctx context.Context) (row.Time, error) {
	if err := s.readingCheckpoint.Acquire(ctx, 1); err != nil {
		return 0, err
	}
	defer s.readingCheckpoint.Release(1)
	if time.Since(s.checkpointReadAt) > checkpointAge {
		checkpoint, err := s.readCheckpoint(ctx)
		if err != nil {
			return 0, err
		}
		s.checkpoint = checkpoint
		s.checkpointReadAt = time.Now()
	}
	return s.checkpoint, nil
}

// checkpoints reads the bucket's number first. Since the table's is raised first, it is lower only after a loss.
func (s *Service) checkpoints(ctx context.Context) (inBucket, inTable row.Time, err error) {
	inBucket, err = s.readCheckpoint(ctx)
	if err != nil {
		return 0, 0, err
	}
	_, inTable, err = s.readMarkers(ctx, nil)
	return inBucket, inTable, err
}

// CheckBucket refuses a bucket or prefix that is not the installation's, because nobody would see a request there.
// It finds nothing wrong while ClickHouse is down, because that must not stop a deletion.
func (s *Service) CheckBucket(ctx context.Context) error {
	inBucket, inTable, _ := s.checkpoints(ctx)
	if inBucket == 0 && inTable > 0 {
		return fmt.Errorf("the bucket has no %s: name the bucket and the prefix that `serve` has", s.checkpointKey())
	}
	return nil
}

// Commit writes the markers of requests that are in the journal, and raises the checkpoint. From then on, a
// ClickHouse that lacks them, or anything else that was done to it before the call, is noticed.
func (s *Service) Commit(ctx context.Context, requests ...*Request) error {
	for _, request := range requests {
		if err := s.flagMarked(ctx, request); err != nil {
			return err
		}
	}
	if err := s.catchingUp.Acquire(ctx, 1); err != nil {
		return err
	}
	defer s.catchingUp.Release(1)
	current, err := s.catchUp(ctx)
	if err != nil {
		return err
	}
	_, err = s.raiseCheckpoint(ctx, current, current, markersOf(requests...))
	return err
}

// raiseCheckpoint writes markers and a checkpoint above the given one, provided that the table's checkpoint is
// still at least required. No restore can come between that test and the write.
func (s *Service) raiseCheckpoint(ctx context.Context, required, above row.Time, markers []Marker) (row.Time, error) {
	next := max(Now(), above+1)
	markers = append(markers, Marker{Digest: checkpointDigest, Through: next})
	if err := s.markers.InsertIfReached(ctx, required, markers); err != nil {
		return 0, fmt.Errorf("write markers: %w", err)
	}
	_, reached, err := s.readMarkers(ctx, nil)
	if err != nil {
		return 0, err
	}
	if reached < next {
		return 0, errWentBack
	}
	return next, s.Raw.Objects.Put(ctx, s.checkpointKey(), strconv.AppendInt(nil, int64(next), 10))
}
