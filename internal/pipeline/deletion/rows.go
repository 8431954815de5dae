package deletion

import (
	"context"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/rules/entity"
)

// Row is what decides whether a stored span or score is deleted.
type Row struct {
	// Table is events_full or scores.
	Table                  string
	ProjectID, TraceID, ID string
	// Dated is its start or its timestamp, and Created its created_at.
	Dated, Created row.Time
}

// keys returns the keys of the markers that make purge remove the row. A key without an id has no marker.
func (r *Row) keys() (trace, own entity.Key) {
	trace = entity.Key{ProjectID: r.ProjectID, Kind: avro.KindTrace, ID: r.TraceID}
	switch {
	case r.Table == row.Scores:
		own = entity.Key{ProjectID: r.ProjectID, Kind: avro.KindScore, ID: r.ID}
	case r.ID == r.TraceID:
		// Until an observation names its trace, it is the only span of a trace with its own id.
		own = entity.Key{ProjectID: r.ProjectID, Kind: avro.KindObservation, ID: r.ID}
	}
	return trace, own
}

// DeletedRows says of each row whether purge has removed it or is going to, with at most one query. Call Sync first.
func (s *Service) DeletedRows(ctx context.Context, rows []Row) ([]bool, error) {
	deleted := make([]bool, len(rows))
	concerned := map[string]bool{}
	var keys []entity.Key
	for i := range rows {
		r := &rows[i]
		if _, known := concerned[r.ProjectID]; !known {
			concerned[r.ProjectID] = s.Concerns(r.ProjectID)
		}
		if concerned[r.ProjectID] {
			deleted[i] = s.isCut(r) && s.rowExpired(r.ProjectID, r.Dated, r.Created)
			trace, own := r.keys()
			keys = append(keys, trace, own)
		}
	}
	found, err := s.lookUp(ctx, keys)
	if err != nil {
		return nil, err
	}
	for i := range rows {
		trace, own := rows[i].keys()
		deleted[i] = deleted[i] || found[trace] > 0 || (found[own] > 0 && rows[i].Created <= found[own])
	}
	return deleted, nil
}

// isCut reports whether purge has begun on a row's day or project. Until then the retention may be lifted, and the row
// then stays.
func (s *Service) isCut(r *Row) bool {
	return r.Dated <= s.RemovedThrough(r.ProjectID) || s.Expired(r.ProjectID) == Forever
}
