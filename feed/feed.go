// Package feed publishes the stored spans and scores to Kafka, for other services to read.
//
// A notice only says which rows may have changed. The stage reads each of them back from ClickHouse, and publishes the
// row, or a tombstone if there is none. A record's version is the moment before that read. Every change is followed by
// a notice, and so by a later read, so the record with a key's highest version is what the table holds.
package feed

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/feed/format"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/client/kafka"
	"github.com/tracefold/tracefold/internal/pipeline/announce"
	"github.com/tracefold/tracefold/internal/pipeline/catalog"
	"github.com/tracefold/tracefold/internal/pipeline/deadletter"
	"github.com/tracefold/tracefold/internal/pipeline/raw"
	"github.com/tracefold/tracefold/internal/pipeline/stage"
)

// DefaultRetention outlasts a consumer's weekend of downtime, and is no longer than an erasure may take.
const DefaultRetention = 3 * 24 * time.Hour

// DefaultReadBytes bounds the rows that are in memory at once.
const DefaultReadBytes = 32 << 20

const (
	// usualPlaceBytes is about what a span takes in a notice, and placeMemory what it takes while it is located.
	usualPlaceBytes = 80
	placeMemory     = 640
)

// commitLayout is the metadata of a commit, which holds the last version.
const commitLayout = "version=%d"

// Config is what the stage works with.
type Config struct {
	// Kafka is connected to only by Run. A handler uses just its names.
	Kafka     *kafka.Cluster
	Store     Store
	Raw       raw.Store
	Monitor   *stage.Monitor
	Deletions Deletions
	// Settings returns the installation's settings, which may change while the stage runs.
	Settings func() catalog.Feed
	// RegistryURL is needed for Avro. It may hold a password, so it is no part of the settings.
	RegistryURL string
	// ReadBytes, unless it is 0, lowers DefaultReadBytes, and the size of a batch with it.
	ReadBytes int
}

// NewFormat returns the format for some settings.
func NewFormat(names kafka.Names, settings catalog.Feed, registryURL string) (*format.Format, error) {
	return format.New(format.Config{
		Encoding: settings.Encoding, Groups: settings.Fields, RegistryURL: registryURL,
		SpansTopic: names.FeedSpans(), ScoresTopic: names.FeedScores(),
	})
}

// Publisher is one member of the feed's group.
type Publisher struct {
	Config
	deadLetters      *deadletter.Box
	rows, tombstones prometheus.Counter
}

// New registers the stage's metrics.
func New(config Config) *Publisher {
	config.ReadBytes = cmp.Or(config.ReadBytes, DefaultReadBytes)
	metrics := config.Monitor.Metrics
	return &Publisher{
		Config:      config,
		deadLetters: deadletter.NewBox(kafka.Feed, config.Kafka.Names, config.Raw, config.Monitor),
		rows: metrics.NewCounter(prometheus.CounterOpts{
			Name: "tracefold_feed_rows_total", Help: "Spans and scores that were published to the feed.",
		}),
		tombstones: metrics.NewCounter(prometheus.CounterOpts{
			Name: "tracefold_feed_tombstones_total", Help: "Tombstones that were published to the feed.",
		}),
	}
}

// Run consumes until ctx ends, then finishes the batch in hand.
func (p *Publisher) Run(ctx context.Context) {
	stage.Loop{
		Cluster:  p.Kafka,
		Stage:    p.Kafka.Feed(),
		Monitor:  p.Monitor,
		Tuning:   stage.Tuning{Bytes: p.ReadBytes / 4, Items: p.ReadBytes / placeMemory, Interval: time.Second},
		Weigh:    weigh,
		Batching: batching,
		NewHandler: func(_ context.Context, client *kgo.Client) (stage.Handler, error) {
			return p.NewHandler(client), nil
		},
	}.Run(ctx)
}

// batching takes a batch at once on an idle system, and otherwise once in an interval, because ClickHouse reads the
// neighbours of each row too.
func batching(tuning stage.Tuning) stage.Batching {
	return stage.Batching{
		Full:      tuning.Full(),
		MinLinger: tuning.Interval / 20,
		Pace:      tuning.Interval,
		InFlight:  tuning.Bytes,
	}
}

