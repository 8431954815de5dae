package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tracefold/tracefold/internal/base/pace"
	"github.com/tracefold/tracefold/internal/client/clickhouse"
	"github.com/tracefold/tracefold/internal/client/kafka"
	"github.com/tracefold/tracefold/testenv"
)

// The servers, as targets of faults.
const (
	kafkaServer      = "Kafka"
	clickHouseServer = "ClickHouse"
	s3Server         = "S3"
)

// servers are the real servers, each behind a proxy. Rounds may use them one after another.
type servers struct {
	testenv.Servers
	proxies map[string]*testenv.WriteProxy
}

func startServers(t testenv.TB) *servers {
	s := &servers{proxies: map[string]*testenv.WriteProxy{}}
	s.Kafka, s.proxies[kafkaServer] = testenv.KafkaBehindProxy(t)
	s.ClickHouse, s.S3 = testenv.ClickHouse(t), testenv.S3(t)
	s.proxies[clickHouseServer], s.proxies[s3Server] = testenv.ClickHouseProxy(t, s.ClickHouse), testenv.S3Proxy(t, s.S3)
	return s
}

// cluster is one installation, with topics and a database of its own.
type cluster struct {
	*servers
	deployment *testenv.Deployment
	nodes      map[string]*node
	// db does not go through the proxy.
	db    *clickhouse.Client
	names kafka.Names
	admin *kadm.Client
	// unmerged says that the events tables must not merge.
	unmerged atomic.Bool
}

func deploy(t testenv.TB, s *servers, logDir string) *cluster {
	direct := s.ClickHouse.Config
	direct.Database = "chaos_" + rand.Text()[:8]
	c := &cluster{servers: s, nodes: map[string]*node{}, db: testenv.OpenClickHouse(t, direct), deployment: testenv.Deploy(t, s.Servers,
		"TRACEFOLD_KAFKA_BROKERS="+s.proxies[kafkaServer].Addr,
		"CLICKHOUSE_URL="+s.ClickHouse.At("http", s.proxies[clickHouseServer].Addr).URL,
		"CLICKHOUSE_DB="+direct.Database,
		"LANGFUSE_S3_EVENT_UPLOAD_ENDPOINT=http://"+s.proxies[s3Server].Addr,
	)}
	c.names = kafka.Names(c.deployment.Prefix)
	client, err := kgo.NewClient(kgo.SeedBrokers(s.Kafka.Brokers...), kgo.MetadataMinAge(250*time.Millisecond))
	if err != nil {
		t.Fatalf("%v", err)
	}
	t.Cleanup(client.Close)
	c.admin = kadm.NewClient(client)
	for _, roles := range append([]string{visitor}, residents...) {
		var flags []string
		if first := c.deployment.Project.ID; roles == "api" {
			// Only one of the APIs sends the first tenant to the overflow lane, so that its keys take both lanes.
			flags = []string{"--secondary-batch", first, "--secondary-otlp", first}
		}
		c.nodes[roles] = &node{roles: roles, process: c.deployment.Serve(t, roles, flags...), logDir: logDir}
		if roles == visitor {
			c.nodes[roles].kill()
		}
	}
	return c
}

// stopMerges keeps ClickHouse from hiding a doubled row by merging it away. It lasts until the server restarts.
func (c *cluster) stopMerges(ctx context.Context) error {
	c.unmerged.Store(true)
	return errors.Join(c.db.Exec(ctx, "SYSTEM STOP MERGES "+eventsFull), c.db.Exec(ctx, "SYSTEM STOP MERGES "+eventsCore))
}

// backlog names the first stage that has records left to commit, or returns "". It asks in the order of the pipeline,
// so that no record slips through from a stage that it has yet to ask to one that it has asked.
func (c *cluster) backlog(ctx context.Context) string {
	for _, stage := range c.names.Stages() {
		for _, lane := range stage.Lanes() {
			positions, err := kafka.Positions(ctx, c.admin, lane)
			if err != nil {
				return err.Error()
			}
			for _, at := range positions {
				if at.Committed < at.End {
					return fmt.Sprintf("%s is at %+v in %s", lane.Name, positions, lane.Topic)
				}
			}
		}
	}
	return ""
}

// drain waits until every stage has committed all its records.
func (c *cluster) drain(ctx context.Context, limit time.Duration) error {
	deadline := time.Now().Add(limit)
	for {
		backlog := c.backlog(ctx)
		if backlog == "" {
			return nil
		}
		if time.Now().After(deadline) || !pace.Sleep(ctx, 500*time.Millisecond) {
			return fmt.Errorf("the pipeline had not caught up, so rows that were only late count as differences: %s", backlog)
		}
	}
}

func (c *cluster) deadLetters(ctx context.Context) (int64, error) {
	ends, err := kafka.Offsets(c.admin.ListEndOffsets(ctx, c.names.DeadLetters()))
	return ends[0], err
}
