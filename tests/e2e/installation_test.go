//go:build !quick

package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tracefold/tracefold/internal/client/kafka"
	"github.com/tracefold/tracefold/internal/client/objstore"
	"github.com/tracefold/tracefold/internal/embedded/broker"
	"github.com/tracefold/tracefold/internal/ops/tenants"
	"github.com/tracefold/tracefold/internal/pipeline/raw"
	"github.com/tracefold/tracefold/testenv"
)

// patience is how long a test waits for something that must happen. It allows for a busy machine.
const patience = 90 * time.Second

// installation is one installation under test.
type installation struct {
	*testenv.Installation
	// Exactly one of embedded and deployment is set.
	embedded   *testenv.Embedded
	deployment *testenv.Deployment
	// nodes are all of its processes, and apis those in the role api.
	nodes, apis []*testenv.Node
	// grpcAddr belongs to the first of apis.
	grpcAddr string
}

// startUp starts an `up` of the test's own.
func startUp(t testenv.TB, flags ...string) *installation {
	t.Helper()
	grpcAddr := testenv.FreeAddr(t)
	up := testenv.Up(t, append([]string{"--grpc-listen", grpcAddr}, flags...)...)
	holdToSpecs(t, up.Node)
	return &installation{
		Installation: &up.Installation,
		embedded:     up,
		nodes:        []*testenv.Node{up.Node},
		apis:         []*testenv.Node{up.Node},
		grpcAddr:     grpcAddr,
	}
}

// deploy migrates an installation of the test's own, which has no node yet.
func deploy(t testenv.TB, servers testenv.Servers, env ...string) *installation {
	t.Helper()
	d := testenv.Deploy(t, servers, env...)
	return &installation{Installation: &d.Installation, deployment: d}
}

// serve adds a node to a deployment.
func (inst *installation) serve(t testenv.TB, roles string, flags ...string) *testenv.Node {
	t.Helper()
	isAPI := strings.Contains(roles, "api")
	if isAPI && inst.grpcAddr == "" {
		inst.grpcAddr = testenv.FreeAddr(t)
		flags = append(flags, "--grpc-listen", inst.grpcAddr)
	}
	node := inst.deployment.Serve(t, roles, flags...)
	holdToSpecs(t, node)
	inst.nodes = append(inst.nodes, node)
	if isAPI {
		inst.apis = append(inst.apis, node)
	}
	return node
}

// cluster reaches the installation's Kafka, until an `up` starts again.
func (inst *installation) cluster(t *testing.T) *kafka.Cluster {
	t.Helper()
	var config kafka.Config
	if inst.embedded != nil {
		state, _, err := inst.embedded.Dir.Running()
		noError(t, err)
		config = kafka.Config{
			Brokers: []string{state.KafkaAddress}, Prefix: "tracefold.", DialEmbedded: broker.Dialer(state.KafkaSecret),
		}
	} else {
		config = kafka.Config{Brokers: inst.deployment.Kafka.Brokers, Prefix: inst.deployment.Prefix}
	}
	cluster, err := kafka.Open(config, slog.New(slog.DiscardHandler))
	noError(t, err)
	return cluster
}

// kafka returns the names of the installation's topics and a client of its cluster.
func (inst *installation) kafka(t *testing.T) (kafka.Names, *kgo.Client) {
	t.Helper()
	cluster := inst.cluster(t)
	client, err := cluster.Client()
	noError(t, err)
	t.Cleanup(client.Close)
	return cluster.Names, client
}

// records returns all that a topic holds now. The topic is named as in kafka.Names.Catalog.
func (inst *installation) records(t *testing.T, topic func(kafka.Names) string) (records []*kgo.Record) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	names, client := inst.kafka(t)
	defer client.Close()
	starts, err := kafka.Offsets(kadm.NewClient(client).ListStartOffsets(ctx, topic(names)))
	noError(t, err)
	ends, err := kafka.Offsets(kadm.NewClient(client).ListEndOffsets(ctx, topic(names)))
	noError(t, err)
	ranges := map[int32]kafka.Range{}
	for partition, end := range ends {
		ranges[partition] = kafka.Range{From: starts[partition], To: end}
	}
	noError(t, inst.cluster(t).Scan(ctx, topic(names), ranges, func(more []*kgo.Record) error {
		records = append(records, more...)
		return nil
	}))
	return records
}

