//go:build !quick

package clickhouse_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/client/clickhouse"
	"github.com/tracefold/tracefold/testenv"
)

var awkwardTexts = []string{
	"", "a\x00b", `it's \ "quoted" \N`, "tab\tline\r\n", "ünï 日本語 🙂", "\xff\xfe", "? $1 {a:String} @b",
	"__exception__\r\n", strings.Repeat("long ", 4000),
}

func pick[V any](random *rand.Rand, values ...V) V { return values[random.IntN(len(values))] }

// fillExtremes sets every field under v to a value at the edge of its type.
func fillExtremes(random *rand.Rand, v reflect.Value, unit row.Time) {
	switch p := v.Addr().Interface().(type) {
	case *row.Time:
		*p = pick(random, row.MinTime, row.MaxTime, row.Time(1767225600_123456).Floor(unit))
	case *row.Money:
		*p = pick(random, row.MaxMoney, -row.MaxMoney, 0, 1)
	case *string:
		*p = pick(random, awkwardTexts...)
	case *bool:
		*p = random.IntN(2) == 0
	case *uint8:
		*p = pick[uint8](random, 0, 1)
	case *uint16:
		*p = pick[uint16](random, 0, math.MaxUint16)
	case *uint64:
		*p = pick[uint64](random, 0, math.MaxUint64)
	case *float64:
		*p = pick(random, 0.1, -math.MaxFloat64, math.SmallestNonzeroFloat64, math.Inf(1))
	default:
		switch size := random.IntN(3); {
		case v.Kind() == reflect.Struct:
			for i := range v.NumField() {
				fillExtremes(random, v.Field(i), unit)
			}
		case size == 0:
		case v.Kind() == reflect.Pointer:
			v.Set(reflect.New(v.Type().Elem()))
			fillExtremes(random, v.Elem(), unit)
		default:
			v.Set(reflect.MakeSlice(v.Type(), size, size))
			for i := range size {
				fillExtremes(random, v.Index(i), unit)
			}
		}
	}
}

// roundTrip stores random rows and reads them back. identify must give them ascending ids.
func roundTrip[T any](t *testing.T, c *clickhouse.Client, table, idColumn string, unit row.Time,
	identify func(*T, string)) {
	t.Helper()
	random := rand.New(rand.NewPCG(1, 2))
	rows := make([]T, 40)
	for i := range rows {
		fillExtremes(random, reflect.ValueOf(&rows[i]).Elem(), unit)
		identify(&rows[i], fmt.Sprintf("%03d", i))
	}
	must(t, c.Exec(t.Context(), "TRUNCATE TABLE "+table))
	must(t, clickhouse.Insert(t.Context(), c, table, pointers(rows)))
	got := query[T](t, c, "SELECT "+strings.Join(clickhouse.Columns[T](), ", ")+" FROM "+table+" ORDER BY "+idColumn)
	if !reflect.DeepEqual(rows, got) {
		t.Errorf("%s: %.2000s", table, cmp.Diff(rows, got))
	}
}

func TestEveryRowRoundTrips(t *testing.T) {
	server := testenv.ClickHouse(t)
	https, nativeTLS := server.TLS(t)
	for name, c := range map[string]*clickhouse.Client{
		"http":           server.Open(t),
		"native":         testenv.OpenClickHouse(t, server.Native),
		"https lz4":      clickhouse.Compress(testenv.OpenClickHouse(t, https)),
		"native tls lz4": clickhouse.Compress(testenv.OpenClickHouse(t, nativeTLS)),
	} {
		t.Run(name, func(t *testing.T) {
			const ms = row.Millisecond
			now := row.TimeOf(time.Now()).Floor(ms)
			roundTrip(t, c, row.Traces, "id", ms, func(r *row.Trace, id string) { r.ID = id })
			roundTrip(t, c, row.Observations, "id", ms, func(r *row.Observation, id string) { r.ID = id })
			roundTrip(t, c, row.Staging, "id", ms, func(r *row.Staged, id string) { r.ID, r.StagedAt = id, now })
			roundTrip(t, c, row.Scores, "id", ms, func(r *row.Score, id string) { r.ID = id })
			roundTrip(t, c, row.EventsFull, "span_id", 1, func(r *row.Event, id string) { r.SpanID = id })
			roundTrip(t, c, row.Summaries, "id", 1, func(r *row.Summary, id string) { r.ID = id })
		})
	}
}

func TestRepeatedBlockIsStoredAgain(t *testing.T) {
	eachProtocol(t, func(t *testing.T, c *clickhouse.Client) {
		for _, table := range []string{row.EventsFull, row.EventsCore} {
			must(t,
				c.Exec(t.Context(), "ALTER TABLE "+table+" MODIFY SETTING non_replicated_deduplication_window = 100"))
			must(t, c.Exec(t.Context(), "SYSTEM STOP MERGES "+table))
		}
		for range 2 {
			must(t, clickhouse.Insert(t.Context(), c, row.EventsFull, []*row.Event{{SpanID: "a"}}))
			must(t, c.Exec(t.Context(), "INSERT INTO events_full (span_id) SELECT 'b' ORDER BY ALL"))
		}
		wantCount(t, c, 4, row.EventsFull)
		wantCount(t, c, 4, row.EventsCore)
	})
}

