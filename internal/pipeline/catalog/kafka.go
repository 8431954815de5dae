package catalog

import (
	"context"
	"log/slog"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tracefold/tracefold/internal/client/kafka"
	"github.com/tracefold/tracefold/internal/pipeline/raw"
)

// Open returns the whole catalog. A store without objects is enough to read one whose topic has lost nothing.
// From then on the cluster knows from the catalog whether the feed is on.
func Open(ctx context.Context, cluster *kafka.Cluster, store raw.Store, log *slog.Logger) (*Catalog, error) {
	client, err := cluster.Client(kafka.Impatient(writeTimeout)...)
	if err != nil {
		return nil, err
	}
	c, err := OpenTopic(ctx, kafkaTopic{cluster, client}, store, log)
	if err != nil {
		return nil, err
	}
	cluster.FollowFeed(func() kafka.FeedState {
		feed := c.Feed()
		return kafka.FeedState{IsOn: feed.IsOn(), NeedsRemovals: feed.NeedsRemovals(time.Now())}
	})
	return c, nil
}

type kafkaTopic struct {
	cluster *kafka.Cluster
	client  *kgo.Client
}

func (t kafkaTopic) Name() string { return t.cluster.Catalog() }

func (t kafkaTopic) Start(ctx context.Context) (int64, error) {
	starts, err := kafka.Offsets(kadm.NewClient(t.client).ListStartOffsets(ctx, t.Name()))
	return starts[0], err
}

func (t kafkaTopic) End(ctx context.Context) (int64, error) {
	ends, err := kafka.Offsets(kadm.NewClient(t.client).ListEndOffsets(ctx, t.Name()))
	return ends[0], err
}

func (t kafkaTopic) Append(ctx context.Context, records []*kgo.Record) error {
	return kafka.Send(t.client, records...)(ctx)
}

func (t kafkaTopic) Follow(ctx context.Context, offset int64, f func([]*kgo.Record) error) error {
	start := map[string]map[int32]kgo.Offset{t.Name(): {0: kgo.NewOffset().At(offset)}}
	consumer, err := t.cluster.Client(kgo.ConsumePartitions(start), kgo.ConsumeResetOffset(kgo.NoResetOffset()))
	if err != nil {
		return err
	}
	defer consumer.Close()
	for {
		fetches := consumer.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return err
		}
		if err := f(fetches.Records()); err != nil {
			return err
		}
	}
}

func (t kafkaTopic) UntilRemade(ctx context.Context) (context.Context, context.CancelFunc) {
	return t.cluster.UntilRemade(ctx)
}

func (t kafkaTopic) Close() { t.client.Close() }
