package deletion

import (
	"context"
	"crypto/sha256"
	"fmt"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/clickhouse"
	"github.com/tracefold/tracefold/internal/entity"
	"github.com/tracefold/tracefold/internal/row"
)

// Markers is the table of what has been deleted.
const Markers = "tracefold_deletions"

type marker struct {
	ProjectID string   `col:"project_id"`
	Digest    string   `col:"digest"`
	Through   row.Time `col:"through"`
}

// markerOf returns the marker of a key, without its time. The digest is stored, so its definition must not change.
func markerOf(key entity.Key) marker {
	sum := sha256.Sum256([]byte(key.Kind + "\x00" + key.ID))
	return marker{ProjectID: key.ProjectID, Digest: string(sum[:16])}
}

// Mark writes the markers of orders.
func (s *Service) Mark(ctx context.Context, orders ...avro.Deletion) error {
	var markers []*marker
	for _, o := range orders {
		for _, t := range o.Targets {
			if t.Kind != avro.KindProject {
				m := markerOf(entity.Key{ProjectID: o.ProjectID, Kind: t.Kind, ID: t.ID})
				m.Through, markers = t.Through, append(markers, &m)
			}
		}
	}
	return clickhouse.Insert(ctx, s.ClickHouse, Markers, markers)
}

// marks gives the moment through which each key is deleted. Any other is absent.
type marks map[entity.Key]row.Time

// lookUp asks ClickHouse once, and only about projects that have markers.
func (s *Service) lookUp(ctx context.Context, keys []entity.Key) (marks, error) {
	var wanted []marker
	byMarker, marked := map[marker]entity.Key{}, map[string]bool{}
	for _, key := range keys {
		if _, known := marked[key.ProjectID]; !known {
			marked[key.ProjectID] = s.marked(key.ProjectID)
		}
		if !marked[key.ProjectID] || key.ID == "" {
			continue
		}
		if m := markerOf(key); byMarker[m] != key {
			byMarker[m], wanted = key, append(wanted, m)
		}
	}
	if len(wanted) == 0 {
		return nil, nil
	}
	var stored []marker
	if err := s.ClickHouse.Current(ctx, []string{Markers}, func(q clickhouse.Querier) (err error) {
		stored, err = clickhouse.Select[marker](ctx, q,
			"SELECT project_id, digest, through FROM "+Markers+" WHERE (project_id, digest) IN (SELECT project_id, digest FROM wanted)",
			clickhouse.NewTable("wanted", wanted))
		return err
	}); err != nil {
		return nil, fmt.Errorf("look up deletions: %w", err)
	}
	found := marks{}
	for _, m := range stored {
		key := byMarker[marker{ProjectID: m.ProjectID, Digest: m.Digest}]
		found[key] = max(found[key], m.Through)
	}
	return found, nil
}

func traceKey(projectID, id string) entity.Key {
	return entity.Key{ProjectID: projectID, Kind: avro.KindTrace, ID: id}
}

// Trace names a trace.
type Trace struct{ ProjectID, ID string }

// Deleted returns those of the traces that are deleted, by themselves or with their project, in one query.
func (s *Service) Deleted(ctx context.Context, traces []Trace) (map[Trace]bool, error) {
	keys := make([]entity.Key, len(traces))
	for i, t := range traces {
		keys[i] = traceKey(t.ProjectID, t.ID)
	}
	found, err := s.lookUp(ctx, keys)
	deleted := map[Trace]bool{}
	for i, t := range traces {
		deleted[t] = found[keys[i]] > 0 || s.Expired(t.ProjectID) == Forever
	}
	return deleted, err
}
