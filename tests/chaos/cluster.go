package main

import (
	"context"
	"crypto/rand"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tracefold/tracefold/internal/client/clickhouse"
	"github.com/tracefold/tracefold/internal/client/kafka"
	"github.com/tracefold/tracefold/internal/client/objstore"
	"github.com/tracefold/tracefold/testenv"
)

// servers are the real servers, each behind a proxy. Rounds with different seeds may use them one after another.
type servers struct {
	testenv.Servers
	proxies map[string]*testenv.WriteProxy
	// operatorDB may back up and restore. It does not go through the proxy.
	operatorDB *clickhouse.Client
	// postgres starts that server when a round first needs it.
	postgres func() *testenv.PostgresServer
}

func startServers(t testenv.TB) *servers {
	s := &servers{proxies: map[string]*testenv.WriteProxy{}}
	s.Kafka, s.proxies[kafkaServer] = testenv.KafkaBehindProxy(t)

	var operatorConfig clickhouse.Config
	s.ClickHouse, operatorConfig = testenv.ClickHouseWithBackups(t)
	s.operatorDB = testenv.OpenClickHouse(t, operatorConfig)
	s.proxies[clickHouseServer] = testenv.ClickHouseProxy(t, s.ClickHouse)

	s.S3 = testenv.S3(t)
	s.proxies[s3Server] = testenv.S3Proxy(t, s.S3)
	s.postgres = sync.OnceValue(func() *testenv.PostgresServer { return testenv.Postgres(t) })
	return s
}

// cluster is one installation, with topics, objects and a database of its own.
type cluster struct {
	*servers
	deployment *testenv.Deployment
	// langfuse is nil unless the installation is beside one.
	langfuse *testenv.LangfuseDatabase
	projects []testenv.Project
	nodes    map[string]*node
	names    kafka.Names
	admin    *kadm.Client
	// db and bucket do not go through the proxies.
	db     *clickhouse.Client
	bucket objstore.Store
}

func deploy(t testenv.TB, servers *servers, s settings) *cluster {
	direct := servers.ClickHouse.Config
	direct.Database = "chaos_" + rand.Text()[:8]
	c := &cluster{servers: servers, db: testenv.OpenClickHouse(t, direct)}
	env := []string{
		"TRACEFOLD_KAFKA_BROKERS=" + c.proxies[kafkaServer].Addr,
		"CLICKHOUSE_URL=" + c.ClickHouse.At("http", c.proxies[clickHouseServer].Addr).URL,
		"CLICKHOUSE_DB=" + direct.Database,
		"LANGFUSE_S3_EVENT_UPLOAD_ENDPOINT=http://" + c.proxies[s3Server].Addr,
		"TRACEFOLD_ERASE_AFTER=" + s.eraseAfter().String(),
		"LANGFUSE_OBSERVATION_FIELD_OVERFLOW_ENABLED=true",
		"LANGFUSE_OBSERVATION_FIELD_SIZE_LIMIT_BYTES=" + strconv.Itoa(fieldLimit),
	}
	env = append(env, feedEnv...)
	if s.besideLangfuse {
		c.langfuse = c.postgres().Database(t)
		env = append(env, c.langfuse.Env()...)
	}
	c.deployment = testenv.Deploy(t, c.Servers, env...)
	c.names = kafka.Names(c.deployment.Prefix)
	for range tenants {
		if s.besideLangfuse {
			c.projects = append(c.projects, c.langfuse.NewProject(t))
		} else {
			c.projects = append(c.projects, c.deployment.NewProject(t))
		}
	}

	client, err := c.newKafkaClient()
	if err != nil {
		t.Fatalf("%v", err)
	}
	t.Cleanup(client.Close)
	c.admin = kadm.NewClient(client)
	c.bucket, err = objstore.Open(context.Background(), c.S3.Config)
	if err != nil {
		t.Fatalf("%v", err)
	}
	c.startNodes(t, s.logDir)
	return c
}

