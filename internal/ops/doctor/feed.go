package doctor

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tracefold/tracefold/internal/client/kafka"
)

// Feed checks the feed's topics, if the feed is on. Only a cluster whose catalog is open knows that.
func Feed(ctx context.Context, cluster *kafka.Cluster, client *kgo.Client) []Finding {
	const check = "Feed"
	if !cluster.HasFeed() {
		return nil
	}
	admin := kadm.NewClient(client)
	if err := cluster.CheckFeedTopics(ctx, admin); err != nil {
		return []Finding{Fail(check, err.Error(), "Run `tracefold migrate`, or have someone run what `tracefold "+
			"migrate --feed json --print-topics` prints. Then `tracefold feed resend` fills the topics again.")}
	}
	topics, err := admin.ListTopics(kadm.WithAuthorizedOps(ctx), cluster.FeedTopics()...)
	if err != nil {
		return []Finding{Fail(check, err.Error(), cluster.HowToAllow())}
	}
	if len(lackingOnTopics(topics)) > 0 || len(unreadableGroups(ctx, client, []string{cluster.Feed().Group})) > 0 {
		return []Finding{Fail(check, "it lacks rights on the feed's topics or its group", cluster.HowToAllow())}
	}
	// The other topics have passed, so a failure is the feed's.
	failures := slices.DeleteFunc(KafkaTopics(ctx, cluster, admin), func(f Finding) bool { return f.Level != Failure })
	if len(failures) > 0 {
		return failures
	}
	return []Finding{Pass(check, "its topics exist, and only Tracefold deletes their records")}
}
