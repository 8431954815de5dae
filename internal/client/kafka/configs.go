package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
)

// TopicConfigs returns the settings that are in force on every topic, the brokers' defaults included.
func (n Names) TopicConfigs(ctx context.Context, admin *kadm.Client) (kadm.ResourceConfigs, error) {
	return topicConfigs(ctx, admin, n.Topics())
}

func topicConfigs(ctx context.Context, admin *kadm.Client, topics []string) (configs kadm.ResourceConfigs, err error) {
	askUntil(ctx, spreadTime, func() bool {
		configs, err = admin.DescribeTopicConfigs(ctx, topics...)
		for _, topic := range configs {
			err = cmp.Or(err, explained(topic.Err, topic.ErrMessage))
		}
		return !errors.Is(err, kerr.UnknownTopicOrPartition)
	})
	if err != nil {
		return nil, fmt.Errorf("read the topics' settings: %w", err)
	}
	return configs, nil
}

// Having returns the topics on which a setting has a value for which is holds.
func Having(configs kadm.ResourceConfigs, name string, is func(string) bool) (topics []string) {
	matches := func(c kadm.Config) bool { return c.Key == name && is(c.MaybeValue()) }
	for _, topic := range configs {
		if slices.ContainsFunc(topic.Configs, matches) {
			topics = append(topics, topic.Name)
		}
	}
	return topics
}

// StopUncleanElections turns them off on the topics that allow them. Those were made by someone else, or by the first
// release, on brokers whose default that is. It changes nothing else.
func (n Names) StopUncleanElections(ctx context.Context, admin *kadm.Client) error {
	unclean, err := n.uncleanTopics(ctx, admin)
	if len(unclean) == 0 {
		return err
	}
	off := []kadm.AlterConfig{{Name: UncleanElections, Value: new("false")}}
	answers, err := admin.AlterTopicConfigs(ctx, off, unclean...)
	for _, answer := range answers {
		err = cmp.Or(err, explained(answer.Err, answer.ErrMessage))
	}
	if err != nil {
		return err
	}
	// Kafka has accepted the change, so it is worth waiting for a busy broker to show it.
	askUntil(ctx, 10*spreadTime, func() bool {
		unclean, err = n.uncleanTopics(ctx, admin)
		return len(unclean) == 0
	})
	return err
}

func (n Names) uncleanTopics(ctx context.Context, admin *kadm.Client) ([]string, error) {
	configs, err := n.TopicConfigs(ctx, admin)
	return Having(configs, UncleanElections, func(value string) bool { return value == "true" }), err
}
