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
	"golang.org/x/sync/semaphore"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/pace"
	"github.com/tracefold/tracefold/internal/client/kafka"
	"github.com/tracefold/tracefold/internal/jobs"
	"github.com/tracefold/tracefold/internal/pipeline/catalog"
	"github.com/tracefold/tracefold/internal/pipeline/cost"
	"github.com/tracefold/tracefold/internal/pipeline/health"
)

const (
	reportInterval = 2500 * time.Millisecond
	// liveFor is how long a worker counts without another report.
	liveFor = 4 * reportInterval
	// kafkaTimeout is how long a call waits for Kafka.
	kafkaTimeout = 8 * time.Second
)

// Config is what a tracker works with. The caller closes the client.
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
	// readingEarlier is held while the history from before the start is read.
	readingEarlier *semaphore.Weighted

	mu      sync.Mutex
	workers map[string]received
	history []Point
	// unread is the offset before which no sample has been read.
	unread int64
	// survey is the latest survey of unpriced calls, and surveyReceivedAt when it came, by our own clock.
	survey           *avro.UnpricedSurvey
	surveyReceivedAt time.Time
}

// received is a report with what its record says. Its time is by our own clock, so that a worker whose clock is off
// still counts.
type received struct {
	*avro.Report
	at       time.Time
	settings *jobs.Settings
	diskFull bool
	costs    []cost.Statement
}

// NewTracker returns a tracker that has read nothing yet.
func NewTracker(config Config) *Tracker {
	return &Tracker{
		Config: config, admin: kadm.NewClient(config.Client), workers: map[string]received{},
		ready: make(chan struct{}), readingEarlier: semaphore.NewWeighted(1),
	}
}

// Run follows the topic, from its last minute on, until ctx ends. After a failure it opens the topic anew, because
// that may have been made again.
func (t *Tracker) Run(ctx context.Context) {
	caughtUp := sync.OnceFunc(func() { close(t.ready) })
	for ctx.Err() == nil {
		err := t.follow(ctx, caughtUp)
		if ctx.Err() == nil {
			t.Log.Warn("cannot read the status topic, will try again", "error", err)
		}
		pace.Sleep(ctx, time.Second)
	}
}

func (t *Tracker) follow(ctx context.Context, caughtUp func()) error {
	ctx, cancel := t.Kafka.UntilRemade(ctx)
	defer cancel()
	client, start, end, err := t.open(ctx)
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
				t.addSurvey(record, at)
			} else {
				t.addReport(record, at)
			}
			next = record.Offset + 1
		})
		if err := fetches.Err(); err != nil {
			return err
		}
	}
}

// open returns a client that reads the recent reports and surveys, and the offsets at which those start and end.
func (t *Tracker) open(ctx context.Context) (client *kgo.Client, start, end int64, err error) {
	topic := t.Kafka.Status()
	since := time.Now().Add(-surveyLiveFor)
	recent, err := kafka.Offsets(t.admin.ListOffsetsAfterMilli(ctx, since.UnixMilli(), topic))
	if err != nil {
		return nil, 0, 0, err
	}
	ends, err := kafka.Offsets(t.admin.ListEndOffsets(ctx, topic))
	if err != nil {
		return nil, 0, 0, err
	}
	t.opened.Do(func() { t.unread = recent[0] })
	from := map[string]map[int32]kgo.Offset{topic: {0: kgo.NewOffset().At(recent[0])}}
	client, err = t.Kafka.Client(kgo.ConsumePartitions(from))
	return client, recent[0], ends[0], err
}

// addReport passes over a report that it cannot read: during an upgrade, that only hides the newer workers.
func (t *Tracker) addReport(record *kgo.Record, at time.Time) {
	report := decode(record)
	if report == nil {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.workers[report.Worker] = received{
		Report: report, at: at, settings: settingsOf(record), costs: costsOf(record),
		diskFull: headerOf(record, diskFullHeader) != nil,
	}
	maps.DeleteFunc(t.workers, func(_ string, worker received) bool {
		return worker.Leaving || time.Since(worker.at) > liveFor
	})
	// A topic that is opened anew repeats its last reports.
	isNew := len(t.history) == 0 || report.At.Std().After(t.history[len(t.history)-1].At)
	if report.Sample != nil && isNew {
		t.history = thinned(append(t.history, Point{report.At.Std(), *report.Sample}), time.Now())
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

func (t *Tracker) await(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, kafkaTimeout)
	defer cancel()
	select {
	case <-t.ready:
		return nil
	case <-ctx.Done():
		return fmt.Errorf("read the status topic: %w", ctx.Err())
	}
}

// liveWorkers returns the workers that have reported lately, in the order of their names.
func (t *Tracker) liveWorkers() (workers []received) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, worker := range t.workers {
		if time.Since(worker.at) <= liveFor {
			workers = append(workers, worker)
		}
	}
	slices.SortFunc(workers, func(a, b received) int { return strings.Compare(a.Worker, b.Worker) })
	return workers
}

// live returns the latest reports of the liveWorkers.
func (t *Tracker) live() (reports []*avro.Report) {
	for _, worker := range t.liveWorkers() {
		reports = append(reports, worker.Report)
	}
	return reports
}

// APIWorkers counts the live processes that have the role api.
func (t *Tracker) APIWorkers() (count int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, worker := range t.workers {
		if worker.API != nil && time.Since(worker.at) <= liveFor {
			count++
		}
	}
	return count
}

// Members returns the live members of a stage, in the order of their workers' names.
func (t *Tracker) Members(ctx context.Context, stage string) ([]Member, error) {
	if err := t.await(ctx); err != nil {
		return nil, err
	}
	return membersOf(t.live(), stage), nil
}

// headerOf returns nil if the record has no such header.
func headerOf(record *kgo.Record, key string) []byte {
	for _, header := range record.Headers {
		if header.Key == key {
			return header.Value
		}
	}
	return nil
}
