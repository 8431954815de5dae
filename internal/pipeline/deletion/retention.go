package deletion

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/pipeline/catalog"
)

// MaxRetentionDays is a hundred years.
const MaxRetentionDays = 36500

const day = 24 * 3600 * 1000 * row.Millisecond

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
	if days > 0 {
		return s.Catalog.Deletions.Retention.Put(ctx, projectID, days)
	}
	if _, set := s.Catalog.Deletions.Retention.Get(projectID); !set {
		return nil
	}
	if err := s.Catalog.Deletions.Retention.Delete(ctx, projectID); err != nil {
		return err
	}
	// Another process may have set a retention meanwhile. If that has just been lifted, its flag must not revive it.
	return s.putFlag(ctx, projectID, flagRetention, "0")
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

// RecordCuts must be called before the rows that are dated up to each project's cut are removed. From then on they
// stay removed, whatever becomes of the retention. Rows that are created later are subject only to the retention.
func (s *Service) RecordCuts(ctx context.Context, cuts map[string]row.Time) error {
	changed := map[string]catalog.Expiry{}
	for projectID, cut := range cuts {
		if cut == Forever || cut <= s.RemovedThrough(projectID) {
			continue
		}
		changed[projectID] = catalog.Expiry{Cut: cut.Std().UTC(), At: time.Now().UTC()}
	}
	if len(changed) == 0 {
		return nil
	}
	return s.Catalog.Deletions.Expiries.PutAll(ctx, changed)
}

// RemovedThrough returns the latest cut that has been recorded for a project, or 0.
func (s *Service) RemovedThrough(projectID string) row.Time {
	expiry, found := s.Catalog.Deletions.Expiries.Get(projectID)
	if !found {
		return 0
	}
	return row.TimeOf(expiry.Cut)
}

// rowExpired reports whether a retention takes a row, or has taken it before. created is 0 if it is not known.
func (s *Service) rowExpired(projectID string, dated, created row.Time) bool {
	if dated <= s.Expired(projectID) {
		return true
	}
	expiry, found := s.Catalog.Deletions.Expiries.Get(projectID)
	return found && created > 0 && dated <= row.TimeOf(expiry.Cut) && created <= row.TimeOf(expiry.At)
}