func weigh(record *kgo.Record) stage.Weight {
	return stage.Weight{Bytes: len(record.Value), Items: 1 + len(record.Value)/usualPlaceBytes}
}

// NewHandler returns the stage's handler. It publishes, and sends dead letters, through producer.
func (p *Publisher) NewHandler(producer kafka.Producer) stage.Handler {
	return (&handler{Publisher: p, producer: producer}).handle
}

type handler struct {
	*Publisher
	producer kafka.Producer
	// format was made for settings. It is nil before the first batch.
	format   *format.Format
	settings catalog.Feed
	// version is that of the last batch.
	version int64
}

func (h *handler) handle(ctx context.Context, batch []*stage.PartitionBatch) (stage.Pending, error) {
	places, err := h.decodeBatch(ctx, batch)
	if err != nil {
		return stage.Pending{}, err
	}
	encoder, err := h.currentEncoder(ctx)
	if err != nil {
		return stage.Pending{}, err
	}
	if err := h.advanceVersion(ctx, batch); err != nil {
		return stage.Pending{}, err
	}
	if err := h.spans(encoder).publish(ctx, places[row.EventsFull]); err != nil {
		return stage.Pending{}, err
	}
	if err := h.scores(encoder).publish(ctx, places[row.Scores]); err != nil {
		return stage.Pending{}, err
	}
	return stage.Pending{
		// Our records may have landed after newer ones of the partition's next owner. Many sinks take a key's last
		// record whatever its version, so that owner is asked to publish the keys once more.
		Lost: func(ctx context.Context, partition *stage.PartitionBatch) error {
			return announce.Repeat(ctx, h.producer, partition.Records)
		},
	}, nil
}

// decodeBatch returns the places that the notices name, by table.
func (h *handler) decodeBatch(ctx context.Context, batch []*stage.PartitionBatch) (map[string][]avro.Place, error) {
	places := map[string][]avro.Place{}
	add := func(value []byte) error {
		var notice avro.FeedNotice
		if err := avro.FeedNotices.Decode(value, &notice); err != nil {
			return err
		}
		if notice.Table != row.EventsFull && notice.Table != row.Scores {
			return fmt.Errorf("%w (a notice about the table %q)", avro.ErrUnknownSchema, notice.Table)
		}
		places[notice.Table] = append(places[notice.Table], notice.Places...)
		return nil
	}
	for _, partition := range batch {
		for _, record := range partition.Records {
			if _, err := h.deadLetters.Decode(ctx, h.producer, record, add); err != nil {
				return nil, err
			}
		}
	}
	return places, nil
}

// currentEncoder waits until there is an encoder for the settings that are in force.
func (h *handler) currentEncoder(ctx context.Context) (encoder *format.Encoder, err error) {
	err = h.Monitor.Retry(ctx, "prepare the feed's format", func() error {
		if settings := h.Settings(); h.format == nil || !settings.Equal(h.settings) {
			registryURL := ""
			if settings.Encoding == format.Avro {
				registryURL = h.RegistryURL
			}
			h.settings = settings
			h.format, err = NewFormat(h.Kafka.Names, settings, registryURL)
			if err != nil {
				return err
			}
		}
		encoder, err = h.format.Encoder(ctx)
		return err
	})
	return encoder, err
}

// advanceVersion takes the batch's version from ClickHouse's clock, which all members share. It stays above the
// versions that have been committed, in case that clock is set back or another replica's is behind.
func (h *handler) advanceVersion(ctx context.Context, batch []*stage.PartitionBatch) error {
	var now row.Time
	err := h.retry(ctx, "read ClickHouse's clock", func() (err error) {
		now, err = h.Store.Now(ctx)
		return err
	})
	if err != nil {
		return err
	}
	h.version = max(int64(now), h.version+1)
	for _, partition := range batch {
		var committed int64
		// The commit of another tool holds no version.
		_, _ = fmt.Sscanf(partition.Began.Metadata, commitLayout, &committed)
		h.version = max(h.version, committed+1)
	}
	for _, partition := range batch {
		partition.Metadata = fmt.Sprintf(commitLayout, h.version)
	}
	return nil
}
