package sim

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/feed"
	"github.com/tracefold/tracefold/feed/format"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/client/kafka"
	"github.com/tracefold/tracefold/internal/jobs/purge"
	"github.com/tracefold/tracefold/internal/pipeline/catalog"
	"github.com/tracefold/tracefold/internal/pipeline/deletion"
	"github.com/tracefold/tracefold/internal/pipeline/stage"
)

var feedSettings = catalog.Feed{Encoding: format.JSON, Retention: feed.DefaultRetention}

func (w *world) switchFeedOn() {
	for _, topic := range names.FeedTopics() {
		w.broker.grow(topic, 2)
	}
	w.linger[names.FeedNotices()] = pick(w.scheduler, 20*time.Millisecond, 500*time.Millisecond, 4*time.Second)
	value, err := json.Marshal(feedSettings)
	must(err)
	entry := avro.CatalogEntry{Kind: "feed", ID: "all", Value: string(value)}
	w.catalogLog.append(&kgo.Record{Value: avro.CatalogEntries.Append(nil, &entry)})
}

// cluster has only the names, and knows whether the feed is on.
func (w *world) cluster() *kafka.Cluster {
	cluster := &kafka.Cluster{Names: names}
	cluster.FollowFeed(func() kafka.FeedState { return kafka.FeedState{IsOn: w.hasFeed, NeedsRemovals: w.hasFeed} })
	return cluster
}

func (p *process) newPublisher(deletions *deletion.Service) stage.Handler {
	return feed.New(feed.Config{
		Kafka:     p.world.cluster(),
		Store:     feedTables{clickHouse{p}},
		Raw:       p.rawStore(),
		Monitor:   p.monitor,
		Deletions: p.world.plant.feedDeletions(deletions),
		Settings:  deletions.Catalog.Feed,
	}).NewHandler(p)
}

// announceScore stands for the job that finds the scores which Langfuse has written.
func (w *world) announceScore(score *row.Score) {
	if w.hasFeed {
		notice := avro.FeedNotice{Table: row.Scores, Places: []avro.Place{avro.ScorePlace(score)}}
		w.produce(&kgo.Record{Topic: names.FeedNotices(), Value: avro.FeedNotices.Append(nil, &notice)})
	}
}

func placeOf(s *storedRow) avro.Place {
	return avro.Place{ProjectID: s.project, TraceID: s.trace, ID: s.id, Time: s.dated}
}

// hasIDs reports whether a row is of the span or the score that a place names.
func hasIDs(s *storedRow, place avro.Place) bool {
	_, isScore := s.value.(*row.Score)
	return s.project == place.ProjectID && s.id == place.ID && (isScore || s.trace == place.TraceID)
}

// feedTables is feed.Store.
type feedTables struct{ db clickHouse }

func (t feedTables) Now(ctx context.Context) (row.Time, error) {
	return query(ctx, t.db, "read the clock", 1, func() row.Time { return row.TimeOf(time.Now()) })
}

// liveAtPlaces converts the live rows at the places.
func liveAtPlaces[R any](
	ctx context.Context, db clickHouse, name, table string, places []avro.Place, convert func(*storedRow) R,
) ([]R, error) {
	return query(ctx, db, name+" in "+table, len(places), func() (found []R) {
		for _, s := range db.world.tables[table].final() {
			isHere := func(place avro.Place) bool {
				isScoreOfDay := table == row.Scores && s.time == place.Time.Floor(day)
				return hasIDs(s, place) && (s.dated == place.Time || isScoreOfDay)
			}
			if slices.ContainsFunc(places, isHere) {
				found = append(found, convert(s))
			}
		}
		return found
	})
}

func (t feedTables) At(ctx context.Context, table string, places []avro.Place) ([]feed.Stored, error) {
	return liveAtPlaces(ctx, t.db, "describe rows", table, places, func(s *storedRow) feed.Stored {
		return feed.Stored{Place: placeOf(s), Created: s.created, EventTS: s.version}
	})
}

func (t feedTables) Spans(ctx context.Context, places []avro.Place, _ []string) ([]row.Event, error) {
	return liveAtPlaces(ctx, t.db, "read rows", row.EventsFull, places, func(s *storedRow) row.Event {
		return *s.value.(*row.Event)
	})
}

