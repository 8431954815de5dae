package deletion

import (
	"context"
	"fmt"

	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/client/clickhouse"
)

// Markers is the name of the markers' table in ClickHouse.
const Markers = "tracefold_deletions"

// MarkersIn returns the markers' table of a ClickHouse. The client stays the caller's.
func MarkersIn(db *clickhouse.Client) MarkerTable { return clickHouseMarkers{db} }

type clickHouseMarkers struct{ db *clickhouse.Client }

func (m clickHouseMarkers) Insert(ctx context.Context, markers []Marker) error {
	rows := make([]*Marker, len(markers))
	for i := range markers {
		rows[i] = &markers[i]
	}
	return clickhouse.Insert(ctx, m.db, Markers, rows)
}

func (m clickHouseMarkers) InsertIfReached(ctx context.Context, checkpoint row.Time, markers []Marker) error {
	statement := fmt.Sprintf(`INSERT INTO %[1]s SELECT project_id, digest, through FROM added
		WHERE (SELECT max(through) FROM %[1]s WHERE project_id = '') >= %[2]s`, Markers, clickhouse.Time(checkpoint))
	return m.db.Current(ctx, []string{Markers}, func(q clickhouse.Querier) error {
		return q.Exec(ctx, statement, clickhouse.NewTable("added", markers))
	})
}

func (m clickHouseMarkers) Read(ctx context.Context, wanted []Marker) (stored []Marker, err error) {
	const query = "SELECT project_id, digest, through FROM " + Markers +
		" WHERE (project_id, digest) IN (SELECT project_id, digest FROM wanted)"
	err = m.db.Current(ctx, []string{Markers}, func(q clickhouse.Querier) (err error) {
		stored, err = clickhouse.Select[Marker](ctx, q, query, clickhouse.NewTable("wanted", wanted))
		return err
	})
	return stored, err
}

func (m clickHouseMarkers) Each(ctx context.Context, f func(Marker) error) error {
	const query = "SELECT toString(project_id), digest, through FROM " + Markers +
		" WHERE project_id != '' ORDER BY project_id, digest"
	var marker Marker
	cells := []any{&marker.ProjectID, &marker.Digest, &marker.Through}
	return m.db.Current(ctx, []string{Markers}, func(q clickhouse.Querier) error {
		return clickhouse.Each(ctx, q, query, cells, func() error { return f(marker) })
	})
}

// DigestSQL returns the SQL for the digest of the id in a column. It must agree with digestOf.
func DigestSQL(kind, column string) string {
	return fmt.Sprintf(`substring(toString(SHA256(concat('%s\0', %s))), 1, 16)`, kind, column)
}
