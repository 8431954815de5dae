//go:build !quick

package sweeper

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tracefold/tracefold/feed"
	"github.com/tracefold/tracefold/internal/client/kafka"
	"github.com/tracefold/tracefold/internal/pipeline/catalog"
)

const fillerKey = `{"project_id":"","trace_id":"","id":""}`

// wantFeed sweeps at a time, and checks the keys that the feed of spans then has.
func (s site) wantFeed(now time.Time, want ...string) {
	s.t.Helper()
	ctx := s.t.Context()
	if err := s.Sweep(ctx, now); err != nil {
		s.t.Fatal(err)
	}
	starts, ends, err := kafka.Bounds(ctx, s.admin, s.Kafka.FeedSpans())
	var got []string
	all := map[int32]kafka.Range{0: {From: starts[0], To: ends[0]}}
	err = errors.Join(err, s.Kafka.Scan(ctx, s.Kafka.FeedSpans(), all, func(records []*kgo.Record) error {
		for _, record := range records {
			got = append(got, string(record.Key))
		}
		return nil
	}))
	if err != nil || !slices.Equal(got, want) {
		s.t.Fatalf("the feed has %q, want %q: %v", got, want, err)
	}
}

func holds(dir, text string) (found bool) {
	_ = filepath.WalkDir(dir, func(path string, _ fs.DirEntry, _ error) error {
		data, _ := os.ReadFile(path)
		found = found || bytes.Contains(data, []byte(text))
		return nil
	})
	return found
}

func TestTheFeedExpiresUnread(t *testing.T) {
	dir := t.TempDir()
	config, stop := embedded(t, dir)
	t.Cleanup(stop)
	s := newSite(t, config)
	settings := catalog.Feed{Retention: day}
	s.Feed = &Feed{Settings: func() catalog.Feed { return settings }, Filler: feed.Filler}
	now := time.Now()
	if err := s.Sweep(t.Context(), now); err != nil {
		t.Fatalf("a feed that is off needs no topics: %v", err)
	}

	settings.Encoding = "json"
	if err := s.Kafka.CreateFeedTopics(t.Context(), s.admin, 1); err != nil {
		t.Fatal(err)
	}
	publish := func(key string, at time.Time) {
		value := []byte(key + " secret")
		record := &kgo.Record{Topic: s.Kafka.FeedSpans(), Key: []byte(key), Value: value, Timestamp: at}
		if err := kafka.Send(s.client, record)(t.Context()); err != nil {
			t.Fatal(err)
		}
	}
	publish("old", now.Add(-25*time.Hour))
	publish("first", now)
	s.wantFeed(now, "first")

	// Each hour's records get a file of their own, which goes when they do.
	s.wantFeed(now.Add(time.Hour), "first", fillerKey)
	s.wantFeed(now.Add(2*time.Hour), "first", fillerKey)
	publish("second", now.Add(3*time.Hour))
	if !holds(dir, "first secret") {
		t.Fatal("the search does not see the broker's files")
	}
	s.wantFeed(now.Add(25*time.Hour), "second", fillerKey)
	if holds(dir, "first secret") {
		t.Error("an expired record is still on the disk")
	}

	settings.Encoding = ""
	s.wantFeed(now.Add(30*time.Hour), fillerKey)
	s.wantFeed(now.Add(100*time.Hour), fillerKey)
	if holds(dir, "secret") {
		t.Error("the last record is still on the disk")
	}
}
