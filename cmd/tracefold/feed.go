package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/tracefold/tracefold/feed"
	"github.com/tracefold/tracefold/feed/format"
	"github.com/tracefold/tracefold/internal/base/isotime"
	"github.com/tracefold/tracefold/internal/node"
	"github.com/tracefold/tracefold/internal/ops/replay"
	"github.com/tracefold/tracefold/internal/ops/resend"
	"github.com/tracefold/tracefold/internal/pipeline/catalog"
)

// feedMode is an encoding or "off", in any letter case. It is empty if it is not given.
type feedMode string

const feedOff feedMode = "off"

func (m *feedMode) UnmarshalText(text []byte) error {
	*m = feedMode(strings.ToLower(strings.TrimSpace(string(text))))
	if !m.isOn() && *m != feedOff {
		return fmt.Errorf("%q is not json, avro or off", text)
	}
	return nil
}

func (m feedMode) isOn() bool { return m == format.JSON || m == format.Avro }

type feedFlags struct {
	Feed            feedMode `env:"TRACEFOLD_FEED" placeholder:"ENCODING" help:"Publish the stored spans and scores to Kafka as json or avro, or stop that with off. It holds for all processes, and stays in force when it is left out."`
	FeedFields      []string `env:"TRACEFOLD_FEED_FIELDS" placeholder:"GROUP" help:"Field groups to add to the feed: io, metadata, tools, experiment. By default none."`
	FeedRetention   *period  `env:"TRACEFOLD_FEED_RETENTION" placeholder:"PERIOD" help:"How long the feed's records are kept, read or not. By default 3d."`
	FeedRegistryURL string   `name:"feed-registry-url" env:"TRACEFOLD_FEED_REGISTRY_URL" placeholder:"URL" help:"Schema registry for --feed avro. It may hold a user and a password."`
}

func (f *feedFlags) config() (node.Feed, error) {
	config := node.Feed{RegistryURL: strings.TrimSpace(f.FeedRegistryURL)}
	if f.Feed == feedOff {
		config.Settings = &catalog.Feed{}
	}
	if f.Feed == "" && (len(f.FeedFields) > 0 || f.FeedRetention != nil) {
		return config, errors.New("--feed-fields and --feed-retention need --feed json or --feed avro")
	}
	if !f.Feed.isOn() {
		return config, nil
	}
	fields := strings.Fields(strings.ToLower(strings.Join(f.FeedFields, " ")))
	slices.Sort(fields)
	settings := catalog.Feed{Encoding: string(f.Feed), Fields: slices.Compact(fields), Retention: feed.DefaultRetention}
	if f.FeedRetention != nil {
		settings.Retention = f.FeedRetention.Duration
	}
	if settings.Retention <= 0 {
		return config, errors.New("--feed-retention must be above zero")
	}
	config.Settings = &settings
	_, err := feed.NewFormat("", settings, config.RegistryURL)
	return config, err
}

type feedCommand struct {
	Resend feedResend `cmd:"" help:"Publish stored rows again, and the tombstones of recent deletions."`
	targetFlags
}

type feedResend struct {
	Project string `help:"Id or name of the only project to send. By default all."`
	From    string `placeholder:"TIME" help:"Send only what was written or removed since this time: a time with its zone, a date (UTC), or a duration before now such as 2h."`
	outputFlags
}

func (c *feedResend) Run(ctx context.Context, target *node.Target) (err error) {
	var request resend.Request
	if c.From != "" {
		request.From, err = isotime.Moment(c.From, time.Now())
		if err != nil {
			return fmt.Errorf("--from: %w", err)
		}
	}
	return target.WithStores(ctx, func(s replay.Service) error {
		if c.Project != "" {
			project, err := s.Catalog.FindProject(c.Project)
			if err != nil {
				return err
			}
			request.ProjectID = project.ID
		}
		return c.resend(ctx, resend.Service{Service: s}, request)
	})
}

func (c *feedResend) resend(ctx context.Context, s resend.Service, request resend.Request) error {
	if s.Kafka.HasFeed() {
		fmt.Fprintln(os.Stderr, "The connector feed publishes the rows, so this waits while that is not running.")
	}
	var line progressLine
	sent, err := s.Run(ctx, request, func(p resend.Progress) {
		line.show("sending", "%s, %s", counted(p.Rows, "row"), counted(p.Removed, "removal"))
	})
	line.end()
	if errors.Is(err, context.Canceled) {
		return errors.New("interrupted: the same command starts over")
	}
	if err != nil {
		return err
	}
	return c.print(sent, func() {
		fmt.Printf("Sent %s and %s to the feed.\n", counted(sent.Rows, "row"), counted(sent.Removed, "removal"))
	})
}
