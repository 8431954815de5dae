package stage

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tracefold/tracefold/internal/client/kafka"
)

// testGroup is a stage with two lanes of four partitions, on a broker in this process.
type testGroup struct {
	t       *testing.T
	cluster *kafka.Cluster
	client  *kgo.Client
	stage   kafka.Stage
}

func newTestGroup(t *testing.T) *testGroup {
	t.Parallel()
	stage := kafka.Stage{Name: "test", Group: "group", Topic: "main", Overflow: "overflow"}
	broker, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(4, stage.Topic, stage.Overflow))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(broker.Close)
	cluster, err := kafka.Open(kafka.Config{Brokers: broker.ListenAddrs(), Prefix: "p"}, slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	client, err := cluster.Client()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(client.Close)
	return &testGroup{t, cluster, client, stage}
}

// start runs a member whose commits say which handler has made them.
func (g *testGroup) start(name string, monitor *Monitor, handle func(*PartitionBatch) error) {
	//nolint:unparam // The function is a Handler.
	handler := func(_ context.Context, batch []*PartitionBatch) (Pending, error) {
		for _, p := range batch {
			p.Metadata = name
			if err := handle(p); err != nil {
				return Pending{}, err
			}
		}
		return Pending{}, nil
	}
	loop := Loop{
		Cluster:    g.cluster,
		Stage:      g.stage,
		Monitor:    monitor,
		Tuning:     Tuning{Bytes: 1 << 20, Items: 100},
		Batching:   func(t Tuning) Batching { return Batching{Full: t.Full(), InFlight: 2 * t.Bytes} },
		Weigh:      func(*kgo.Record) Weight { return Weight{Bytes: 1, Items: 1} },
		NewHandler: func(context.Context, *kgo.Client) (Handler, error) { return handler, nil },
	}
	var running sync.WaitGroup
	running.Go(func() { loop.Run(g.t.Context()) })
	g.t.Cleanup(running.Wait)
}

func (g *testGroup) produce(topic string, partition int32) {
	record := &kgo.Record{Topic: topic, Partition: partition, Value: []byte("x")}
	if err := kafka.Send(g.client, record)(g.t.Context()); err != nil {
		g.t.Fatal(err)
	}
}

func (g *testGroup) commit(topic string, partition int32) kafka.Commit {
	lane := kafka.Stage{Group: g.stage.Group, Topic: topic}
	commits, err := kafka.Commits(g.t.Context(), kadm.NewClient(g.client), lane)
	if err != nil {
		g.t.Fatal(err)
	}
	return commits[partition]
}

func (g *testGroup) await(what string, isSo func() bool) {
	g.t.Helper()
	for deadline := time.Now().Add(time.Minute); !isSo(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			g.t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func TestAfterAFailureTheStageStartsOverFromItsCommit(t *testing.T) {
	g := newTestGroup(t)
	var seen []string
	g.produce("main", 0)
	monitor := newTestMonitor()
	done := make(chan struct{})
	g.start("a", monitor, func(p *PartitionBatch) error {
		seen = append(seen, fmt.Sprint(p.Records[0].Offset, " from ", p.Began, " backlog ", p.Backlog))
		if len(seen) == 2 {
			return errBroken
		}
		if len(seen) == 3 {
			close(done)
		}
		return nil
	})
	g.await("the first record is committed", func() bool { return monitor.Status().Records == 1 })
	g.produce("main", 0)
	<-done
	want := []string{"0 from {0 } backlog 1", "1 from {0 } backlog 1", "1 from {1 a} backlog 2"}
	if !slices.Equal(seen, want) {
		t.Errorf("got %q, want %q", seen, want)
	}
}

func TestBothLanesOfAPartitionHaveOneOwner(t *testing.T) {
	g := newTestGroup(t)
	monitors := []*Monitor{newTestMonitor(), newTestMonitor()}
	for i, monitor := range monitors {
		g.start(fmt.Sprint(i), monitor, func(*PartitionBatch) error { return nil })
	}
	g.await("each member has two partitions", func() bool {
		return len(monitors[0].Status().Partitions) == 2 && len(monitors[1].Status().Partitions) == 2
	})
	for i, monitor := range monitors {
		for _, partition := range monitor.Status().Partitions {
			g.produce("main", partition)
			g.produce("overflow", partition)
			want := kafka.Commit{Offset: 1, Metadata: fmt.Sprint(i)}
			g.await("the owner has committed both lanes", func() bool {
				return g.commit("main", partition) == want && g.commit("overflow", partition) == want
			})
		}
	}
}

func TestTheOperatorPausesResumesAndStopsAStage(t *testing.T) {
	g := newTestGroup(t)
	var state atomic.Value
	state.Store(Paused)
	monitor := newTestMonitor()
	monitor.Control = func() Control { return Control{State: state.Load().(State)} }
	g.produce("main", 0)
	g.start("a", monitor, func(*PartitionBatch) error {
		if state.Load() != Running {
			t.Error("a paused stage has taken a batch")
		}
		return nil
	})
	g.await("the paused stage has its partitions", func() bool { return len(monitor.Status().Partitions) == 4 })
	time.Sleep(3 * controlInterval)
	state.Store(Running)
	g.await("the record is committed", func() bool { return g.commit("main", 0).Offset == 1 })
	state.Store(Stopped)
	g.await("the stage has left its group", func() bool { return !monitor.Status().Member })
}

func TestRecordsThatKafkaHasLostAreReportedBeforeTheCommit(t *testing.T) {
	g := newTestGroup(t)
	for range 3 {
		g.produce("main", 0)
	}
	cut := kadm.Offsets{}
	cut.AddOffset("main", 0, 2, -1)
	if _, err := kadm.NewClient(g.client).DeleteRecords(t.Context(), cut); err != nil {
		t.Fatal(err)
	}
	var reported atomic.Int64
	monitor := newTestMonitor()
	monitor.Skipped = func(_ context.Context, _ string, _ int32, resumesAt int64) error {
		reported.Store(resumesAt)
		return nil
	}
	g.start("a", monitor, func(*PartitionBatch) error { return nil })
	g.await("the last record is committed", func() bool { return g.commit("main", 0).Offset == 3 })
	if reported.Load() != 2 {
		t.Errorf("reported that the records resume at %d, want 2", reported.Load())
	}
}
