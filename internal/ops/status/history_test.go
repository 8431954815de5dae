//go:build !quick

package status

import (
	"log/slog"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/client/kafka"
	"github.com/tracefold/tracefold/internal/embedded/broker"
)

func TestHistoryAndTrimming(t *testing.T) {
	ctx, log := t.Context(), slog.New(slog.DiscardHandler)
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	queue, err := broker.Start(t.TempDir(), "secret", log)
	check(err)
	defer queue.Close()
	config := kafka.Config{Brokers: []string{queue.Address()}, Prefix: "t.", DialEmbedded: broker.Dialer("secret")}
	cluster, err := kafka.Open(config, log)
	check(err)
	client, err := cluster.Client()
	check(err)
	defer client.Close()
	admin := kadm.NewClient(client)
	check(cluster.CreateTopics(ctx, admin, 1))
	now := time.Now()
	for _, ago := range []time.Duration{
		90 * time.Minute, 65 * time.Minute, 30 * time.Minute, 30*time.Minute - time.Second, time.Minute, 0,
	} {
		report := avro.Report{
			Worker: ago.String(), At: row.TimeOf(now.Add(-ago)), API: &avro.APIReport{}, Sample: &avro.Sample{},
		}
		check(kafka.Send(client, &kgo.Record{
			Topic: cluster.Status(), Timestamp: now.Add(-ago), Key: []byte(sampleKey),
			Value: avro.Reports.Append(nil, &report),
		})(ctx))
	}

	tracker := NewTracker(Config{Kafka: cluster, Client: client, Log: log})
	go tracker.Run(ctx)
	for range 2 {
		points, err := tracker.History(ctx)
		if check(err); len(points) != 3 || now.Sub(points[0].At).Round(time.Second) != 30*time.Minute {
			t.Errorf("the history is %+v", points)
		}
	}
	if workers := tracker.APIWorkers(); workers > 1 {
		t.Errorf("%d workers count as live", workers)
	}
	for _, step := range []struct {
		limit time.Time
		want  int64
	}{{now.Add(-keepFor), 1}, {now.Add(time.Hour), 5}} {
		check(tracker.trim(ctx, step.limit))
		starts, err := kafka.Offsets(admin.ListStartOffsets(ctx, cluster.Status()))
		if check(err); starts[0] != step.want {
			t.Errorf("the topic starts at %d, want %d", starts[0], step.want)
		}
	}
}
