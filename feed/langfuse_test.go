//go:build !quick

package feed

import (
	"context"
	"log/slog"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/ddl"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/client/clickhouse"
	"github.com/tracefold/tracefold/internal/client/kafka"
	"github.com/tracefold/tracefold/internal/client/objstore"
	"github.com/tracefold/tracefold/internal/pipeline/raw"
	"github.com/tracefold/tracefold/testenv"
)

// announcedIDs is a kafka.Producer that keeps the ids in the notices.
type announcedIDs []string

func (ids *announcedIDs) TryProduce(_ context.Context, record *kgo.Record, done func(*kgo.Record, error)) {
	var notice avro.FeedNotice
	err := avro.FeedNotices.Decode(record.Value, &notice)
	for _, place := range notice.Places {
		*ids = append(*ids, place.ID)
	}
	done(record, err)
}

func TestLangfusesScoresAreAnnounced(t *testing.T) {
	ctx := t.Context()
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	db := testenv.OpenClickHouse(t, testenv.ClickHouse(t).Config)
	check(ddl.Migrate(ctx, db, slog.New(slog.DiscardHandler)))
	write := func(id string, ago time.Duration) {
		score := row.Score{ProjectID: "p", ID: id, Stamps: row.Stamps{EventTS: row.TimeOf(time.Now().Add(-ago))}}
		check(clickhouse.Insert(ctx, db, row.Scores, []*row.Score{&score}))
	}
	var announced announcedIDs
	cluster := new(kafka.Cluster)
	cluster.FollowFeed(func() kafka.FeedState { return kafka.FeedState{IsOn: true} })
	store := raw.Store{Objects: new(objstore.Memory)}
	newWatcher := func() *ScoreWatcher {
		return &ScoreWatcher{Kafka: cluster, Producer: &announced, ClickHouse: db, Raw: store}
	}
	want := func(watcher *ScoreWatcher, ids ...string) {
		t.Helper()
		announced = nil
		check(watcher.Watch(ctx))
		if slices.Sort(announced); !slices.Equal(announced, ids) {
			t.Errorf("%q are announced, want %q", announced, ids)
		}
	}

	watcher := newWatcher()
	write("history", 24*time.Hour)
	write("edited", 10*time.Second)
	want(watcher, "edited")
	want(watcher)
	write("edited", 0)
	write("late", 30*time.Second)
	want(watcher, "edited", "late")

	// The next leader goes on from the bucket, however long ago that was written.
	write("missed", 3*time.Hour)
	longAgo := time.Now().Add(-5 * time.Hour).Format(time.RFC3339)
	check(store.Objects.Put(ctx, watcher.cursorKey(), []byte(longAgo)))
	announced = nil
	check(newWatcher().Watch(ctx))
	if !slices.Contains(announced, "missed") || slices.Contains(announced, "history") {
		t.Errorf("%q are announced, want those of the last five hours", announced)
	}
}
