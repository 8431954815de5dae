package export

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/client/clickhouse"
	"github.com/tracefold/tracefold/internal/pipeline/media"
)

// maxInflatedBytes bounds the overflowed text of one row, which may name the same large text any number of times.
const maxInflatedBytes = 256 << 20

// readSettings keep a read's memory to a few blocks. With one snapshot for the whole statement, a version that
// the inner query has chosen is still there for the outer one.
const readSettings = ` SETTINGS max_threads = 1, max_block_size = 4096, preferred_block_size_bytes = 4000000,
	enable_shared_storage_snapshot_in_query = 1`

// scope picks rows of one table. Its conditions are SQL.
type scope struct {
	// keys uses the table's sort key, and holds for every version of a picked row.
	keys string
	// rows picks among the live rows for which keys holds.
	rows string
}

func sqlTime(t time.Time) string { return clickhouse.Time(t.UnixMicro()) }

func ofProject(id string) string { return "project_id = " + clickhouse.Quote(id) }

// started is the time of a row, hidden from the indexes. They would skip the part with the version that replaces it.
func (d *directory) started() string { return "identity(" + d.time + ")" }

// mark is a hash of one version of one entity.
func (d *directory) mark() string {
	return fmt.Sprintf("sipHash64(%s, %s, event_ts, updated_at, is_deleted)", d.identity, d.time)
}

// between picks the rows from one time up to another, which is not included.
func (d *directory) between(projectID string, from, to time.Time) scope {
	keys := fmt.Sprintf("%[1]s >= %[2]s AND %[1]s < %[3]s", d.time, sqlTime(from), sqlTime(to))
	if d.daily {
		keys = fmt.Sprintf("toDate(%s) BETWEEN toDate(%s) AND toDate(%s)", d.time, sqlTime(from), sqlTime(to))
	}
	rows := fmt.Sprintf("%[1]s >= %[2]s AND %[1]s < %[3]s", d.started(), sqlTime(from), sqlTime(to))
	return scope{keys: ofProject(projectID) + " AND " + keys, rows: rows}
}

// live is the FROM and WHERE of the rows in a scope.
func (d *directory) live(s scope) string {
	return fmt.Sprintf("FROM %s FINAL WHERE %s AND is_deleted = 0 AND %s", d.table, s.keys, s.rows)
}

// query chooses the versions on narrow columns first, since FINAL over wide ones holds a block of every part.
// Where another writer has left an entity at two sort keys, the newer is chosen.
func (d *directory) query(s scope, columns []column) string {
	selected := make([]string, len(columns))
	for i, c := range columns {
		selected[i] = fmt.Sprintf("%s AS cell%d", c.sql, i)
	}
	live := fmt.Sprintf("SELECT argMax(%s, event_ts) %s GROUP BY sipHash128(%s)", d.mark(), d.live(s), d.identity)
	return fmt.Sprintf("SELECT %s FROM %s PREWHERE %s AND %s IN (%s) LIMIT 1 BY %s",
		strings.Join(selected, ", "), d.table, s.keys, d.mark(), live, d.mark()) + readSettings
}

// Reader is where rows come from.
type Reader struct {
	ClickHouse *clickhouse.Client
	Media      *media.Store
	// CheckReadable, if set, fails while a project's rows must not be read. See deletion.Service.CheckReadable.
	CheckReadable func(ctx context.Context, projectID string) error
}

// read calls f with each row of a scope, and returns how many fields it had to leave as overflow tokens.
func (r Reader) read(
	ctx context.Context, projectID string, d *directory, s scope, columns []column, f func(values []any) error,
) (int64, error) {
	if r.CheckReadable != nil {
		if err := r.CheckReadable(ctx, projectID); err != nil {
			return 0, err
		}
	}
	cells := make([]any, len(columns))
	targets := make([]any, len(columns))
	values := make([]any, len(columns))
	for i, c := range columns {
		cells[i] = c.cell()
		targets[i] = cells[i]
		if amount, isPrice := cells[i].(*price); isPrice {
			targets[i] = &amount.Money
		}
	}
	whole := inflater{fetch: func(token string) (string, error) { return r.Media.Inflate(ctx, projectID, token) }}
	err := r.ClickHouse.Current(ctx, []string{d.table, marksTable}, func(q clickhouse.Querier) error {
		return clickhouse.Each(ctx, q, d.query(s, columns), targets, func() error {
			whole.room = maxInflatedBytes
			for i, cell := range cells {
				values[i] = whole.value(cell)
			}
			if whole.err != nil {
				return whole.err
			}
			return f(values)
		})
	})
	return whole.missing, err
}

// inflater puts overflowed text back in its place.
type inflater struct {
	fetch func(token string) (string, error)
	// room is what is left of the row's maxInflatedBytes.
	room    int
	missing int64
	err     error
}

func (in *inflater) text(text string) string {
	if media.Overflowed(text) {
		token := text
		if in.room > 0 && in.err == nil {
			text, in.err = in.fetch(token)
		}
		in.room -= len(text)
		if text == token {
			in.missing++
		}
	}
	return validUTF8(text)
}

// validUTF8 mends what is not UTF-8, for which a reader would refuse the whole file.
func validUTF8(text string) string { return strings.ToValidUTF8(text, "\uFFFD") }

// value returns what a cell holds, as an encoder takes it.
func (in *inflater) value(cell any) any {
	switch cell := cell.(type) {
	case *string:
		return in.text(*cell)
	case **string:
		if *cell == nil {
			return nil
		}
		return in.text(**cell)
	case *[]string:
		for i, item := range *cell {
			(*cell)[i] = validUTF8(item)
		}
		return *cell
	case *row.Map[string]:
		entries := distinct(*cell)
		for i := range entries {
			entries[i].Value = in.text(entries[i].Value)
		}
		return entries
	case *row.Map[uint64]:
		return distinct(*cell)
	case *row.Map[row.Money]:
		return distinct(*cell)
	case *price:
		if cell.Money == nil {
			return nil
		}
		return *cell
	case *bool:
		return *cell
	case *row.Time:
		return *cell
	case *row.Money:
		return *cell
	case **row.Time:
		return orNil(*cell)
	case **row.Money:
		return orNil(*cell)
	case **uint16:
		return orNil(*cell)
	case **float64:
		return orNil(*cell)
	}
	panic(fmt.Sprintf("export: no value in a %T", cell))
}

func orNil[T any](value *T) any {
	if value == nil {
		return nil
	}
	return *value
}

// distinct keeps the first entry of each key: a span's own metadata comes before its trace's.
func distinct[V any](entries row.Map[V]) row.Map[V] {
	seen := make(map[string]bool, len(entries))
	for i := range entries {
		entries[i].Key = validUTF8(entries[i].Key)
	}
	return slices.DeleteFunc(entries, func(entry row.Entry[V]) bool {
		repeated := seen[entry.Key]
		seen[entry.Key] = true
		return repeated
	})
}
