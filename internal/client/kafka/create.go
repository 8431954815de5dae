package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tracefold/tracefold/internal/base/pace"
)

// CreateTopics creates the missing topics and waits until they can be used. It leaves out the settings that the
// brokers refuse. If no topic is missing, it needs no right to create one.
func (c *Cluster) CreateTopics(ctx context.Context, admin *kadm.Client, partitions int32) error {
	return c.createMissing(ctx, admin, c.Layout(partitions))
}

// createMissing takes the partition count of each topic.
func (c *Cluster) createMissing(ctx context.Context, admin *kadm.Client, layout map[string]int32) error {
	topics := slices.Sorted(maps.Keys(layout))
	brokers, err := admin.ListBrokers(ctx)
	if err != nil {
		return c.unreached(err)
	}
	maker := topicMaker{admin: admin, log: c.log}
	maker.replicas = cmp.Or(c.replicas, int16(min(len(brokers), DefaultReplicas)))
	maker.settings = TopicSettings(maker.replicas)
	if c.embedded {
		maker.settings = topicSettings(maker.replicas, embeddedSegmentBytes)
	}
	var created []string
	for {
		details, err := admin.ListTopics(ctx, topics...)
		if err != nil {
			return c.unreached(err)
		}
		for _, topic := range topics {
			if !errors.Is(details[topic].Err, kerr.UnknownTopicOrPartition) || slices.Contains(created, topic) {
				continue
			}
			// Another migration may be running.
			err := maker.create(ctx, topic, layout[topic])
			if err != nil && !errors.Is(err, kerr.TopicAlreadyExists) {
				return fmt.Errorf("create topic %s: %w\n"+
					"`tracefold migrate --print-topics` prints the commands for someone else to run", topic, err)
			}
			created = append(created, topic)
		}
		err = c.checkExist(ctx, admin, topics)
		if err == nil && len(created) > 0 {
			// A partition's leader may learn of it later than the broker that has described it.
			_, err = Offsets(admin.ListEndOffsets(ctx, created...))
		}
		if err == nil || !pace.Sleep(ctx, 100*time.Millisecond) {
			return err
		}
	}
}

// topicMaker creates topics, and remembers which settings the brokers accept.
type topicMaker struct {
	admin    *kadm.Client
	log      *slog.Logger
	replicas int16
	settings []Setting
}

// createCall is kadm's CreateTopics, or its ValidateCreateTopics, which creates nothing.
type createCall func(context.Context, int32, int16, map[string]*string, ...string) (kadm.CreateTopicResponses, error)

func (m *topicMaker) create(ctx context.Context, topic string, partitions int32) error {
	ask := func(call createCall, settings []Setting) error {
		configs := map[string]*string{}
		for _, setting := range settings {
			configs[setting.Name] = &setting.Value
		}
		answers, err := call(ctx, partitions, m.replicas, configs, topic)
		return cmp.Or(err, explained(answers[topic].Err, answers[topic].ErrMessage))
	}
	first := ask(m.admin.CreateTopics, m.settings)
	if !isRefusal(first) {
		return first
	}
	accepted, refused, err := negotiate(m.settings, func(settings []Setting) error {
		return ask(m.admin.ValidateCreateTopics, settings)
	})
	if isRefusal(err) && err.Error() != first.Error() {
		return fmt.Errorf("%w\nWithout any settings: %w", first, err)
	}
	if err != nil {
		return err
	}
	for _, r := range refused {
		m.log.Warn("Kafka refuses a topic setting, so its own default applies", "setting", r.Setting, "error", r.reason)
	}
	m.settings = accepted
	return ask(m.admin.CreateTopics, accepted)
}

// isRefusal reports whether a broker objects to what a topic would be like.
func isRefusal(err error) bool {
	return errors.Is(err, kerr.PolicyViolation) ||
		errors.Is(err, kerr.InvalidConfig) ||
		errors.Is(err, kerr.InvalidRequest)
}
