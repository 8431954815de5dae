package main

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tracefold/tracefold/internal/client/kafka"
	"github.com/tracefold/tracefold/internal/ops/connect"
)

const scriptHead = `#!/bin/sh
# Run this with Kafka's tools on PATH, as an administrator. Its arguments are passed on to them:
#   sh THIS_FILE --bootstrap-server HOST:PORT --command-config admin.properties
set -e
`

// printScript prints the commands with which someone else can prepare Kafka. It connects to no server.
func (c *migrateCommand) printScript() error {
	config := c.Kafka.config()
	if err := cmp.Or(config.CheckLayout(), connect.CheckPartitions(c.Partitions)); err != nil {
		return err
	}
	fmt.Print(scriptHead)
	if c.PrintTopics {
		names := kafka.Names(config.Prefix)
		layout := names.Layout(c.Partitions)
		if c.Feed.isOn() {
			maps.Copy(layout, names.FeedLayout(c.Partitions))
		}
		printTopics(layout, cmp.Or(config.Replicas, kafka.DefaultReplicas))
	}
	if c.PrintACLs != nil {
		printACLs(config.Prefix, string(*c.PrintACLs))
	}
	return nil
}

func printTopics(layout map[string]int32, replicas int16) {
	fmt.Println("\n# Remove a setting that your brokers refuse. `tracefold doctor` says whether their default is safe.")
	fmt.Println("settings='")
	for _, setting := range kafka.TopicSettings(replicas) {
		fmt.Println("  --config", setting)
	}
	fmt.Println("'")
	for _, topic := range slices.Sorted(maps.Keys(layout)) {
		fmt.Printf(`kafka-topics.sh "$@" --create --if-not-exists --topic %s --partitions %d --replication-factor %d`+
			" $settings\n", topic, layout[topic], replicas)
	}
}

func printACLs(prefix, principal string) {
	allow := func(resource string, rights []kafka.Right) {
		fmt.Printf(`kafka-acls.sh "$@" --add --allow-principal %s --resource-pattern-type prefixed --%s %s`,
			shellWord(principal), resource, prefix)
		for _, right := range rights {
			fmt.Print(" --operation ", right.Name)
		}
		fmt.Println()
	}
	fmt.Println("\n# Delete is for records. Tracefold deletes no topic.")
	allow("topic", kafka.TopicRights)
	allow("group", kafka.GroupRights)
}

// principal is a Kafka principal. A bare name is that of a user.
type principal string

func (p *principal) UnmarshalText(text []byte) error {
	kind, name, hasKind := strings.Cut(strings.TrimSpace(string(text)), ":")
	if !hasKind {
		kind, name = "User", kind
	}
	if kind == "" || name == "" {
		return fmt.Errorf("%q is not a principal such as User:tracefold", text)
	}
	// Kafka would store an ACL for "user:…", and never apply it.
	if strings.EqualFold(kind, "User") {
		kind = "User"
	}
	*p = principal(kind + ":" + strings.TrimSpace(name))
	return nil
}
