// Package status tells how the whole cluster is doing. Every process reports to one topic, and whoever follows
// that topic can answer for all of them.
package status

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/pace"
	"github.com/tracefold/tracefold/internal/client/kafka"
	"github.com/tracefold/tracefold/internal/jobs"
	"github.com/tracefold/tracefold/internal/pipeline/catalog"
	"github.com/tracefold/tracefold/internal/pipeline/health"
)

const (
	reportInterval = 2500 * time.Millisecond
	// liveFor is how long a worker counts without another report.
	liveFor = 4 * reportInterval
	// askTimeout is how long a question waits for Kafka.
	askTimeout = 8 * time.Second
)

// Config is what a tracker works with. The client stays the caller's.
type Config struct {
	Kafka   *kafka.Cluster
	Client  *kgo.Client
	Catalog *catalog.Catalog
	Lag     *health.Meter
	Log     *slog.Logger
	// DataDir, if set, is named in the commands that an overview suggests.
	DataDir string
}

// Tracker holds the latest report of each live worker. It is safe for concurrent use, and answers only while Run runs.
type Tracker struct {
	Config
	admin *kadm.Client
	// ready is closed once the reports from before the start have been read.
	ready chan struct{}
	// opened sets unread, the first time that the topic is opened.
	opened sync.Once
	// backfilling holds a token while the history from before the start is read.
	backfilling chan struct{}

	mu      sync.Mutex
	workers map[string]heard
	history []Point
	// unread is the offset before which no sample has been read.
	unread int64
	// survey is the latest of the unpriced calls, and surveyHeardAt when it came, by our own clock.
	survey        *avro.UnpricedSurvey
	surveyHeardAt time.Time
}

// heard has the time by our own clock, so that a worker whose clock is off still counts.
type heard struct {
	*avro.Report
	at       time.Time
	settings *jobs.Settings
}

// NewTracker returns a tracker that has read nothing yet.
func NewTracker(config Config) *Tracker {
	return &Tracker{
		Config: config, admin: kadm.NewClient(config.Client), workers: map[string]heard{},
		ready: make(chan struct{}), backfilling: make(chan struct{}, 1),
	}
}

// Run follows the topic, from its last minute on, until ctx ends. After a failure it opens the topic anew, because
// that may have been made again.
func (b *Tracker) Run(ctx context.Context) {
	caughtUp := sync.OnceFunc(func() { close(b.ready) })
	for b.pause(ctx, b.follow(ctx, caughtUp)) {
	}
}

func (b *Tracker) follow(ctx context.Context, caughtUp func()) error {
	ctx, cancel := b.Kafka.UntilRemade(ctx)
	defer cancel()
	client, start, end, err := b.open(ctx)
	if err != nil {
		return err
	}
	defer client.Close()
	for next := start; ; {
		if next >= end {
			caughtUp()
		}
		fetches := client.PollFetches(ctx)
		fetches.EachRecord(func(record *kgo.Record) {
			at := time.Now()
			if record.Offset < end && record.Timestamp.Before(at) {
				at = record.Timestamp
			}
			if string(record.Key) == surveyKey {
				b.takeSurvey(record, at)
			} else {
				b.take(record, at)
			}
			next = record.Offset + 1
		})
		if err := fetches.Err(); err != nil {
			return err
		}
	}
}

// open returns a client that reads the recent reports and surveys, and the offsets at which those start and end.
func (b *Tracker) open(ctx context.Context) (client *kgo.Client, start, end int64, err error) {
	topic := b.Kafka.Status()
	recent, err := kafka.Offsets(b.admin.ListOffsetsAfterMilli(ctx, time.Now().Add(-surveyLiveFor).UnixMilli(), topic))
	if err != nil {
		return nil, 0, 0, err
	}
	ends, err := kafka.Offsets(b.admin.ListEndOffsets(ctx, topic))
	if err != nil {
		return nil, 0, 0, err
	}
	b.opened.Do(func() { b.unread = recent[0] })
	client, err = b.Kafka.Client(kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{topic: {0: kgo.NewOffset().At(recent[0])}}))
	return client, recent[0], ends[0], err
}

// pause reports whether to try again.
func (b *Tracker) pause(ctx context.Context, err error) bool {
	if ctx.Err() == nil {
		b.Log.Warn("cannot read the status topic, will try again", "error", err)
	}
	return pace.Sleep(ctx, time.Second)
}

// take passes over a report that it cannot read: during an upgrade, that only hides the newer workers.
func (b *Tracker) take(record *kgo.Record, at time.Time) {
	report := decode(record)
	if report == nil {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.workers[report.Worker] = heard{report, at, settingsOf(record)}
	maps.DeleteFunc(b.workers, func(_ string, h heard) bool { return h.Leaving || time.Since(h.at) > liveFor })
	// A topic that is opened anew repeats its last reports.
	isNew := len(b.history) == 0 || report.At.Std().After(b.history[len(b.history)-1].At)
	if report.Sample != nil && isNew {
		b.history = thinned(append(b.history, Point{report.At.Std(), *report.Sample}), time.Now())
	}
}

// decode copies the value, so that a report does not keep a whole fetch alive.
func decode(record *kgo.Record) *avro.Report {
	var report avro.Report
	if avro.Reports.Decode(slices.Clone(record.Value), &report) != nil {
		return nil
	}
	return &report
}

func (b *Tracker) await(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	select {
	case <-b.ready:
		return nil
	case <-ctx.Done():
		return fmt.Errorf("read the status topic: %w", ctx.Err())
	}
}

// liveWorkers returns the workers that have reported lately, in the order of their names.
func (b *Tracker) liveWorkers() (workers []heard) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, h := range b.workers {
		if time.Since(h.at) <= liveFor {
			workers = append(workers, h)
		}
	}
	slices.SortFunc(workers, func(a, b heard) int { return strings.Compare(a.Worker, b.Worker) })
	return workers
}

// live returns the latest reports of the liveWorkers.
func (b *Tracker) live() (reports []*avro.Report) {
	for _, worker := range b.liveWorkers() {
		reports = append(reports, worker.Report)
	}
	return reports
}

// APIWorkers counts the live processes that have the role api.
func (b *Tracker) APIWorkers() (count int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, h := range b.workers {
		if h.API != nil && time.Since(h.at) <= liveFor {
			count++
		}
	}
	return count
}

// Members returns the live members of a stage, in the order of their workers' names.
func (b *Tracker) Members(ctx context.Context, stage string) ([]Member, error) {
	if err := b.await(ctx); err != nil {
		return nil, err
	}
	return membersOf(b.live(), stage), nil
}
