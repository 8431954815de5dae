//go:build !quick

package e2e

import (
	"flag"
	"os"
	"slices"
	"sync"
	"testing"

	"github.com/tracefold/tracefold/testenv"
)

// scope owns what the tests share. Each shared server starts when a test first needs it, and no test may break one.
var scope testenv.Scope

func TestMain(m *testing.M) {
	// The tests mostly wait, so more of them run at once than there are cores. The command line still wins.
	if err := flag.Set("test.parallel", "8"); err != nil {
		scope.Fatalf("%v", err)
	}
	os.Exit(scope.Run(m))
}

var (
	sharedKafka      = sync.OnceValue(func() *testenv.KafkaCluster { return testenv.Kafka(&scope) })
	sharedS3         = sync.OnceValue(func() *testenv.S3Server { return testenv.S3(&scope) })
	sharedClickHouse = sync.OnceValue(func() *testenv.ClickHouseServer { return testenv.ClickHouse(&scope) })
	sharedPostgres   = sync.OnceValue(func() *testenv.PostgresServer { return testenv.Postgres(&scope) })

	// sharedUp and sharedServe run with the default settings, and take gRPC.
	sharedUp    = sync.OnceValue(func() *installation { return startUp(&scope) })
	sharedServe = sync.OnceValue(startSharedServe)
)

// sharedServers starts the three servers side by side.
func sharedServers() (servers testenv.Servers) {
	var starting sync.WaitGroup
	starting.Go(func() { servers.Kafka = sharedKafka() })
	starting.Go(func() { servers.S3 = sharedS3() })
	starting.Go(func() { servers.ClickHouse = sharedClickHouse() })
	starting.Wait()
	return servers
}

// startSharedServe runs two APIs, two processors and two writers, on nodes that each reach the servers in another way.
func startSharedServe() *installation {
	inst := deploy(&scope, sharedServers())
	broker := inst.deployment.Kafka
	database := inst.deployment.ClickHouse
	https, _ := database.TLS(&scope)
	inst.serve(&scope, "api,propagation,query", "--kafka-brokers", broker.SASLBrokers[0],
		"--kafka-ca-file", broker.CAFile,
		"--kafka-sasl-mechanism", "SCRAM-SHA-512", "--kafka-user", broker.User, "--kafka-password", broker.Password)
	inst.serve(&scope, "processor,writer", "--clickhouse-url", database.Native.URL)
	inst.serve(&scope, "api,processor,writer,query", "--clickhouse-url", https.URL,
		"--clickhouse-ca-file", https.CAFile)
	return inst
}

// onBoth runs a test on the shared `up` and on the shared `serve`, in parallel and each time in a new project.
func onBoth(t *testing.T, test func(t *testing.T, c *tenant)) {
	t.Parallel()
	for name, shared := range map[string]func() *installation{"up": sharedUp, "serve": sharedServe} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, shared().tenant(t))
		})
	}
}

// brisk shortens the waits of an installation whose schedule is not under test.
var brisk = []string{"--flush-interval", "100ms", "--propagation-interval", "200ms"}

// onOwn is onBoth for a test that stops, breaks or sets up its installation in its own way. Each installation is one
// brisk process with a ClickHouse of its own.
func onOwn(t *testing.T, flags []string, test func(t *testing.T, c *tenant)) {
	t.Parallel()
	t.Run("up", func(t *testing.T) { onOwnUp(t, flags, test) })
	t.Run("serve", func(t *testing.T) { onOwnServe(t, flags, test) })
}

// onOwnUp and onOwnServe are each half of onOwn.
// Both run the same code, so one is enough where the servers do not matter.
func onOwnUp(t *testing.T, flags []string, test func(t *testing.T, c *tenant)) {
	t.Parallel()
	inst := startUp(t, slices.Concat(brisk, flags)...)
	test(t, inst.as(t, inst.Project))
}

func onOwnServe(t *testing.T, flags []string, test func(t *testing.T, c *tenant)) {
	t.Parallel()
	inst := deploy(t, withOwnClickHouse(t))
	inst.serve(t, allRoles, slices.Concat(brisk, flags)...)
	test(t, inst.as(t, inst.Project))
}

const allRoles = "api,processor,writer,propagation,query,jobs"

func withOwnClickHouse(t *testing.T) testenv.Servers {
	t.Helper()
	servers := sharedServers()
	servers.ClickHouse = testenv.ClickHouse(t)
	return servers
}

func noError(t testenv.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}
