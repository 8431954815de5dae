package main

import (
	"context"
	"fmt"

	"github.com/tracefold/tracefold/internal/node"
	"github.com/tracefold/tracefold/internal/ops/replay"
)

type migrateCommand struct {
	Partitions      int32      `env:"TRACEFOLD_PARTITIONS" default:"12" help:"Partitions of each new topic: the most processes that can share a stage."`
	WithoutLangfuse bool       `help:"Stop running beside Langfuse, and take its tables as our own."`
	Feed            feedMode   `env:"TRACEFOLD_FEED" placeholder:"ENCODING" help:"With json or avro, also create or print the topics of the feed, before it is switched on."`
	PrintTopics     bool       `help:"Change nothing, and print a script with which someone else can create the Kafka topics."`
	PrintACLs       *principal `name:"print-acls" placeholder:"PRINCIPAL" help:"Change nothing, and print a script that gives a Kafka principal, such as User:tracefold, the ACLs that it needs."`
	targetFlags
}

func (c *migrateCommand) Run(ctx context.Context, target *node.Target) error {
	if c.PrintTopics || c.PrintACLs != nil {
		return c.printScript()
	}
	if err := target.Migrate(ctx, c.Partitions); err != nil {
		return err
	}
	return target.WithTables(ctx, func(s replay.Service) (err error) {
		if c.Feed.isOn() {
			if err := node.CreateFeedTopics(ctx, s.Kafka, s.Catalog); err != nil {
				return err
			}
		}
		if c.WithoutLangfuse {
			err = node.LeaveLangfuse(ctx, s)
		} else {
			err = target.RecordLangfuse(ctx, s)
		}
		if err != nil {
			return err
		}
		fmt.Printf("The tables in the database %s and the topics under %q are up to date.\n",
			s.ClickHouse.Database(), s.Kafka.Names)
		return nil
	})
}
