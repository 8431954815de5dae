// Package gaps notices what Kafka or ClickHouse has lost, and files it in the catalog until it is recovered.
//
// It keeps a checkpoint in the bucket: how far each topic had been handled, and the time through which all events were
// stored. Kafka has a gap if it no longer fits the checkpoint, and ClickHouse if its own copy of it is older.
package gaps

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/tracefold/tracefold/internal/base/pace"
	"github.com/tracefold/tracefold/internal/client/clickhouse"
	"github.com/tracefold/tracefold/internal/client/kafka"
	"github.com/tracefold/tracefold/internal/pipeline/catalog"
	"github.com/tracefold/tracefold/internal/pipeline/raw"
)

const (
	checkInterval = 5 * time.Second
	checkTimeout  = 20 * time.Second
	// briefTimeout is for what must not hold up a start, a stop, or the rest of a check.
	briefTimeout = 3 * time.Second
	// idleInterval is how often a checkpoint is written while no record moves.
	idleInterval = time.Minute
)

// Watcher is safe for concurrent use, also by several processes. Its clients stay the caller's.
type Watcher struct {
	Kafka      *kafka.Cluster
	Admin      *kadm.Client
	ClickHouse *clickhouse.Client
	Raw        raw.Store
	Catalog    *catalog.Catalog
	Log        *slog.Logger
	// Retention is how long raw events are kept, or zero if that is not known.
	Retention time.Duration

	// mu is held during a check, and guards the rest.
	mu    sync.Mutex
	round *round
	// writtenAt is when this process last wrote a checkpoint.
	writtenAt time.Time
}

// CheckAtStart logs the open gaps and looks for new ones. It is called before the stages move any offset.
func (w *Watcher) CheckAtStart() {
	for _, gap := range w.Catalog.OpenGaps() {
		w.report(gap)
	}
	if err := w.checkWithin(context.Background(), briefTimeout); err != nil {
		w.warn(err)
	}
}

// Run checks until ctx ends, and then once more, so that the checkpoint is current after a stop.
func (w *Watcher) Run(ctx context.Context) {
	failing := false
	for range pace.Every(ctx, checkInterval) {
		err := w.checkWithin(ctx, checkTimeout)
		if ctx.Err() != nil {
			// A check that the stop has cut short has not failed.
			break
		}
		if err != nil && !failing {
			w.warn(err)
		}
		failing = err != nil
	}
	if !failing {
		// The next leader's first check makes up for a failure.
		_ = w.checkWithin(context.WithoutCancel(ctx), briefTimeout)
	}
}

func (w *Watcher) checkWithin(ctx context.Context, timeout time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	return w.Check(ctx)
}

func (w *Watcher) warn(err error) { w.Log.Warn("cannot look for gaps, will try again", "error", err) }

// Check files the gaps that Kafka and ClickHouse have now, and writes the next checkpoint.
func (w *Watcher) Check(ctx context.Context) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	began := time.Now().UTC()
	last, now, err := w.readState(ctx)
	if err != nil {
		return err
	}
	next := last
	next.Topics = map[string]topicMark{}
	var found []catalog.Gap
	for _, reader := range w.readers() {
		name := w.markName(reader.Topic)
		lost, mark := compare(reader.Topic, last.Topics[name], now[reader.Topic])
		found = append(found, lost...)
		next.Topics[name] = mark
		w.checkCommits(ctx, reader, last.Topics[name], now[reader.Topic])
	}
	if err := w.file(ctx, found, last.StoredThrough); err != nil {
		return err
	}
	// While ClickHouse is down, the checkpoint of Kafka must still advance.
	clickHouseErr := w.checkClickHouse(ctx, last)
	next.StoredThrough = w.storedThrough(last.StoredThrough, began, now)

	moved := !reflect.DeepEqual(last.Topics, next.Topics) || next.StoredThrough.Before(last.StoredThrough)
	if !moved && time.Since(w.writtenAt) < idleInterval {
		return clickHouseErr
	}
	// ClickHouse gets the checkpoint first, so that only a loss can make its copy the older one.
	if clickHouseErr == nil {
		clickHouseErr = w.writeClickHouse(ctx, &next)
	}
	if err := w.writeCheckpoint(ctx, next); err != nil {
		return err
	}
	w.writtenAt = time.Now()
	return clickHouseErr
}