// settle waits until every stage has committed all that was accepted before the call.
// After it, a row that is absent will stay absent.
func (inst *installation) settle(t *testing.T) {
	t.Helper()
	names, client := inst.kafka(t)
	defer client.Close()
	admin := kadm.NewClient(client)
	var lanes []kafka.Stage
	for _, stage := range names.Stages() {
		lanes = append(lanes, stage.Lanes()...)
		// What was held for a table comes back through the overflow lane.
		if stage.Name == kafka.Processor {
			lanes = append(lanes, names.Release(), stage.Lanes()[1])
		}
	}
	for _, stage := range lanes {
		ends, err := kafka.Offsets(admin.ListEndOffsets(t.Context(), stage.Topic))
		noError(t, err)
		if stage == names.Release() && (ends[0] == 0 || inst.holdsATenant(t)) {
			continue
		}
		testenv.Eventually(t, patience, func() error {
			commits, err := kafka.Commits(t.Context(), admin, stage)
			for partition, end := range ends {
				if err == nil && max(commits[partition].Offset, 0) < end {
					err = fmt.Errorf("%s is at %d of %d in partition %d",
						stage.Name, commits[partition].Offset, end, partition)
				}
			}
			return err
		})
	}
}

func (inst *installation) holdsATenant(t *testing.T) bool {
	t.Helper()
	var all []tenants.Tenant
	noError(t, json.Unmarshal([]byte(inst.Run(t, "tenants", "list", "--json")), &all))
	return slices.ContainsFunc(all, func(tenant tenants.Tenant) bool { return tenant.Paused || tenant.Throttle > 0 })
}

// objects returns the installation's object store and the start of its keys.
func (inst *installation) objects(t *testing.T) (store objstore.Store, prefix string) {
	t.Helper()
	var err error
	if inst.embedded != nil {
		store, err = objstore.AttachDir(inst.embedded.Dir.Objects())
	} else {
		store, err = objstore.Open(t.Context(), inst.deployment.S3.Config)
		prefix = inst.deployment.Prefix + "/"
	}
	noError(t, err)
	return store, prefix
}

// store returns the installation's corner of its bucket.
func (inst *installation) store(t *testing.T) raw.Store {
	t.Helper()
	objects, prefix := inst.objects(t)
	return raw.Store{Objects: objects, Prefix: prefix}
}

// metric sums, over the running nodes, the series of a name that have all the labels,
// each written as `stage="processor"`.
func (inst *installation) metric(t *testing.T, name string, labels ...string) (sum float64) {
	t.Helper()
	for _, node := range inst.nodes {
		if !node.Exited() {
			value, _ := nodeMetric(t, node, name, labels...)
			sum += value
		}
	}
	return sum
}

// awaitMetric waits until metric gives at least least.
func (inst *installation) awaitMetric(t *testing.T, least float64, name string, labels ...string) {
	t.Helper()
	testenv.Eventually(t, patience, func() error {
		if got := inst.metric(t, name, labels...); got < least {
			return fmt.Errorf("%s%s is %v, want at least %v", name, labels, got, least)
		}
		return nil
	})
}

func nodeMetric(t *testing.T, node *testenv.Node, name string, labels ...string) (sum float64, found bool) {
	t.Helper()
	page := fetch(t, http.MethodGet, node.AdminURL+"/metrics", nil).expect(http.StatusOK).body
lines:
	for line := range strings.Lines(string(page)) {
		if !strings.HasPrefix(line, name+"{") && !strings.HasPrefix(line, name+" ") {
			continue
		}
		for _, label := range labels {
			if !strings.Contains(line, label) {
				continue lines
			}
		}
		value, err := strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndex(line, " "):]), 64)
		noError(t, err)
		sum += value
		found = true
	}
	return sum, found
}
