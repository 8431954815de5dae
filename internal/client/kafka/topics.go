package kafka

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tracefold/tracefold/internal/base/pace"
)

const (
	replicas = 3
	// A broker frees disk a whole segment at a time, and the embedded one reads its segments after a crash.
	segmentBytes = 32 << 20
	segmentAge   = time.Hour
	// spreadTime is how long a broker may take to learn of a topic that another already knows.
	spreadTime = 3 * time.Second
)

// topics gives each topic's partition count. A topic that is read whole has one.
func (n Names) topics(partitions int32) map[string]int32 {
	topics := map[string]int32{n.Catalog(): 1, n.DeadLetters(): 1, n.Held(): 1, n.Status(): 1, n.Deletions(): 1}
	topics[n.Overflow()] = partitions
	for _, stage := range n.Stages() {
		topics[stage.Topic] = partitions
	}
	return topics
}

// Topics returns the names of all topics.
func (n Names) Topics() []string { return slices.Sorted(maps.Keys(n.topics(1))) }

// CreateTopics creates the missing topics and waits until they can be used. It changes no existing topic.
func (n Names) CreateTopics(ctx context.Context, admin *kadm.Client, partitions int32) error {
	brokers, err := admin.ListBrokers(ctx)
	if err != nil {
		return fmt.Errorf("reach Kafka: %w", err)
	}
	copies := min(len(brokers), replicas)
	configs := map[string]*string{
		// Only the sweeper may remove records, because only it knows which are still needed.
		"retention.ms":        new("-1"),
		"retention.bytes":     new("-1"),
		"cleanup.policy":      new("delete"),
		"segment.bytes":       new(strconv.Itoa(segmentBytes)),
		"segment.ms":          new(strconv.FormatInt(segmentAge.Milliseconds(), 10)),
		"min.insync.replicas": new(strconv.Itoa(max(copies-1, 1))),
	}
	var created []string
	for topic, count := range n.topics(partitions) {
		_, err := admin.CreateTopic(ctx, count, int16(copies), configs, topic)
		if err == nil {
			created = append(created, topic)
		} else if !errors.Is(err, kerr.TopicAlreadyExists) {
			return fmt.Errorf("create topic %s: %w", topic, err)
		}
	}
	for {
		err := n.CheckTopics(ctx, admin)
		if err == nil && len(created) > 0 {
			// A partition's leader may learn of it later than the broker that has described it.
			_, err = Offsets(admin.ListEndOffsets(ctx, created...))
		}
		if err == nil {
			return nil
		}
		if !pace.Sleep(ctx, 100*time.Millisecond) {
			return err
		}
	}
}

// Grow adds partitions to both lanes and to the row topics, until each has that many. The row topics come first,
// because each pointer partition needs its own. The notices topic stays as it is, to keep each trace's order.
func (n Names) Grow(ctx context.Context, admin *kadm.Client, partitions int32) error {
	var topics []string
	for _, table := range Tables {
		topics = append(topics, n.Rows(table))
	}
	for _, topic := range append(topics, n.Overflow(), n.Pointers()) {
		have, err := Partitions(ctx, admin, topic)
		if err != nil {
			return err
		}
		if have >= partitions {
			continue
		}
		answers, err := admin.UpdatePartitions(ctx, int(partitions), topic)
		if err = errors.Join(err, answers.Error()); err != nil {
			return fmt.Errorf("add partitions to %s: %w", topic, err)
		}
	}
	return nil
}

// describe calls a topic unknown only once every broker has had time to learn of it.
func describe(ctx context.Context, admin *kadm.Client, topics ...string) (kadm.TopicDetails, error) {
	unknown := func(topic kadm.TopicDetail) bool { return errors.Is(topic.Err, kerr.UnknownTopicOrPartition) }
	deadline := time.Now().Add(spreadTime)
	for {
		details, err := admin.ListTopics(ctx, topics...)
		mayAppear := err == nil && slices.ContainsFunc(details.Sorted(), unknown) && time.Now().Before(deadline)
		if !mayAppear || !pace.Sleep(ctx, 100*time.Millisecond) {
			return details, err
		}
	}
}

// CheckTopics returns an error unless every topic exists.
func (n Names) CheckTopics(ctx context.Context, admin *kadm.Client) error {
	details, err := describe(ctx, admin, n.Topics()...)
	if err != nil {
		return fmt.Errorf("reach Kafka: %w", err)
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
func (c *Cluster) Roll(ctx context.Context, client *kgo.Client, topics ...string) (err error) {
	admin := kadm.NewClient(client)
	if c.embedded {
		// The embedded broker goes by size alone.
		resize := func(bytes int) error {
			change := []kadm.AlterConfig{{Name: "segment.bytes", Value: new(strconv.Itoa(bytes))}}
			_, err := admin.AlterTopicConfigs(ctx, change, topics...)
			return err
		}
		defer func() { err = errors.Join(err, resize(segmentBytes)) }()
		if err := resize(1); err != nil {
			return err
		}
	}
	var records []*kgo.Record
	for _, topic := range topics {
		partitions, err := Partitions(ctx, admin, topic)
		if err != nil {
			return err
		}
		for partition := range partitions {
			records = append(records, &kgo.Record{Topic: topic, Partition: partition})
		}
	}
	return Send(client, records...)(ctx)
}
