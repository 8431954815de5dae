package doctor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tracefold/tracefold/internal/client/kafka"
)

// Kafka checks the brokers, the topics' settings, and the rights to write to a topic and to read the groups.
func Kafka(ctx context.Context, cluster *kafka.Cluster) []Finding {
	client, err := cluster.Client(kafka.Impatient(checkTimeout)...)
	if err != nil {
		return []Finding{Fail("Kafka", err.Error(), "Check the --kafka-… settings.")}
	}
	defer client.Close()
	admin := kadm.NewClient(client)
	brokers, err := admin.ListBrokers(ctx)
	if err != nil {
		return []Finding{Fail("Kafka", err.Error(), "Check TRACEFOLD_KAFKA_BROKERS, TLS and the SASL user.")}
	}
	findings := []Finding{Pass("Kafka", fmt.Sprintf("brokers: %d", len(brokers)))}
	if err := cluster.CheckTopics(ctx, admin); err != nil {
		return append(findings, Fail("Kafka topics", err.Error(),
			"Run `tracefold migrate`, with a user who may create topics."))
	}
	// Every reader skips a record without a value.
	err = kafka.Send(client, &kgo.Record{Topic: cluster.Deletions()})(ctx)
	for _, stage := range cluster.Stages() {
		if err == nil {
			_, err = kafka.Positions(ctx, admin, stage)
		}
	}
	findings = append(findings, outcome("Kafka rights", err, "it can write and can read the groups' offsets",
		fmt.Sprintf("Allow Read, Write, Delete, Describe and DescribeConfigs on the topics, "+
			"and Read on the groups, that start with %q.", cluster.Names)))

	topics, badTopics := admin.ListTopics(ctx, cluster.Topics()...)
	configs, badConfigs := admin.DescribeTopicConfigs(ctx, cluster.Topics()...)
	if err := errors.Join(badTopics, badConfigs); err != nil {
		return append(findings, Fail("Kafka topics", err.Error(), "Allow DescribeConfigs on the topics."))
	}
	return append(findings, retention(configs), replication(topics, configs, len(brokers), cluster.Embedded()))
}

// having returns the topics on which a setting has a value for which is holds.
func having(configs kadm.ResourceConfigs, key string, is func(string) bool) (topics []string) {
	matches := func(c kadm.Config) bool { return c.Key == key && is(c.MaybeValue()) }
	for _, topic := range configs {
		if slices.ContainsFunc(topic.Configs, matches) {
			topics = append(topics, topic.Name)
		}
	}
	return topics
}

func named(topics []string) string {
	return strings.Join(slices.Compact(slices.Sorted(slices.Values(topics))), ", ")
}

func retention(configs kadm.ResourceConfigs) Finding {
	const check = "Kafka retention"
	limited := func(value string) bool { return value != "-1" }
	topics := slices.Concat(having(configs, "retention.ms", limited), having(configs, "retention.bytes", limited),
		having(configs, "cleanup.policy", func(value string) bool { return value != "delete" }))
	if len(topics) > 0 {
		return Fail(check, "Kafka may delete records that are still needed from "+named(topics),
			"Set retention.ms=-1, retention.bytes=-1 and cleanup.policy=delete on them with kafka-configs.sh. "+
				"Tracefold trims them itself.")
	}
	return Pass(check, "only Tracefold deletes records")
}

func replication(topics kadm.TopicDetails, configs kadm.ResourceConfigs, brokers int, embedded bool) Finding {
	const check = "Kafka replication"
	var few, lagging []string
	for _, topic := range topics {
		for _, p := range topic.Partitions {
			if len(p.Replicas) < 3 {
				few = append(few, topic.Topic)
			} else if len(p.ISR) < len(p.Replicas) {
				lagging = append(lagging, topic.Topic)
			}
		}
	}
	unclean := having(configs, "unclean.leader.election.enable", func(value string) bool { return value == "true" })
	lone := having(configs, "min.insync.replicas", func(value string) bool { return value == "1" })
	switch {
	case embedded:
		return Pass(check, "the embedded broker syncs each write to its one disk")
	case len(unclean) > 0:
		return Fail(check, "a replica that lacks acknowledged records may lead "+named(unclean),
			"Set unclean.leader.election.enable=false on them.")
	case brokers < 3:
		return Warn(check, "with fewer than three brokers, the loss of one loses events or stops ingestion",
			"Add brokers, and give each topic three replicas.")
	case len(few) > 0:
		return Fail(check, "these have fewer than three replicas: "+named(few),
			"Add replicas with kafka-reassign-partitions.sh.")
	case len(lone) > 0:
		return Fail(check, "one replica alone may acknowledge for "+named(lone), "Set min.insync.replicas=2 on them.")
	case len(lagging) > 0:
		return Warn(check, "replicas are out of sync for "+named(lagging), "Look for a broker that is down or slow.")
	}
	return Pass(check, "three replicas, of which two must acknowledge")
}
