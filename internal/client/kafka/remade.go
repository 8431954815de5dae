package kafka

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tracefold/tracefold/internal/base/pace"
)

const remadeInterval = 3 * time.Second

// clients holds a cluster's open clients. It is a hook of every client.
type clients struct {
	// remakes counts the times that topics were found to have been made again.
	remakes atomic.Int64

	mu   sync.Mutex
	open map[*kgo.Client]bool
}

// OnNewClient implements kgo.HookNewClient.
func (c *clients) OnNewClient(client *kgo.Client) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.open[client] = true
}

// OnClientClosed implements kgo.HookClientClosed.
func (c *clients) OnClientClosed(client *kgo.Client) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.open, client)
}

// TopicIDs returns the id of each of the topics that exists. A topic that is made again gets another.
func TopicIDs(ctx context.Context, admin *kadm.Client, topics ...string) (map[string]string, error) {
	details, err := admin.ListTopics(ctx, topics...)
	ids := map[string]string{}
	for name, topic := range details {
		if topic.Err == nil {
			ids[name] = topic.ID.String()
		}
	}
	return ids, err
}

// FollowTopics lets the process go on when a topic is deleted and made again, until ctx ends. A client refuses such a
// topic for ever. So every client is made to forget it for producing, and consumers start over when Remakes changes.
func (c *Cluster) FollowTopics(ctx context.Context, admin *kadm.Client) {
	known := map[string]string{}
	for ok := true; ok; ok = pace.Sleep(ctx, remadeInterval) {
		// The stages report a Kafka that does not answer.
		ids, _ := TopicIDs(ctx, admin, c.Topics()...)
		var remade []string
		for topic, id := range ids {
			if before, seen := known[topic]; seen && before != id {
				remade = append(remade, topic)
			}
			known[topic] = id
		}
		if len(remade) == 0 {
			continue
		}
		c.clients.mu.Lock()
		open := slices.Collect(maps.Keys(c.clients.open))
		c.clients.mu.Unlock()
		for _, client := range open {
			client.PurgeTopicsFromProducing(remade...)
		}
		c.clients.remakes.Add(1)
	}
}

// Remakes counts the times that FollowTopics has found topics to have been made again.
func (c *Cluster) Remakes() int { return int(c.clients.remakes.Load()) }

// UntilRemade returns a context that also ends when Remakes changes. A consumer of a topic that has been made again
// may get neither records nor an error for a long time.
func (c *Cluster) UntilRemade(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	before := c.Remakes()
	go func() {
		for range pace.Every(ctx, 200*time.Millisecond) {
			if c.Remakes() != before {
				cancel()
			}
		}
	}()
	return ctx, cancel
}
