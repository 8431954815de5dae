package deletion

import (
	"context"
	"fmt"

	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/rules/entity"
)

// Marker says that the id with a digest is deleted up to and including a moment.
// The marker without a project is the checkpoint.
type Marker struct {
	ProjectID string   `col:"project_id"`
	Digest    string   `col:"digest"`
	Through   row.Time `col:"through"`
}

// MarkerTable holds markers. Of those with the same project and digest, the one with the highest Through counts, so
// a write may be repeated. A read sees every write that has returned. A write that fails may have been carried out.
type MarkerTable interface {
	// Insert adds markers.
	Insert(ctx context.Context, markers []Marker) error
	// InsertIfReached adds markers if the table's checkpoint is at least the given one, and otherwise does nothing.
	// The test and the write are one step. A table without a checkpoint has the checkpoint 0.
	InsertIfReached(ctx context.Context, checkpoint row.Time, markers []Marker) error
	// Read returns the markers that have the project and the digest of a wanted one, in any order.
	Read(ctx context.Context, wanted []Marker) ([]Marker, error)
	// Each calls f with every marker that has a project, sorted by project and digest.
	Each(ctx context.Context, f func(Marker) error) error
}

func markersOf(requests ...*Request) []Marker {
	var markers []Marker
	for _, request := range requests {
		for _, target := range request.Targets {
			if target.hasMarker() {
				markers = append(markers, Marker{request.ProjectID, target.Digest, target.Through})
			}
		}
	}
	return markers
}

// mark writes the markers of a request that is in the journal, without waiting for purge to do so.
func (s *Service) mark(ctx context.Context, request *Request) error {
	return s.markers.Insert(ctx, markersOf(request))
}

// deletedThrough gives the last deleted moment of each key that has a marker.
type deletedThrough map[entity.Key]row.Time

// lookUp reads the markers of the keys with one query, which also returns the table's checkpoint. If that is behind
// the bucket's, the table has lost markers, so lookUp restores them and reads again.
func (s *Service) lookUp(ctx context.Context, keys []entity.Key) (deletedThrough, error) {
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

// wantedMarkers maps each marker to look for, without its Through, to its key. It leaves out the projects that have
// no markers.
func (s *Service) wantedMarkers(keys []entity.Key) map[Marker]entity.Key {
	wanted := map[Marker]entity.Key{}
	marked := map[string]bool{}
	for _, key := range keys {
		if _, known := marked[key.ProjectID]; !known {
			marked[key.ProjectID] = s.marked(key.ProjectID)
		}
		if marked[key.ProjectID] && key.ID != "" {
			wanted[Marker{ProjectID: key.ProjectID, Digest: digestOf(key.Kind, key.ID)}] = key
		}
	}
	return wanted
}

// readMarkers returns the wanted markers that the table has, and the table's checkpoint.
func (s *Service) readMarkers(ctx context.Context, wanted map[Marker]entity.Key) (deletedThrough, row.Time, error) {
	query := append(make([]Marker, 0, len(wanted)+1), Marker{Digest: checkpointDigest})
	for marker := range wanted {
		query = append(query, marker)
	}
	stored, err := s.markers.Read(ctx, query)
	if err != nil {
		return nil, 0, fmt.Errorf("look up deletions: %w", err)
	}
	found := deletedThrough{}
	var checkpoint row.Time
	for _, marker := range stored {
		if marker.ProjectID == "" {
			checkpoint = max(checkpoint, marker.Through)
			continue
		}
		key := wanted[Marker{ProjectID: marker.ProjectID, Digest: marker.Digest}]
		found[key] = max(found[key], marker.Through)
	}
	return found, checkpoint, nil
}
