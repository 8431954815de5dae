package purge

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tracefold/tracefold/internal/client/kafka"
)

// kafkaTopics implements Topics.
type kafkaTopics struct {
	cluster *kafka.Cluster
	client  *kgo.Client
}

func (k kafkaTopics) Positions(ctx context.Context, stage kafka.Stage) (map[int32]kafka.Position, error) {
	return kafka.Positions(ctx, kadm.NewClient(k.client), stage)
}

func (k kafkaTopics) Scan(
	ctx context.Context, topic string, ranges map[int32]kafka.Range, f func([]*kgo.Record) error,
) error {
	return k.cluster.Scan(ctx, topic, ranges, f)
}

// FreeHandled ends the topics' newest files, because a broker frees only whole files, and never the newest.
// The sweeper trims the topics of rows.
func (k kafkaTopics) FreeHandled(ctx context.Context) error {
	deletions, err := k.Positions(ctx, k.cluster.Deletion())
	if err != nil {
		return err
	}
	topics := []string{k.cluster.Deletions()}
	for _, table := range kafka.Tables {
		topics = append(topics, k.cluster.Rows(table))
	}
	if err := k.cluster.Roll(ctx, k.client, topics...); err != nil {
		return err
	}
	// The records that the first release wrote to the topic of deletions name users.
	cuts := kadm.Offsets{}
	cuts.AddOffset(k.cluster.Deletions(), 0, deletions[0].Committed, -1)
	answers, err := kadm.NewClient(k.client).DeleteRecords(ctx, cuts)
	return errors.Join(err, answers.Error())
}