// markName leaves out the topic's prefix, so that a move to another prefix is seen as the loss that it is.
func (w *Watcher) markName(topic string) string {
	return strings.TrimPrefix(topic, string(w.Kafka.Names))
}

// storedThrough returns the next checkpoint's time. That time stays before every open gap, because a backup that is
// made while a gap is open lacks the gap's events too.
func (w *Watcher) storedThrough(through, began time.Time, now map[string]topicView) time.Time {
	open := w.Catalog.OpenGaps()
	for _, gap := range open {
		if gap.From.Before(through) {
			through = gap.From
		}
	}
	if len(open) > 0 {
		w.round = nil
		return through
	}
	if w.round == nil {
		w.round = newRound(w.Kafka.Names, began)
	}
	if w.round.advance(w.Kafka.Names, now) {
		through = w.round.began
		w.round = nil
	}
	return through
}

// Skipped is for a stage that has found the records before an offset missing. It must return before the stage commits
// past them. They are no gap if they had been handled, by whichever member of the group.
func (w *Watcher) Skipped(ctx context.Context, topic string, partition int32, resumesAt int64) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	last, now, err := w.readState(ctx)
	if err != nil {
		return err
	}
	at := now[topic].partitions[partition]
	at.start = max(at.start, min(resumesAt, at.end))
	now[topic].partitions[partition] = at
	found, _ := compare(topic, last.Topics[w.markName(topic)], now[topic])
	return w.file(ctx, found, last.StoredThrough)
}

// OpenSince looks for new gaps, and returns for each open one the earliest arrival of the events that it needs.
func (w *Watcher) OpenSince(ctx context.Context) (since []time.Time, err error) {
	if err := w.Check(ctx); err != nil {
		return nil, fmt.Errorf("look for gaps: %w", err)
	}
	for _, gap := range w.Catalog.OpenGaps() {
		since = append(since, gap.From)
	}
	return since, nil
}

// file logs the gaps that are new or have grown, and writes them to the catalog. All events before from were stored.
func (w *Watcher) file(ctx context.Context, found []catalog.Gap, from time.Time) error {
	if len(found) == 0 {
		return nil
	}
	known := w.Catalog.Gaps.All()
	rawExpiredBefore := time.Now().Add(-w.Retention).UTC()
	entries := map[string]catalog.Gap{}
	for _, gap := range found {
		gap.From = from
		// A ClickHouse without any checkpoint has lost rows of every age.
		mayBeOld := !from.IsZero() || gap.Cause == catalog.GapRestored
		if w.Retention > 0 && mayBeOld && from.Before(rawExpiredBefore) {
			gap.ExpiredBefore = rawExpiredBefore
		}
		entry, changed := entryFor(known, gap)
		if changed {
			entry.To = w.endOf(ctx, entry)
			entries[entry.ID] = entry
		}
	}
	if len(entries) == 0 {
		// An earlier attempt may have reached only the topic.
		return w.Catalog.Save(ctx)
	}
	for _, id := range slices.Sorted(maps.Keys(entries)) {
		w.report(entries[id])
	}
	return w.Catalog.Gaps.PutAll(ctx, entries)
}

func (w *Watcher) report(gap catalog.Gap) {
	w.Log.Error("there is a gap: run `tracefold recover`", "gap", gap.String())
}

// endOf returns a time by which all of a gap's events had arrived: that of the first record after the gap, or else now.
func (w *Watcher) endOf(ctx context.Context, gap catalog.Gap) time.Time {
	now := time.Now().UTC()
	if gap.Cause != catalog.GapTrimmed {
		return now
	}
	ctx, cancel := context.WithTimeout(ctx, briefTimeout)
	defer cancel()
	ends, err := kafka.Offsets(w.Admin.ListEndOffsets(ctx, gap.Topic))
	if err != nil || ends[gap.Partition] <= gap.ToOffset {
		return now
	}
	at, err := w.Kafka.Oldest(ctx, gap.Topic, map[int32]int64{gap.Partition: gap.ToOffset})
	if err != nil || at.IsZero() || at.Before(gap.From) {
		return now
	}
	return at.UTC()
}
