//go:build !quick

package broker

import (
	"log/slog"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tracefold/tracefold/internal/client/kafka"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// fileLimit has room for one record and a half. It must also have room for the log that `go test` keeps.
const (
	recordBytes = 400_000
	fileLimit   = 600_000
)

// whileWritesFail runs f while no file of this process can grow past fileLimit, as on a full disk.
func whileWritesFail(t *testing.T, f func()) {
	t.Helper()
	signal.Ignore(syscall.SIGXFSZ)
	var usual syscall.Rlimit
	must(t, syscall.Getrlimit(syscall.RLIMIT_FSIZE, &usual))
	must(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: fileLimit, Max: usual.Max}))
	defer func() { must(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &usual)) }()
	f()
}

func TestAcknowledgedRecordsSurviveAFullDisk(t *testing.T) {
	dir, log := t.TempDir(), slog.New(slog.DiscardHandler)
	open := func(options ...kgo.Opt) (*Broker, *kgo.Client) {
		b, err := Start(dir, "secret", log)
		must(t, err)
		config := kafka.Config{Brokers: []string{b.Address()}, Prefix: "test", DialEmbedded: b.Dial}
		cluster, err := kafka.Open(config, log)
		must(t, err)
		client, err := cluster.Client(options...)
		must(t, err)
		return b, client
	}
	b, client := open()
	_, err := kadm.NewClient(client).CreateTopic(t.Context(), 1, 1, nil, "records")
	must(t, err)
	send := func(key string) error {
		record := &kgo.Record{Topic: "records", Key: []byte(key), Value: []byte(strings.Repeat("v", recordBytes))}
		return kafka.Send(client, record)(t.Context())
	}

	must(t, send("before"))
	whileWritesFail(t, func() { err = send("refused") })
	if err == nil {
		t.Error("a record that could not be written was acknowledged")
	}
	must(t, send("after"))
	must(t, send("last"))
	client.Close()
	b.Close()

	b, client = open(kgo.ConsumeTopics("records"))
	defer b.Close()
	defer client.Close()
	var keys []string
	for !slices.Contains(keys, "last") {
		fetches := client.PollFetches(t.Context())
		must(t, fetches.Err())
		fetches.EachRecord(func(r *kgo.Record) { keys = append(keys, string(r.Key)) })
	}
	if want := []string{"before", "after", "last"}; !slices.Equal(keys, want) {
		t.Errorf("got %q, want %q", keys, want)
	}
}
