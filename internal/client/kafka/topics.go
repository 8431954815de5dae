package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tracefold/tracefold/internal/base/pace"
)

// spreadTime is how long a broker may take to learn of a change that another already knows.
const spreadTime = 3 * time.Second

// Layout gives each topic's partition count. A topic that is read whole has one.
func (n Names) Layout(partitions int32) map[string]int32 {
	topics := map[string]int32{n.Catalog(): 1, n.DeadLetters(): 1, n.Held(): 1, n.Status(): 1, n.Deletions(): 1}
	topics[n.Overflow()] = partitions
	for _, stage := range n.Stages() {
		topics[stage.Topic] = partitions
	}
	return topics
}

// Topics returns the names of all topics.
func (n Names) Topics() []string { return slices.Sorted(maps.Keys(n.Layout(1))) }

// Grow adds partitions to both lanes and to the row topics, until each has that many. The row topics come first,
// because each pointer partition needs its own. The notices topic stays as it is, to keep each trace's order.
func (n Names) Grow(ctx context.Context, admin *kadm.Client, partitions int32) error {
	var topics, short []string
	for _, table := range Tables {
		topics = append(topics, n.Rows(table))
	}
	for _, topic := range append(topics, n.Overflow(), n.Pointers()) {
		have, err := Partitions(ctx, admin, topic)
		if err != nil {
			return err
		}
		if have < partitions {
			short = append(short, topic)
		}
	}
	for i, topic := range short {
		answers, err := admin.UpdatePartitions(ctx, int(partitions), topic)
		err = cmp.Or(err, explained(answers[topic].Err, answers[topic].ErrMessage))
		if errors.Is(err, kerr.TopicAuthorizationFailed) {
			return fmt.Errorf("add partitions to %s: %w\nAllow Alter on the topics, or have someone give %d "+
				"partitions to %s. Then do this again", topic, err, partitions, strings.Join(short[i:], ", "))
		}
		if err != nil {
			return fmt.Errorf("add partitions to %s: %w", topic, err)
		}
	}
	return nil
}

// explained adds the broker's own words, if there are any, to the standard text of its error code.
func explained(err error, message string) error {
	if err == nil || message == "" || strings.Contains(err.Error(), message) {
		return err
	}
	return fmt.Errorf("%w The broker says: %s", err, message)
}

// askUntil asks until it gets the answer that it hopes for, or the time is up.
func askUntil(ctx context.Context, limit time.Duration, ask func() (done bool)) {
	deadline := time.Now().Add(limit)
	for {
		if ask() || time.Now().After(deadline) || !pace.Sleep(ctx, 100*time.Millisecond) {
			return
		}
	}
}

// describe calls a topic unknown only once every broker has had time to learn of it.
func describe(ctx context.Context, admin *kadm.Client, topics ...string) (details kadm.TopicDetails, err error) {
	unknown := func(topic kadm.TopicDetail) bool { return errors.Is(topic.Err, kerr.UnknownTopicOrPartition) }
	askUntil(ctx, spreadTime, func() bool {
		details, err = admin.ListTopics(ctx, topics...)
		return err != nil || !slices.ContainsFunc(details.Sorted(), unknown)
	})
	return details, err
}

// CheckTopics returns an error unless every topic exists.
func (n Names) CheckTopics(ctx context.Context, admin *kadm.Client) error {
	return n.checkExist(ctx, admin, n.Topics())
}

func (n Names) checkExist(ctx context.Context, admin *kadm.Client, topics []string) error {
	details, err := describe(ctx, admin, topics...)
	if err != nil {
		return n.unreached(err)
	}
	for _, topic := range details.Sorted() {
		if errors.Is(topic.Err, kerr.UnknownTopicOrPartition) {
			return fmt.Errorf("the topic %s does not exist: run `tracefold migrate`, "+
				"and then `tracefold recover` if it has been lost", topic.Topic)
		}
		if topic.Err != nil {
			return fmt.Errorf("topic %s: %w", topic.Topic, topic.Err)
		}
	}
	return nil
}

// unreached words the error of a request for all topics.
func (n Names) unreached(err error) error {
	if errors.Is(err, kerr.TopicAuthorizationFailed) {
		return fmt.Errorf("look at the topics: %w\n%s", err, n.HowToAllow())
	}
	return fmt.Errorf("reach Kafka: %w", err)
}

// Partitions returns the number of partitions of topic.
func Partitions(ctx context.Context, admin *kadm.Client, topic string) (int32, error) {
	details, err := describe(ctx, admin, topic)
	if err == nil {
		err = details.Error()
	}
	if err != nil {
		return 0, fmt.Errorf("describe topic %s: %w", topic, err)
	}
	return int32(len(details[topic].Partitions)), nil
}

// Roll adds a record without a value, which consumers skip, to each partition of the topics. A broker begins a new
// segment with it if the last one is older than segmentAge, and can then free the old segment.
func (c *Cluster) Roll(ctx context.Context, client *kgo.Client, topics ...string) error {
	var records []*kgo.Record
	for _, topic := range topics {
		partitions, err := Partitions(ctx, kadm.NewClient(client), topic)
		if err != nil {
			return err
		}
		for partition := range partitions {
			records = append(records, &kgo.Record{Topic: topic, Partition: partition})
		}
	}
	return c.RollWith(ctx, client, topics, records)
}

// RollWith is Roll with the caller's own records for the topics.
func (c *Cluster) RollWith(
	ctx context.Context, client *kgo.Client, topics []string, records []*kgo.Record,
) (err error) {
	if c.embedded {
		// The embedded broker goes by size alone.
		resize := func(ctx context.Context, bytes int) error {
			change := []kadm.AlterConfig{{Name: "segment.bytes", Value: new(strconv.Itoa(bytes))}}
			_, err := kadm.NewClient(client).AlterTopicConfigs(ctx, change, topics...)
			return err
		}
		defer func() { err = errors.Join(err, resize(context.WithoutCancel(ctx), embeddedSegmentBytes)) }()
		if err := resize(ctx, 1); err != nil {
			return err
		}
	}
	return Send(client, records...)(ctx)
}
