package deletion

import (
	"context"
	"fmt"

	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/client/clickhouse"
	"github.com/tracefold/tracefold/internal/rules/entity"
)

// Markers is the table of what has been deleted.
const Markers = "tracefold_deletions"

type marker struct {
	ProjectID string   `col:"project_id"`
	Digest    string   `col:"digest"`
	Through   row.Time `col:"through"`
}

func markersOf(requests ...*Request) []marker {
	var markers []marker
	for _, r := range requests {
		for _, t := range r.Targets {
			if t.hasMarker() {
				markers = append(markers, marker{r.ProjectID, t.Digest, t.Through})
			}
		}
	}
	return markers
}

// mark writes the markers of requests that are in the journal, ahead of purge.
func (s *Service) mark(ctx context.Context, requests ...*Request) error {
	return s.insertMarkers(ctx, markersOf(requests...))
}

func (s *Service) insertMarkers(ctx context.Context, markers []marker) error {
	rows := make([]*marker, len(markers))
	for i := range markers {
		rows[i] = &markers[i]
	}
	return clickhouse.Insert(ctx, s.ClickHouse, Markers, rows)
}

// marks gives the moment through which each key is deleted. Any other is absent.
type marks map[entity.Key]row.Time

// lookUp asks ClickHouse once, and only about projects that have markers. The same query reads the checkpoint, and
// an answer from a table that is behind the bucket is not used.
func (s *Service) lookUp(ctx context.Context, keys []entity.Key) (marks, error) {
	wanted := s.wantedMarkers(keys)
	if len(wanted) == 0 {
		return nil, nil
	}
	expected, err := s.recentCheckpoint(ctx)
	if err != nil {
		return nil, err
	}
	found, checkpoint, err := s.readMarkers(ctx, wanted)
	if err != nil || checkpoint >= expected {
		return found, err
	}
	if err := s.CatchUp(ctx); err != nil {
		return nil, err
	}
	found, _, err = s.readMarkers(ctx, wanted)
	return found, err
}

// wantedMarkers returns the key of each marker to look for. The markers have no time.
func (s *Service) wantedMarkers(keys []entity.Key) map[marker]entity.Key {
	wanted := map[marker]entity.Key{}
	marked := map[string]bool{}
	for _, key := range keys {
		if _, known := marked[key.ProjectID]; !known {
			marked[key.ProjectID] = s.marked(key.ProjectID)
		}
		if marked[key.ProjectID] && key.ID != "" {
			wanted[marker{ProjectID: key.ProjectID, Digest: digestOf(key.Kind, key.ID)}] = key
		}
	}
	return wanted
}

// readMarkers returns those of the wanted markers that ClickHouse has, and its checkpoint.
func (s *Service) readMarkers(ctx context.Context, wanted map[marker]entity.Key) (marks, row.Time, error) {
	const query = "SELECT project_id, digest, through FROM " + Markers +
		" WHERE (project_id, digest) IN (SELECT project_id, digest FROM wanted)"
	asked := append(make([]marker, 0, len(wanted)+1), marker{Digest: checkpointDigest})
	for m := range wanted {
		asked = append(asked, m)
	}
	var stored []marker
	err := s.ClickHouse.Current(ctx, []string{Markers}, func(q clickhouse.Querier) (err error) {
		stored, err = clickhouse.Select[marker](ctx, q, query, clickhouse.NewTable("wanted", asked))
		return err
	})
	if err != nil {
		return nil, 0, fmt.Errorf("look up deletions: %w", err)
	}
	found := marks{}
	var checkpoint row.Time
	for _, m := range stored {
		if m.ProjectID == "" {
			checkpoint = max(checkpoint, m.Through)
			continue
		}
		key := wanted[marker{ProjectID: m.ProjectID, Digest: m.Digest}]
		found[key] = max(found[key], m.Through)
	}
	return found, checkpoint, nil
}
