// Package resend has the feed publish rows again: for a consumer that needs history, and after a loss.
//
// It publishes nothing itself. It announces places, and the feed's stage reads what is there now.
package resend

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/chunk"
	"github.com/tracefold/tracefold/internal/base/pace"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/client/clickhouse"
	"github.com/tracefold/tracefold/internal/client/kafka"
	"github.com/tracefold/tracefold/internal/ops/replay"
	"github.com/tracefold/tracefold/internal/pipeline/announce"
	"github.com/tracefold/tracefold/internal/pipeline/telemetry"
)

const (
	// stepRows is how many rows may get in front of live traffic, unless one project has more in an hour.
	stepRows = 100_000
	// leastHourRows is what an hour counts for at least, which bounds the text of a step's query.
	leastHourRows = stepRows / 1000
	pollInterval  = 100 * time.Millisecond
)

// ErrOff refuses to send anything while the feed is off.
var ErrOff = errors.New("the feed is off: start a process with --feed json or --feed avro first")

// Service needs the Kafka, catalog, ClickHouse and bucket of a replay.
type Service struct{ replay.Service }

// Request says which rows to send. The zero Request sends all.
type Request struct {
	ProjectID string
	// From leaves out the rows that were last written or removed before it.
	From time.Time
}

// Progress counts the places that have been announced. A row that ClickHouse has not merged yet may count twice.
type Progress struct {
	Rows    int64 `json:"rows"`
	Removed int64 `json:"removed"`
}

// Run sends the rows and the tombstones of a request in steps, each once the last is published. So live traffic goes on
// beside it. It calls report after each step.
func (s Service) Run(ctx context.Context, request Request, report func(Progress)) (Progress, error) {
	if !s.Kafka.HasFeed() {
		return Progress{}, ErrOff
	}
	if err := s.Kafka.CheckFeedTopics(ctx, kadm.NewClient(s.Client)); err != nil {
		return Progress{}, err
	}
	telemetry.Audit(ctx, s.Log, "resend the feed", "project", request.ProjectID, "from", request.From)
	r := &run{Service: s, Request: request}
	r.afterStep = func() error {
		report(r.Progress)
		return s.awaitStage(ctx)
	}
	err := r.announceAll(ctx)
	return r.Progress, err
}

// awaitStage returns once the feed's stage has committed all the notices that there are now.
func (s Service) awaitStage(ctx context.Context) error {
	admin := kadm.NewClient(s.Client)
	targets, err := kafka.Positions(ctx, admin, s.Kafka.Feed())
	for err == nil {
		var now map[int32]kafka.Position
		now, err = kafka.Positions(ctx, admin, s.Kafka.Feed())
		for partition, at := range now {
			if at.Committed >= min(targets[partition].End, at.End) {
				delete(targets, partition)
			}
		}
		if len(targets) == 0 {
			return nil
		}
		if !pace.Sleep(ctx, pollInterval) {
			return ctx.Err()
		}
	}
	return err
}

// run is a request under way.
type run struct {
	Service
	Request
	Progress
	afterStep func() error
}

func (r *run) announceAll(ctx context.Context) error {
	if err := r.announceRemovals(ctx); err != nil {
		return err
	}
	for _, source := range announce.Sources {
		if err := r.announceRows(ctx, source); err != nil {
			return fmt.Errorf("send the rows of %s: %w", source.Table, err)
		}
	}
	return r.afterStep()
}

func (r *run) announceRemovals(ctx context.Context) error {
	isOthers := func(place avro.Place) bool { return r.ProjectID != "" && place.ProjectID != r.ProjectID }
	inStep := 0
	return announce.EachRemoval(ctx, r.Raw, r.From, func(notice avro.FeedNotice) error {
		places := slices.DeleteFunc(notice.Places, isOthers)
		if err := announce.Send(ctx, r.Client, r.Kafka.Names, notice.Table, places); err != nil {
			return err
		}
		r.Removed += int64(len(places))
		inStep += len(places)
		if inStep < stepRows {
			return nil
		}
		inStep = 0
		return r.afterStep()
	})
}

// hour is the chosen rows of one project whose own times lie in one hour.
type hour struct {
	ProjectID string `col:"hour_project"`
	// First and Last are in microseconds.
	First int64  `col:"hour_first"`
	Last  int64  `col:"hour_last"`
	Rows  uint64 `col:"hour_rows"`
}

// announceRows has a query of its own for each step, because ClickHouse ends a query whose rows are not taken.
func (r *run) announceRows(ctx context.Context, source announce.Source) error {
	query := fmt.Sprintf(`
		SELECT toString(project_id) AS hour_project, count() AS hour_rows,
			toUnixTimestamp64Micro(min(%[1]s)) AS hour_first, toUnixTimestamp64Micro(max(%[1]s)) AS hour_last
		FROM %[2]s WHERE %[3]s
		GROUP BY hour_project, intDiv(toUnixTimestamp64Milli(%[1]s), 3600000) ORDER BY hour_project, hour_first`,
		source.Time, source.Table, r.condition())
	var hours []hour
	err := r.ClickHouse.Current(ctx, []string{source.Table}, func(q clickhouse.Querier) (err error) {
		hours, err = clickhouse.Select[hour](ctx, q, query)
		return err
	})
	if err != nil {
		return err
	}
	send := func(places []avro.Place) error {
		r.Rows += int64(len(places))
		return announce.Send(ctx, r.Client, r.Kafka.Names, source.Table, places)
	}
	for step := range chunk.ByWeight(hours, stepRows, func(h hour) int { return max(int(h.Rows), leastHourRows) }) {
		if err := source.List(ctx, r.ClickHouse, r.condition()+" AND "+within(source, step), send); err != nil {
			return err
		}
		if err := r.afterStep(); err != nil {
			return err
		}
	}
	return nil
}

// condition chooses the request's rows. An edit raises only event_ts, and a trace's new fields only updated_at.
func (r *run) condition() string {
	conditions := []string{"1"}
	if r.ProjectID != "" {
		conditions = append(conditions, "project_id = "+clickhouse.Quote(r.ProjectID))
	}
	if !r.From.IsZero() {
		from := clickhouse.Time(row.TimeOf(r.From))
		conditions = append(conditions, "(updated_at >= "+from+" OR event_ts >= "+from+")")
	}
	return strings.Join(conditions, " AND ")
}

// within returns the condition that a row lies in some consecutive hours.
func within(source announce.Source, hours []hour) string {
	var ranges []string
	first := hours[0].First
	for i, h := range hours {
		if i > 0 && hours[i-1].ProjectID != h.ProjectID {
			first = h.First
		}
		if i == len(hours)-1 || hours[i+1].ProjectID != h.ProjectID {
			ranges = append(ranges, fmt.Sprintf("(project_id = %s AND %s BETWEEN %s AND %s)",
				clickhouse.Quote(h.ProjectID), source.Time, clickhouse.Time(first), clickhouse.Time(h.Last)))
		}
	}
	return "(" + strings.Join(ranges, " OR ") + ")"
}