func (t feedTables) Scores(ctx context.Context, places []avro.Place, _ []string) ([]row.Score, error) {
	return liveAtPlaces(ctx, t.db, "read rows", row.Scores, places, func(s *storedRow) row.Score {
		return *s.value.(*row.Score)
	})
}

// Search ignores the time, which only a retention sets, and no schedule has one.
func (t feedTables) Search(ctx context.Context, table string, places []avro.Place, _ row.Time) ([]avro.Place, error) {
	return query(ctx, t.db, "search for moves in "+table, len(places), func() (found []avro.Place) {
		for _, s := range t.db.world.tables[table].visible() {
			if slices.ContainsFunc(places, func(place avro.Place) bool { return hasIDs(s, place) }) {
				found = append(found, placeOf(s))
			}
		}
		return found
	})
}

func (db purgeTables) Places(ctx context.Context, name string, hits []purge.Hit, f purge.PlacesFunc) error {
	return db.places(ctx, name, f, func(s *storedRow) bool {
		return slices.ContainsFunc(hits, func(hit purge.Hit) bool { return hit.Ref == s })
	})
}

func (db purgeTables) ExpiredPlaces(
	ctx context.Context, name string, cuts map[string]row.Time, f purge.PlacesFunc,
) error {
	return db.places(ctx, name, f, func(s *storedRow) bool { return isExpired(s, cuts) })
}

// places is never asked for the summaries, because no schedule has Langfuse in its catalog.
func (db purgeTables) places(ctx context.Context, name string, f purge.PlacesFunc, is func(*storedRow) bool) error {
	places, err := query(ctx, db.clickHouse, "list places in "+name, 1, func() (places []avro.Place) {
		for _, s := range db.world.tables[name].where(is).withoutTombstones() {
			places = append(places, placeOf(s))
		}
		return places
	})
	if err != nil {
		return err
	}
	return f(name, places)
}

func versionOf(record *kgo.Record) int64 {
	version, err := strconv.ParseInt(string(record.Headers[0].Value), 10, 64)
	must(err)
	return version
}

func describeFeedRecord(record *kgo.Record) string {
	if record.Topic != names.FeedNotices() {
		return fmt.Sprint(shortID(string(record.Key)), " version ", clock(row.Time(versionOf(record))),
			" is a tombstone: ", record.Value == nil)
	}
	var notice avro.FeedNotice
	_ = avro.FeedNotices.Decode(record.Value, &notice) // A stranger's record is shown as naming nothing.
	text := notice.Table
	for _, place := range notice.Places {
		text += fmt.Sprint(" ", rowID{place.ProjectID, place.TraceID, place.ID}, " at ", clock(place.Time))
	}
	return text
}

// checkFeed reads the feed as a consumer does, and compares the outcome with the tables.
func (w *world) checkFeed() {
	feedFormat, err := feed.NewFormat(names, feedSettings, "")
	must(err)
	encoder, err := feedFormat.Encoder(context.Background())
	must(err)
	w.checkFeedTopic(names.FeedSpans(), row.EventsFull, encoder.SpanKey, func(s *storedRow, version int64) []byte {
		return encoder.Span(s.value.(*row.Event), version)
	})
	w.checkFeedTopic(names.FeedScores(), row.Scores, encoder.ScoreKey, func(s *storedRow, version int64) []byte {
		return encoder.Score(s.value.(*row.Score), version)
	})
}

func (w *world) checkFeedTopic(
	topic, name string, keyOf func(project, trace, id string) []byte, valueOf func(*storedRow, int64) []byte,
) {
	highest := map[string]*kgo.Record{}
	for _, log := range w.broker[topic] {
		for _, record := range log.records {
			if kept := highest[string(record.Key)]; kept == nil || versionOf(record) > versionOf(kept) {
				highest[string(record.Key)] = record
			}
		}
	}
	for _, s := range w.tables[name].final() {
		key := string(keyOf(s.project, s.trace, s.id))
		record := highest[key]
		delete(highest, key)
		if record == nil {
			w.violate(feedIsTheTable, "%s lacks %s", topic, s)
		} else if want := valueOf(s, versionOf(record)); !bytes.Equal(record.Value, want) {
			w.violate(feedIsTheTable, "%s has %s as\n\t%s, not\n\t%s", topic, s, record.Value, want)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(highest)) {
		if highest[key].Value != nil {
			w.violate(feedIsTheTable, "%s has %s, which %s has not", topic, key, name)
		}
	}
}
