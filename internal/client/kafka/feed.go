package kafka

import (
	"context"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
)

// The feed's stage and topics are part of an installation only while the feed is on. So the lists of Names leave them
// out, and those of Cluster add them.

// Feed is the stage that fills the feed.
const Feed = "feed"

// FeedSpans is the topic from which other services read the stored spans.
func (n Names) FeedSpans() string { return string(n) + "feed.spans" }

// FeedScores is the topic from which other services read the stored scores.
func (n Names) FeedScores() string { return string(n) + "feed.scores" }

// FeedNotices is the topic that the feed's stage reads. An ACL for all that starts with "feed." does not reach it.
func (n Names) FeedNotices() string { return string(n) + "notices.feed" }

// FeedTopics returns the names of all the feed's topics.
func (n Names) FeedTopics() []string { return slices.Sorted(maps.Keys(n.FeedLayout(1))) }

// FeedLayout gives the partition count of each of the feed's topics. They never grow, so a key keeps its partition.
func (n Names) FeedLayout(partitions int32) map[string]int32 {
	return map[string]int32{n.FeedNotices(): partitions, n.FeedSpans(): partitions, n.FeedScores(): partitions}
}

// Feed returns the feed's stage.
func (n Names) Feed() Stage {
	return Stage{Name: Feed, Group: string(n) + Feed, Topic: n.FeedNotices()}
}

// FeedState says what the stages must do for the feed.
type FeedState struct {
	// IsOn has them announce their rows.
	IsOn bool
	// NeedsRemovals has them keep the places from which they remove rows. It holds at least while the feed is on.
	NeedsRemovals bool
}

// FollowFeed has the cluster ask state about the feed. Until then the feed is off.
func (c *Cluster) FollowFeed(state func() FeedState) { c.feed.Store(&state) }

// FeedState returns the state that the feed has now.
func (c *Cluster) FeedState() FeedState {
	if state := c.feed.Load(); state != nil {
		return (*state)()
	}
	return FeedState{}
}

// HasFeed reports whether the feed is on.
func (c *Cluster) HasFeed() bool { return c.FeedState().IsOn }

// Stages is Names.Stages, followed by the feed's stage while the feed is on.
func (c *Cluster) Stages() []Stage {
	if c.HasFeed() {
		return append(c.Names.Stages(), c.Feed())
	}
	return c.Names.Stages()
}

// Stage returns the one of Stages that has the name, or the zero Stage.
func (c *Cluster) Stage(name string) Stage { return stageNamed(c.Stages(), name) }

// Topics is Names.Topics, followed by the feed's topics while the feed is on.
func (c *Cluster) Topics() []string {
	if c.HasFeed() {
		return append(c.Names.Topics(), c.FeedTopics()...)
	}
	return c.Names.Topics()
}

// TopicConfigs is Names.TopicConfigs for all of Topics.
func (c *Cluster) TopicConfigs(ctx context.Context, admin *kadm.Client) (kadm.ResourceConfigs, error) {
	return topicConfigs(ctx, admin, c.Topics())
}

// CreateFeedTopics is CreateTopics for the feed's topics.
func (c *Cluster) CreateFeedTopics(ctx context.Context, admin *kadm.Client, partitions int32) error {
	return c.createMissing(ctx, admin, c.FeedLayout(partitions))
}

// CheckFeedTopics is CheckTopics for the feed's topics.
func (n Names) CheckFeedTopics(ctx context.Context, admin *kadm.Client) error {
	return n.checkExist(ctx, admin, n.FeedTopics())
}
