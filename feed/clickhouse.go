package feed

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/client/clickhouse"
)

// NewStore returns the Store that reads ClickHouse.
func NewStore(db *clickhouse.Client) Store { return clickHouseStore{db} }

type clickHouseStore struct{ db *clickhouse.Client }

// tableSQL is what differs between the queries of the two tables. They read the places from the external table places.
type tableSQL struct {
	// place selects the fields of an avro.Place, and description the others of Stored.
	place, description string
	// at is the condition that a row is at one of the places. It names only what all versions at a sort key share.
	at string
	// sameEntity is the condition that a row has the ids of one of the places. Its first terms let indexes work.
	sameEntity string
}

var sqlOf = map[string]tableSQL{
	row.EventsFull: {
		place:       "project_id, trace_id, span_id AS id, start_time AS time",
		description: "created_at, event_ts, event_bytes AS bytes",
		at: row.AtKeys(row.SpanIdentity,
			"(SELECT project_id, trace_id, places.id AS span_id, places.time AS start_time FROM places)"),
		sameEntity: `project_id IN (SELECT project_id FROM places) AND trace_id IN (SELECT trace_id FROM places)
			AND (project_id, trace_id, span_id) IN (SELECT project_id, trace_id, places.id FROM places)`,
	},
	row.Scores: {
		place: "project_id, ifNull(trace_id, '') AS trace_id, id, timestamp AS time",
		description: `created_at, event_ts,
			toUInt64(byteSize(name, comment, string_value, long_string_value, metadata)) AS bytes`,
		at: `id IN (SELECT id FROM places)
			AND (project_id, toDate(timestamp), id) IN (SELECT project_id, toDate(places.time), id FROM places)`,
		sameEntity: `project_id IN (SELECT project_id FROM places) AND id IN (SELECT id FROM places)
			AND (project_id, id) IN (SELECT project_id, id FROM places)`,
	},
}

func (s clickHouseStore) Now(ctx context.Context) (row.Time, error) {
	times, err := clickhouse.Select[avro.Place](ctx, s.db, "SELECT now64(6) AS time")
	if err != nil {
		return 0, err
	}
	return times[0].Time, nil
}

func (s clickHouseStore) At(ctx context.Context, table string, places []avro.Place) ([]Stored, error) {
	return selectLive[Stored](ctx, s.db, table, sqlOf[table].place+", "+sqlOf[table].description, places)
}

func (s clickHouseStore) Search(
	ctx context.Context, table string, places []avro.Place, since row.Time,
) ([]avro.Place, error) {
	query := fmt.Sprintf("SELECT DISTINCT %s FROM %s WHERE updated_at >= %s AND %s",
		sqlOf[table].place, table, clickhouse.Time(since), sqlOf[table].sameEntity)
	return selectAt[avro.Place](ctx, s.db, table, query, places)
}

func (s clickHouseStore) Spans(ctx context.Context, places []avro.Place, columns []string) ([]row.Event, error) {
	list := columnList(columns, "project_id", "trace_id", "span_id", "event_ts")
	return selectLive[row.Event](ctx, s.db, row.EventsFull, list, places)
}

func (s clickHouseStore) Scores(ctx context.Context, places []avro.Place, columns []string) ([]row.Score, error) {
	list := columnList(columns, "project_id", "trace_id", "id", "event_ts")
	return selectLive[row.Score](ctx, s.db, row.Scores, list, places)
}

func columnList(columns []string, more ...string) string {
	all := slices.Concat(columns, more)
	slices.Sort(all)
	return "`" + strings.Join(slices.Compact(all), "`, `") + "`"
}

func selectLive[R any](
	ctx context.Context, db *clickhouse.Client, table, columns string, places []avro.Place,
) ([]R, error) {
	query := fmt.Sprintf("SELECT %s FROM %s FINAL PREWHERE %s", columns, table, sqlOf[table].at)
	return selectAt[R](ctx, db, table, query, places)
}

func selectAt[R any](
	ctx context.Context, db *clickhouse.Client, table, query string, places []avro.Place,
) (rows []R, err error) {
	err = db.Current(ctx, []string{table}, func(q clickhouse.Querier) (err error) {
		rows, err = clickhouse.Select[R](ctx, q, query, clickhouse.NewTable("places", places))
		return err
	})
	return rows, err
}
