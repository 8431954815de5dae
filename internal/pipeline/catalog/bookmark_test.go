//go:build !quick

package catalog

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/client/kafka"
	"github.com/tracefold/tracefold/internal/client/objstore"
	"github.com/tracefold/tracefold/internal/pipeline/raw"
)

const historyRecords = 20_000

// writeHistory changes ten projects and ten replays over and over, in the topic alone. It ends with the names and the
// events at tag. All its records have one time, so their versions depend on the records before them.
func (s *site) writeHistory(count, tag int) {
	now := time.Now()
	records := make([]*kgo.Record, count)
	for i := range records {
		entry := avro.CatalogEntry{Kind: "project", ID: fmt.Sprint(i / 2 % 10)}
		entry.Value = fmt.Sprintf(`{"name":"%d"}`, tag)
		if i%2 == 1 {
			entry.Kind = replayKind
			entry.Value = fmt.Sprintf(`{"events":%d}`, tag)
		}
		value := avro.CatalogEntries.Append(nil, &entry)
		records[i] = &kgo.Record{Topic: s.cluster.Catalog(), Timestamp: now, Value: value}
	}
	// An older client may know the id of a topic that has been made again since.
	client, err := s.cluster.Client()
	must(s.T, err)
	defer client.Close()
	must(s.T, kafka.Send(client, records...)(s.Context()))
}

// countingTopic counts the records that it delivers.
type countingTopic struct {
	Topic
	records atomic.Int64
}

func (t *countingTopic) Follow(ctx context.Context, offset int64, f func([]*kgo.Record) error) error {
	return t.Topic.Follow(ctx, offset, func(records []*kgo.Record) error {
		t.records.Add(int64(len(records)))
		return f(records)
	})
}

// openCounting also returns how many records the start has read.
func (s *site) openCounting(store raw.Store) (*Catalog, int64) {
	s.Helper()
	client, err := s.cluster.Client()
	must(s.T, err)
	topic := &countingTopic{Topic: kafkaTopic{s.cluster, client}}
	c, err := OpenTopic(s.Context(), topic, store, quiet)
	must(s.T, err)
	s.Cleanup(c.Close)
	return c, topic.records.Load()
}

// openWithoutBookmark reads the whole topic, with a copy of the snapshots.
func (s *site) openWithoutBookmark() *Catalog {
	store := raw.Store{Objects: new(objstore.Memory)}
	for _, key := range s.snapshots() {
		data, err := s.store.Objects.Get(s.Context(), key, 0, -1)
		must(s.T, errors.Join(err, store.Objects.Put(s.Context(), key, data)))
	}
	c, _ := s.openCounting(store)
	return c
}

func wantSameCopy(t *testing.T, got, want *Catalog) {
	t.Helper()
	if !maps.Equal(got.versions.items, want.versions.items) || got.Replays.Len() != want.Replays.Len() {
		t.Errorf("got the items %v, want %v", got.versions.items, want.versions.items)
	}
	if !maps.Equal(got.versions.inTopic, want.versions.inTopic) || got.partial != want.partial {
		t.Errorf("got the topic's versions %v, want %v", got.versions.inTopic, want.versions.inTopic)
	}
}

func TestAStartReadsOnlyWhatTheSnapshotsDoNotCover(t *testing.T) {
	s := newSite(t)
	s.writeHistory(historyRecords, 1)
	s.open().Close()
	if c, read := s.openCounting(s.store); read != 1 || c.Replays.Len() != 10 || c.ProjectCount() != 10 {
		t.Errorf("%d records gave %d replays and %d projects", read, c.Replays.Len(), c.ProjectCount())
	}

	s.writeHistory(4, 2)
	want := s.openWithoutBookmark()
	c, read := s.openCounting(s.store)
	if read > 10 {
		t.Errorf("the start has read %d records", read)
	}
	wantSameCopy(t, c, want)
	if replay, _ := c.Replays.Get("1"); replay.Events != 2 {
		t.Errorf("a record after the bookmark does not count: %+v", replay)
	}

	// The topic is whole, and a copy that has skipped most of it must not say otherwise.
	must(t, c.Projects.Delete(t.Context(), "0"))
	if reader, err := s.tryOpen(raw.Store{}); err != nil || reader.ProjectCount() != 9 {
		t.Errorf("without the bucket: %v", err)
	}
}

func TestARunningProcessMovesTheBookmark(t *testing.T) {
	s := newSite(t)
	running := s.open()
	for tag := range 2 {
		s.writeHistory(bookmarkSpacing, tag)
		must(t, running.Sync(t.Context()))
		running.trySave(t.Context(), time.Minute)
		if _, read := s.openCounting(s.store); read != 1 || running.dueBookmark() != nil {
			t.Errorf("the start has read %d records, or another bookmark is due", read)
		}
	}
}

func TestABookmarkThatDoesNotFitIsPassedOver(t *testing.T) {
	const records = 4 * bookmarkSpacing
	rewrite := func(s *site, key string, data []byte) { must(s.T, s.store.Objects.Put(s.Context(), key, data)) }
	key := new(Catalog).bookmarkKey()
	for name, change := range map[string]func(*site){
		"the topic is trimmed": func(s *site) { s.trim(records / 2) },
		"the topic is emptied": func(s *site) { s.trim(-1) },
		"the topic is shorter": func(s *site) {
			s.remake()
			s.writeHistory(records/2, 2)
		},
		"the topic has grown back with other records": func(s *site) {
			s.remake()
			s.writeHistory(records+2, 2)
		},
		"the snapshots are gone": func(s *site) { must(s.T, s.store.Objects.Delete(s.Context(), s.snapshots()...)) },
		"the snapshot is older": func(s *site) {
			rewrite(s, s.snapshots()[0], encodeSnapshot(map[itemKey]versioned{{"project", "0"}: {"{}", 1}}))
		},
		"the bookmark is damaged": func(s *site) { rewrite(s, key, []byte("damaged")) },
		"the bookmark is of another release": func(s *site) {
			rewrite(s, key, snapshotEncoder.EncodeAll([]byte(`{"schema":"other","next":2000}`), nil))
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			s.writeHistory(records, 1)
			s.open().Close()
			change(s)
			want := s.openWithoutBookmark()
			wantSameCopy(t, s.open(), want)

			// That start has replaced the bookmark.
			c, read := s.openCounting(s.store)
			wantSameCopy(t, c, want)
			if read > 1 {
				t.Errorf("the next start has read %d records", read)
			}
		})
	}
}

func TestABookmarkRemembersThatTheTopicIsPartial(t *testing.T) {
	s := newSite(t)
	must(t, s.open().Projects.Put(t.Context(), "lost", Project{}))
	s.remake()
	must(t, s.open().Projects.Put(t.Context(), "kept", Project{}))
	s.writeHistory(bookmarkSpacing, 1)
	s.open().Close()
	if c, read := s.openCounting(s.store); read != 1 || !c.partial || c.ProjectCount() != 12 {
		t.Errorf("%d records gave %d projects, and partial is %v", read, c.ProjectCount(), c.partial)
	}
	if _, err := s.tryOpen(raw.Store{}); !errors.Is(err, ErrNoBucket) {
		t.Errorf("without the bucket: %v", err)
	}
}