func TestLargeInsertMakesOnePart(t *testing.T) {
	events := benchEvents()[:1500]
	eachProtocol(t, func(t *testing.T, c *clickhouse.Client) {
		must(t, clickhouse.Insert(t.Context(), c, row.EventsFull, events))
		for _, table := range []string{row.EventsFull, row.EventsCore} {
			wantCount(t, c, len(events), table+" WHERE _block_number = 1")
		}
	})
}

func TestTextSearchHoldsBeforeAndAfterItsIndexIsBuilt(t *testing.T) {
	c := testenv.ClickHouse(t).Open(t)
	const indexed = "system.data_skipping_indices WHERE table = 'events_full' AND data_compressed_bytes > 0 AND name = "
	insertAndSearch := func(want int) {
		event := &row.Event{
			SpanID: fmt.Sprint(want), Input: "A Needle here", MetadataNames: []string{"k"},
			MetadataValues: []string{"a needle"},
		}
		must(t, clickhouse.Insert(t.Context(), c, row.EventsFull, []*row.Event{event, {SpanID: "hay"}}))
		for _, condition := range []string{
			"hasToken(lower(input), 'needle')", "hasAllTokens(lower(input), 'here needle')",
			"hasAnyTokens(metadata_values, ['needle'])", "has(metadata_names, 'k')",
		} {
			wantCount(t, c, want, "events_full WHERE "+condition)
		}
	}
	insertAndSearch(1)
	wantCount(t, c, 1, indexed+"'idx_span_id'")
	wantCount(t, c, 0, indexed+"'idx_fts_input_low'")
	must(t, c.Exec(t.Context(), "OPTIMIZE TABLE events_full FINAL"))
	wantCount(t, c, 1, indexed+"'idx_fts_input_low'")
	insertAndSearch(2)
}

func monthlyTraces(months, each int) (rows []row.Trace) {
	for i := range months * each {
		rows = append(rows,
			row.Trace{
				ID:        fmt.Sprint(i),
				Timestamp: row.TimeOf(time.Date(1990, time.Month(1+i%months), 1, 0, 0, 0, 0, time.UTC)),
			})
	}
	return rows
}

func TestBlocksHoldAtMost50Partitions(t *testing.T) {
	if got := clickhouse.BlockSizes(row.Traces, monthlyTraces(101, 2)); !slices.Equal(got, []int{100, 100, 2}) {
		t.Errorf("got blocks of %v rows", got)
	}
}

func TestManyPartitions(t *testing.T) {
	eachProtocol(t, func(t *testing.T, c *clickhouse.Client) {
		must(t, clickhouse.Insert(t.Context(), c, row.Traces, pointers(monthlyTraces(105, 2))))
		wantCount(t, c, 210, row.Traces)
		must(t, c.Exec(t.Context(), "INSERT INTO scores (id, timestamp) SELECT id, timestamp FROM traces"))
		wantCount(t, c, 210, row.Scores)
	})
}

func TestTimeFiltersHoldAcrossTheRange(t *testing.T) {
	c := testenv.ClickHouse(t).Open(t)
	times := []row.Time{
		row.MinTime, row.MinTime + row.Millisecond, 1767225600_000000, 1 << 31 * 1_000_000,
		row.MaxTime - row.Millisecond, row.MaxTime,
	}
	for i, at := range times {
		must(t, clickhouse.Insert(t.Context(), c, row.EventsFull, []*row.Event{{SpanID: fmt.Sprint(i), StartTime: at}}))
		must(t, clickhouse.Insert(t.Context(), c, row.Traces, []*row.Trace{{ID: fmt.Sprint(i), Timestamp: at}}))
	}
	for i, at := range times {
		for _, from := range []string{
			"events_full WHERE project_id = '' AND start_time", "traces WHERE project_id = '' AND timestamp",
		} {
			wantCount(t, c, len(times)-i, fmt.Sprintf("%s >= fromUnixTimestamp64Micro(toInt64(%d))", from, at))
			wantCount(t, c, i+1, fmt.Sprintf("%s <= fromUnixTimestamp64Micro(toInt64(%d))", from, at))
		}
	}
}

func TestAcknowledgedRowsSurviveAKill(t *testing.T) {
	server := testenv.ClickHouse(t)
	c := server.Open(t)
	must(t, clickhouse.Insert(t.Context(), c, row.EventsFull, []*row.Event{{SpanID: "a"}}))
	server.Kill()
	server.Start()
	c = testenv.OpenClickHouse(t, server.Config)
	must(t, clickhouse.Insert(t.Context(), c, row.EventsFull, []*row.Event{{SpanID: "b"}}))
	wantCount(t, c, 2, row.EventsFull)
	wantCount(t, c, 2, row.EventsCore)
}
