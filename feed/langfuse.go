package feed

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/client/clickhouse"
	"github.com/tracefold/tracefold/internal/client/kafka"
	"github.com/tracefold/tracefold/internal/client/objstore"
	"github.com/tracefold/tracefold/internal/pipeline/announce"
	"github.com/tracefold/tracefold/internal/pipeline/raw"
)

const (
	// WatchInterval is how often ScoreWatcher.Watch should be called.
	WatchInterval = 5 * time.Second
	// insertLag is how long after its event_ts a score of Langfuse's may be stored. It allows for Langfuse's clock too.
	insertLag = 2 * time.Minute
)

// ScoreWatcher announces the scores that Langfuse writes straight to ClickHouse: people's annotations and edits, and
// the results of its evaluators. It finds them by their event_ts, which Langfuse sets when it writes a row.
// It cannot tell them from ours, so those are published twice.
type ScoreWatcher struct {
	Kafka      *kafka.Cluster
	Producer   kafka.Producer
	ClickHouse *clickhouse.Client
	Raw        raw.Store

	// since is where the next search begins, and saved is what the bucket has of that. Both are zero at first.
	since, saved time.Time
	// announced holds the rows from since on that need no other notice.
	announced map[scoreVersion]bool
}

// scoreVersion is one stored row of a score.
type scoreVersion struct {
	avro.Place
	EventTS row.Time `col:"event_ts"`
}

// Watch announces the scores that have been written since the last call, in whichever process that was.
func (w *ScoreWatcher) Watch(ctx context.Context) error {
	if !w.Kafka.HasFeed() {
		return nil
	}
	now := time.Now()
	if w.since.IsZero() {
		if err := w.load(ctx, now); err != nil {
			return err
		}
	}
	// After a long pause, the time that has passed is read in pieces.
	for w.since.Before(now.Add(-time.Hour)) {
		if err := w.announceUntil(ctx, w.since.Add(time.Hour/2)); err != nil {
			return err
		}
		w.since = w.since.Add(time.Hour / 2)
		clear(w.announced)
	}
	if err := w.announceUntil(ctx, now.Add(insertLag)); err != nil {
		return err
	}
	w.since = now.Add(-insertLag)
	maps.DeleteFunc(w.announced, func(v scoreVersion, _ bool) bool { return v.EventTS < row.TimeOf(w.since) })
	return w.save(ctx)
}

func (w *ScoreWatcher) announceUntil(ctx context.Context, until time.Time) error {
	query := fmt.Sprintf("SELECT %s, event_ts FROM %s PREWHERE event_ts BETWEEN %s AND %s WHERE is_deleted = 0",
		sqlOf[row.Scores].place, row.Scores, clickhouse.Time(row.TimeOf(w.since)), clickhouse.Time(row.TimeOf(until)))
	var found []scoreVersion
	err := w.ClickHouse.Current(ctx, []string{row.Scores}, func(q clickhouse.Querier) (err error) {
		found, err = clickhouse.Select[scoreVersion](ctx, q, query)
		return err
	})
	if err != nil {
		return err
	}
	var places []avro.Place
	for _, version := range found {
		if !w.announced[version] {
			places = append(places, version.Place)
		}
	}
	if err := announce.Send(ctx, w.Producer, w.Kafka.Names, row.Scores, places); err != nil {
		return err
	}
	for _, version := range found {
		w.announced[version] = true
	}
	return nil
}

func (w *ScoreWatcher) cursorKey() string { return w.Raw.Folder("feed") + "scores-since" }

func (w *ScoreWatcher) load(ctx context.Context, now time.Time) error {
	w.announced = map[scoreVersion]bool{}
	text, err := w.Raw.Objects.Get(ctx, w.cursorKey(), 0, -1)
	if errors.Is(err, objstore.ErrNotFound) {
		w.since = now.Add(-insertLag)
		return nil
	}
	if err == nil {
		w.since, err = time.Parse(time.RFC3339, string(text))
	}
	if err != nil {
		return fmt.Errorf("read %s: %w", w.cursorKey(), err)
	}
	return nil
}

// save is rare, because a cursor that is behind costs only some repeated records.
func (w *ScoreWatcher) save(ctx context.Context) error {
	if w.since.Sub(w.saved) < insertLag {
		return nil
	}
	if err := w.Raw.Objects.Put(ctx, w.cursorKey(), []byte(w.since.UTC().Format(time.RFC3339))); err != nil {
		return err
	}
	w.saved = w.since
	return nil
}
