package feed

import (
	"context"
	"slices"
	"time"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/pipeline/deletion"
)

// recentlyMoved is how far back an expired row is searched for at another time. A retention removes whole days, and
// to search all rows for each of them would cost more than storing them did. A move that was stored earlier has long
// left no row at the expired place.
const recentlyMoved = 24 * time.Hour

// key identifies a span or a score, wherever its row is.
type key struct{ projectID, traceID, id string }

func keyOf(place avro.Place) key { return key{place.ProjectID, place.TraceID, place.ID} }

// locate returns the live row of each span or score that the places name, and the keys of those that have none.
func (h *handler) locate(ctx context.Context, table string, places []avro.Place) (live []Stored, gone []key, _ error) {
	if err := h.Deletions.Sync(ctx); err != nil {
		return nil, nil, err
	}
	newest := make(map[key]*Stored, len(places))
	if err := h.addLive(ctx, table, places, newest); err != nil {
		return nil, nil, err
	}
	missing := slices.DeleteFunc(slices.Clone(places), func(place avro.Place) bool {
		return newest[keyOf(place)] != nil
	})
	elsewhere, err := h.search(ctx, table, missing)
	if err != nil {
		return nil, nil, err
	}
	if err := h.addLive(ctx, table, elsewhere, newest); err != nil {
		return nil, nil, err
	}
	seen := make(map[key]bool, len(places))
	for _, place := range places {
		k := keyOf(place)
		switch {
		case seen[k]:
		case newest[k] != nil:
			live = append(live, *newest[k])
		default:
			gone = append(gone, k)
		}
		seen[k] = true
	}
	return live, gone, nil
}

// addLive keeps the newest row of each key among those at the places. It leaves out what is deleted: a deletion
// announces its rows before it removes them, and a restored backup may have brought them back.
func (h *handler) addLive(ctx context.Context, table string, places []avro.Place, newest map[key]*Stored) error {
	if len(places) == 0 {
		return nil
	}
	found, err := h.Store.At(ctx, table, places)
	if err != nil {
		return err
	}
	rows := make([]deletion.Row, len(found))
	for i, s := range found {
		rows[i] = deletion.Row{
			Table: table, ProjectID: s.ProjectID, TraceID: s.TraceID, ID: s.ID, Dated: s.Time, Created: s.Created,
		}
	}
	deleted, err := h.Deletions.DeletedRows(ctx, rows)
	if err != nil {
		return err
	}
	for i, s := range found {
		if other := newest[keyOf(s.Place)]; !deleted[i] && (other == nil || other.EventTS < s.EventTS) {
			newest[keyOf(s.Place)] = &found[i]
		}
	}
	return nil
}

// search returns the places to which rows may have moved. A notice can be older than a move, so a place without a row
// does not prove that its span or score has gone.
func (h *handler) search(ctx context.Context, table string, missing []avro.Place) ([]avro.Place, error) {
	// If even the latest row that a key can have would be deleted, its trace or its project is.
	latest := make([]deletion.Row, len(missing))
	for i, place := range missing {
		latest[i] = deletion.Row{
			Table: table, ProjectID: place.ProjectID, TraceID: place.TraceID, ID: place.ID,
			Dated: row.MaxTime, Created: row.MaxTime,
		}
	}
	goneForGood, err := h.Deletions.DeletedRows(ctx, latest)
	if err != nil {
		return nil, err
	}
	var expired, others []avro.Place
	for i, place := range missing {
		switch {
		case goneForGood[i]:
		case place.Time <= h.Deletions.Expired(place.ProjectID):
			expired = append(expired, place)
		default:
			others = append(others, place)
		}
	}
	recent, err := h.searchSince(ctx, table, expired, row.TimeOf(time.Now().Add(-recentlyMoved)))
	if err != nil {
		return nil, err
	}
	anywhere, err := h.searchSince(ctx, table, others, 0)
	return append(recent, anywhere...), err
}

func (h *handler) searchSince(
	ctx context.Context, table string, places []avro.Place, since row.Time,
) ([]avro.Place, error) {
	if len(places) == 0 {
		return nil, nil
	}
	return h.Store.Search(ctx, table, places, since)
}
