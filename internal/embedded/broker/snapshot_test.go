//go:build !quick

package broker

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tracefold/tracefold/internal/client/kafka"
)

var quiet = slog.New(slog.DiscardHandler)

// site is a broker with one partition. Its batches have two records, and its segments two batches.
type site struct {
	*testing.T
	dir    string
	broker *Broker
	client *kgo.Client
}

const (
	topic      = "records"
	valueBytes = 200_000
)

func newSite(t *testing.T) *site {
	s := &site{T: t, dir: t.TempDir()}
	s.start()
	t.Cleanup(s.stop)
	configs := map[string]*string{"segment.bytes": new(strconv.Itoa(3 * valueBytes))}
	_, err := kadm.NewClient(s.client).CreateTopic(t.Context(), 1, 1, configs, topic)
	must(t, err)
	return s
}

func (s *site) connect(options ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(s.broker.Address()), kgo.Dialer(s.broker.Dial))...)
	must(s.T, err)
	return client
}

func (s *site) start() {
	var err error
	s.broker, err = Start(s.dir, "secret", quiet)
	must(s.T, err)
	s.client = s.connect(kgo.ManualFlushing(), kgo.ProducerBatchCompression(kgo.NoCompression()))
}

func (s *site) stop() {
	s.client.Close()
	s.broker.Close()
}

// crash stops the broker, and goes on with its files as they were before that.
func (s *site) crash() {
	copied := s.TempDir()
	must(s.T, os.CopyFS(copied, os.DirFS(s.dir)))
	s.stop()
	s.dir = copied
}

func (s *site) file(name string) string { return filepath.Join(s.dir, "partitions", topic+"-0", name) }

func (s *site) resize(name string, change int64) {
	info, err := os.Stat(s.file(name))
	must(s.T, err)
	must(s.T, os.Truncate(s.file(name), info.Size()+change))
}

func (s *site) write(name, content string) {
	must(s.T, os.WriteFile(s.file(name), []byte(content), 0o600))
}

// produce adds records whose keys are their offsets.
func (s *site) produce(from, to int64) {
	for offset := from; offset < to; offset += 2 {
		record := func(offset int64) *kgo.Record {
			return &kgo.Record{Topic: topic, Key: strconv.AppendInt(nil, offset, 10), Value: make([]byte, valueBytes)}
		}
		wait := kafka.Send(s.client, record(offset), record(offset+1))
		must(s.T, errors.Join(s.client.Flush(s.Context()), wait(s.Context())))
	}
}

func (s *site) trim(offset int64) {
	cuts := kadm.Offsets{}
	cuts.AddOffset(topic, 0, offset, -1)
	answers, err := kadm.NewClient(s.client).DeleteRecords(s.Context(), cuts)
	must(s.T, errors.Join(err, answers.Error()))
}

// wantLog checks the log's bounds, and that each record is at its offset.
func (s *site) wantLog(start, end int64) {
	s.Helper()
	ctx, cancel := context.WithTimeout(s.Context(), time.Minute)
	defer cancel()
	starts, startErr := kafka.Offsets(kadm.NewClient(s.client).ListStartOffsets(ctx, topic))
	ends, endErr := kafka.Offsets(kadm.NewClient(s.client).ListEndOffsets(ctx, topic))
	must(s.T, errors.Join(startErr, endErr))
	if starts[0] != start || ends[0] != end {
		s.Fatalf("the log is from %d to %d, want %d to %d", starts[0], ends[0], start, end)
	}
	consumer := s.connect(kgo.ConsumeTopics(topic), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	defer consumer.Close()
	for next := start; next < end; {
		fetches := consumer.PollFetches(ctx)
		must(s.T, fetches.Err())
		for _, record := range fetches.Records() {
			if record.Offset != next || string(record.Key) != strconv.FormatInt(next, 10) {
				s.Fatalf("got the record %s at offset %d, want %d", record.Key, record.Offset, next)
			}
			next++
		}
	}
}

func TestALogIsRepairedAfterACrash(t *testing.T) {
	nothing := func(*site) {}
	// Each log has the segments 0, 4 and 8, and ends at 12. before and after are relative to the crash.
	for name, test := range map[string]struct {
		before, after func(*site)
		start, end    int64
	}{
		"whole":                    {nothing, nothing, 0, 12},
		"a batch is cut short":     {nothing, func(s *site) { s.resize("8.dat", -1) }, 0, 10},
		"a header is cut short":    {nothing, func(s *site) { s.resize("8.dat", 5) }, 0, 12},
		"zeros follow":             {nothing, func(s *site) { s.resize("8.dat", 4096) }, 0, 12},
		"a new segment is empty":   {nothing, func(s *site) { s.write("12.dat", "") }, 0, 12},
		"a new segment is garbage": {nothing, func(s *site) { s.write("12.dat", strings.Repeat("x", 99)) }, 0, 12},
		"an index is behind":       {nothing, func(s *site) { s.resize("8.idx", -20) }, 0, 12},
		"the snapshot is torn":     {nothing, func(s *site) { s.write(snapshotName, `{"vers`) }, 0, 12},
		"trimmed by a segment":     {func(s *site) { s.trim(4) }, nothing, 4, 12},
		"trimmed inside a segment": {func(s *site) { s.trim(7) }, nothing, 4, 12},
		"a batch ends in zeros": {nothing, func(s *site) {
			s.resize("8.dat", -2*valueBytes)
			s.resize("8.dat", 2*valueBytes)
		}, 0, 10},
		"trimmed, and the rest is torn": {
			func(s *site) { s.trim(8) }, func(s *site) { s.resize("8.dat", -3*valueBytes) }, 8, 8,
		},
		"an empty segment lies before the start": {
			func(s *site) { s.trim(4) }, func(s *site) { s.write("2.dat", "") }, 4, 12,
		},
		"a snapshot is from before the offsets began again": {nothing, func(s *site) {
			s.write(snapshotName, `{"version":1,"log_start_offset":6,"high_watermark":50,"segments":[{"size":9}]}`)
		}, 0, 12},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			s.produce(0, 12)
			test.before(s)
			s.crash()
			test.after(s)
			s.start()
			segments, err := listSegments(s.file(""))
			must(t, err)
			if described := readSnapshot(s.file(snapshotName)).Segments; !slices.Equal(described, segments) {
				t.Errorf("the snapshot has the segments %v, and the folder %v", described, segments)
			}
			s.wantLog(test.start, test.end)

			s.produce(test.end, test.end+6)
			s.wantLog(test.start, test.end+6)
			s.crash()
			s.start()
			s.wantLog(test.start, test.end+6)
		})
	}
}

func TestACleanStopKeepsAStartInsideASegment(t *testing.T) {
	s := newSite(t)
	s.produce(0, 8)
	s.trim(5)
	s.stop()
	s.start()
	s.wantLog(5, 8)
}

// Only a snapshot can tell kfake of a start inside a segment. If this test fails after an upgrade, kfake ignores the
// snapshots that this package writes, and a start after a crash takes as much memory as the log is long.
func TestKfakeLoadsFromTheSnapshot(t *testing.T) {
	s := newSite(t)
	s.produce(0, 12)
	s.crash()
	snapshotPartitions(s.dir, quiet)
	marked := readSnapshot(s.file(snapshotName))
	marked.Start = 3
	text, err := json.Marshal(marked)
	must(t, err)
	s.write(snapshotName, string(text))
	s.start()
	s.wantLog(3, 12)
}
