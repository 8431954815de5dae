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
	"github.com/tracefold/tracefold/internal/catalog"
	"github.com/tracefold/tracefold/internal/kafka"
	"github.com/tracefold/tracefold/internal/lag"
	"github.com/tracefold/tracefold/internal/pace"
)

const (
	reportInterval = 2500 * time.Millisecond
	// liveFor is how long a worker counts without another report.
	liveFor = 4 * reportInterval
	// askTimeout is how long a question waits for Kafka.
	askTimeout = 8 * time.Second
)

// Config is what a board works with. The client stays the caller's.
type Config struct {
	Kafka   *kafka.Cluster
	Client  *kgo.Client
	Catalog *catalog.Catalog
	Lag     *lag.Meter
	Log     *slog.Logger
	// DataDir, if set, is named in the commands that an overview suggests.
	DataDir string
}

// Board holds the latest report of each live worker. It is safe for concurrent use, and answers only while Run runs.
type Board struct {
	Config
	admin *kadm.Client
	// ready is closed once the reports from before the start have been read.
	ready chan struct{}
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
	at time.Time
}

// NewBoard returns a board that has read nothing yet.
func NewBoard(config Config) *Board {
	return &Board{
		Config: config, admin: kadm.NewClient(config.Client), workers: map[string]heard{},
		ready: make(chan struct{}), backfilling: make(chan struct{}, 1),
	}
}

// Run follows the topic, from its last minute on, until ctx ends.
func (b *Board) Run(ctx context.Context) {
	client, end, err := b.open(ctx)
	for ; err != nil; client, end, err = b.open(ctx) {
		if !b.pause(ctx, err) {
			return
		}
	}
	defer client.Close()
	caughtUp := sync.OnceFunc(func() { close(b.ready) })
	for next := b.unread; ctx.Err() == nil; {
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
			b.pause(ctx, err)
		}
	}
}

// open returns a client that reads the recent reports and surveys, and the offset at which those end.
func (b *Board) open(ctx context.Context) (client *kgo.Client, end int64, err error) {
	topic := b.Kafka.Status()
	recent, err := kafka.Offsets(b.admin.ListOffsetsAfterMilli(ctx, time.Now().Add(-surveyLiveFor).UnixMilli(), topic))
	if err != nil {
		return nil, 0, err
	}
	ends, err := kafka.Offsets(b.admin.ListEndOffsets(ctx, topic))
	if err != nil {
		return nil, 0, err
	}
	b.unread = recent[0]
	client, err = b.Kafka.Client(kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{topic: {0: kgo.NewOffset().At(recent[0])}}))
	return client, ends[0], err
}

// pause reports whether to try again.
func (b *Board) pause(ctx context.Context, err error) bool {
	if ctx.Err() == nil {
		b.Log.Warn("cannot read the status topic, will try again", "error", err)
	}
	return pace.Sleep(ctx, time.Second)
}

// take passes over a report that it cannot read: during an upgrade, that only hides the newer workers.
func (b *Board) take(record *kgo.Record, at time.Time) {
	report := decode(record)
	if report == nil {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.workers[report.Worker] = heard{report, at}
	maps.DeleteFunc(b.workers, func(_ string, h heard) bool { return h.Leaving || time.Since(h.at) > liveFor })
	if report.Sample != nil {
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

func (b *Board) await(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	select {
	case <-b.ready:
		return nil
	case <-ctx.Done():
		return fmt.Errorf("read the status topic: %w", ctx.Err())
	}
}

// live returns the latest reports in the order of their workers' names.
func (b *Board) live() (reports []*avro.Report) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, h := range b.workers {
		if time.Since(h.at) <= liveFor {
			reports = append(reports, h.Report)
		}
	}
	slices.SortFunc(reports, func(a, b *avro.Report) int { return strings.Compare(a.Worker, b.Worker) })
	return reports
}

// APIWorkers counts the live processes that have the role api.
func (b *Board) APIWorkers() (count int) {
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
func (b *Board) Members(ctx context.Context, stage string) ([]Member, error) {
	if err := b.await(ctx); err != nil {
		return nil, err
	}
	return membersOf(b.live(), stage), nil
}