func (c *cluster) newKafkaClient(options ...kgo.Opt) (*kgo.Client, error) {
	options = append(options, kgo.SeedBrokers(c.Kafka.Brokers...), kgo.MetadataMinAge(250*time.Millisecond))
	return kgo.NewClient(options...)
}

func (c *cluster) startNodes(t testenv.TB, logDir string) {
	c.nodes = map[string]*node{}
	for _, roles := range append([]string{visitor}, residents...) {
		var flags []string
		if roles == "api" {
			// Only one of the APIs sends the first tenant to the overflow lane, so that its keys take both lanes.
			first := c.projects[0].ID
			flags = []string{"--secondary-batch", first, "--secondary-otlp", first}
		}
		c.nodes[roles] = &node{roles: roles, process: c.deployment.Serve(t, roles, flags...), logDir: logDir}
		if roles == visitor {
			c.nodes[roles].stop()
		}
	}
}

// folder returns the start of the keys in one of the folders of docs/reference/formats/objects.md.
func (c *cluster) folder(name string) string { return c.deployment.Prefix + "/tracefold/" + name + "/" }

// exec runs statements in turn, each until it succeeds.
func (c *cluster) exec(ctx context.Context, statements ...string) error {
	for _, statement := range statements {
		err := retry(ctx, func(ctx context.Context) error { return c.db.Exec(ctx, statement) })
		if err != nil {
			return fmt.Errorf("%.100s: %w", statement, err)
		}
	}
	return nil
}

// selectWords runs a query whose values hold no white space, and returns them.
func (c *cluster) selectWords(ctx context.Context, query string) ([]string, error) {
	var output strings.Builder
	err := c.db.Stream(ctx, query, "TSV", &output)
	return strings.Fields(output.String()), err
}

// allTables returns the names of all tables that store rows.
func (c *cluster) allTables(ctx context.Context) ([]string, error) {
	return c.selectWords(ctx,
		"SELECT name FROM system.tables WHERE database = currentDatabase() AND engine LIKE '%MergeTree'")
}

// prepareTables has ClickHouse refuse some scores, which become dead letters. It also has ClickHouse delete replaced
// parts within seconds, because each erasure waits for that.
func (c *cluster) prepareTables(ctx context.Context) error {
	names, err := c.allTables(ctx)
	if err != nil {
		return err
	}
	statements := []string{fmt.Sprintf("ALTER TABLE scores ADD CONSTRAINT refusal CHECK value != %d", refusedValue)}
	for _, name := range names {
		statements = append(statements, "ALTER TABLE "+name+` MODIFY SETTING old_parts_lifetime = 1,
			cleanup_delay_period = 2, max_cleanup_delay_period = 2, cleanup_delay_period_random_add = 0`)
	}
	return c.exec(ctx, statements...)
}

// stopMerges keeps ClickHouse from hiding a doubled row by merging it away. Unlike SYSTEM STOP MERGES, this outlasts
// a restart, and lets the mutations of edits and erasures run.
func (c *cluster) stopMerges(ctx context.Context) error {
	const setting = " MODIFY SETTING max_bytes_to_merge_at_max_space_in_pool = 0"
	return c.exec(ctx, "ALTER TABLE "+eventsFull+setting, "ALTER TABLE "+eventsCore+setting)
}

// awaitMutations waits until ClickHouse has carried out the edits of spans, which Langfuse does not wait for.
func (c *cluster) awaitMutations(ctx context.Context) error {
	return retry(ctx, func(ctx context.Context) error {
		busy, err := c.selectWords(ctx,
			"SELECT DISTINCT table FROM system.mutations WHERE database = currentDatabase() AND NOT is_done")
		if err == nil && len(busy) > 0 {
			return fmt.Errorf("ClickHouse does not finish the mutations of %v", busy)
		}
		return err
	})
}
