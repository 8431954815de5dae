//go:build !quick

package sweeper

import (
	"context"
	"log/slog"
	"slices"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/client/kafka"
	"github.com/tracefold/tracefold/internal/client/objstore"
	"github.com/tracefold/tracefold/internal/embedded/broker"
	"github.com/tracefold/tracefold/internal/pipeline/raw"
	"github.com/tracefold/tracefold/internal/pipeline/stage"
	"github.com/tracefold/tracefold/testenv"
)

const day = 24 * time.Hour

var quiet = slog.New(slog.DiscardHandler)

type site struct {
	*Sweeper
	t *testing.T
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newSite(t *testing.T, config kafka.Config) site {
	config.Prefix = "test."
	cluster := must(kafka.Open(config, quiet))
	client := must(cluster.Client())
	t.Cleanup(client.Close)
	if err := cluster.CreateTopics(t.Context(), kadm.NewClient(client), 1); err != nil {
		t.Fatal(err)
	}
	return site{New(Config{
		Kafka: cluster, Raw: raw.Store{Objects: must(objstore.OpenDir(t.TempDir())), Prefix: "shared/"},
		Retention: 7 * day,
		Monitor:   stage.NewMonitor("sweeper", quiet, prometheus.NewRegistry()),
	}, client), t}
}

func embedded(_ *testing.T, dir string) (kafka.Config, func()) {
	b := must(broker.Start(dir, "secret", quiet))
	return kafka.Config{Brokers: []string{b.Address()}, DialEmbedded: broker.Dialer("secret")}, b.Close
}

func (s site) put(key string) string {
	if err := s.Raw.Objects.Put(s.t.Context(), key, []byte("x")); err != nil {
		s.t.Fatal(err)
	}
	return key
}

// send stores an object that arrived so long ago, and its pointer in a record that is so old.
func (s site) send(topic string, arrived, produced time.Duration) string {
	p := avro.Pointer{
		Object:  s.put(s.Raw.NewKey(raw.Events, "p", time.Now().Add(-arrived))),
		Arrival: row.TimeOf(time.Now().Add(-arrived)),
	}
	record := &kgo.Record{Topic: topic, Value: avro.Pointers.Append(nil, &p), Timestamp: time.Now().Add(-produced)}
	if err := kafka.Send(s.client, record)(s.t.Context()); err != nil {
		s.t.Fatal(err)
	}
	return p.Object
}

// sendLetter stores a copy that is so old, and a dead letter that names it.
func (s site) sendLetter(age time.Duration) string {
	key := s.put(s.Raw.NewKey(raw.Dead, "p", time.Now().Add(-age)))
	letter := avro.DeadLetter{Sources: []avro.Pointer{{Object: key}}}
	record := &kgo.Record{Topic: s.Kafka.DeadLetters(), Value: avro.DeadLetters.Append(nil, &letter)}
	if err := kafka.Send(s.client, record)(s.t.Context()); err != nil {
		s.t.Fatal(err)
	}
	return key
}

func (s site) commit(consumer kafka.Stage, offset int64) {
	offsets := kadm.Offsets{}
	offsets.AddOffset(consumer.Topic, 0, offset, -1)
	testenv.Eventually(s.t, time.Minute, func() error {
		return s.admin.CommitAllOffsets(s.t.Context(), consumer.Group, offsets)
	})
}

func (s site) expect(when string, consumer kafka.Stage, position kafka.Position, objects ...string) {
	s.t.Helper()
	if err := s.Sweep(s.t.Context(), time.Now()); err != nil {
		s.t.Fatal(err)
	}
	var left []string
	for key, err := range s.Raw.Objects.List(s.t.Context(), "") {
		left = append(left, must(key, err))
	}
	got := must(kafka.Positions(s.t.Context(), s.admin, consumer))[0]
	if got != position || !slices.Equal(left, slices.Sorted(slices.Values(objects))) {
		s.t.Fatalf("%s: got %+v and %v, want %+v and %v", when, got, left, position, objects)
	}
}

func TestOnlyWhatIsCommittedAndExpiredGoes(t *testing.T) {
	for name, start := range map[string]func(*testing.T) kafka.Config{
		"Apache Kafka": func(t *testing.T) kafka.Config { return kafka.Config{Brokers: testenv.Kafka(t).Brokers} },
		"embedded": func(t *testing.T) kafka.Config {
			config, stop := embedded(t, t.TempDir())
			t.Cleanup(stop)
			return config
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, start(t))
			main, held := s.Kafka.Stage(kafka.Processor), s.Kafka.Release()
			theirs, dead := s.put("shared/otel/2001/old.json"), s.sendLetter(30*day)
			// A stage has died between storing this copy and sending its letter.
			s.put(s.Raw.NewKey(raw.Dead, "p", time.Now().Add(-8*day)))
			oldest := s.send(main.Topic, 10*day, 10*day)
			old := s.send(main.Topic, 9*day, 9*day)
			fresh := s.send(main.Topic, day, day)
			paused := s.send(held.Topic, 8*day, time.Minute)
			s.expect("nothing committed", main, kafka.Position{End: 3}, theirs, dead, oldest, old, fresh, paused)
			s.commit(main, 1)
			s.expect("one committed", main, kafka.Position{Start: 1, Committed: 1, End: 3},
				theirs, dead, old, fresh, paused)
			s.commit(main, 3)
			s.expect("all committed", main, kafka.Position{Start: 2, Committed: 3, End: 3}, theirs, dead, fresh, paused)
			s.commit(held, 1)
			s.expect("nothing held", held, kafka.Position{Committed: 1, End: 1}, theirs, dead, fresh)

			rows := s.Kafka.Stage(kafka.Writer(row.Scores))
			for range 4 {
				if err := s.Raw.Objects.Delete(t.Context(), s.send(rows.Topic, 0, 0)); err != nil {
					t.Fatal(err)
				}
			}
			s.put(s.Raw.NewKey(raw.Rows, "p", time.Now().Add(-3*time.Hour)))
			large := s.put(s.Raw.NewKey(raw.Rows, "p", time.Now()))
			s.commit(rows, 2)
			s.expect("some rows stored", rows, kafka.Position{Start: 2, Committed: 2, End: 4},
				theirs, dead, fresh, large)
			s.commit(rows, 4)
			s.expect("all rows stored", rows, kafka.Position{Start: 3, Committed: 4, End: 4},
				theirs, dead, fresh, large)
		})
	}
}

func TestTheEmbeddedBrokerKeepsTheOffsetsOfAPartitionThatExpiredWhole(t *testing.T) {
	dir := t.TempDir()
	config, stop := embedded(t, dir)
	s := newSite(t, config)
	main := s.Kafka.Stage(kafka.Processor)
	s.send(main.Topic, 9*day, 9*day)
	s.commit(main, 1)
	s.expect("expired", main, kafka.Position{Start: 1, Committed: 1, End: 2})
	stop()

	config, stop = embedded(t, dir)
	t.Cleanup(stop)
	newSite(t, config).expect("after a restart", main, kafka.Position{Start: 1, Committed: 1, End: 2})
}

func TestAHeldPointerKeepsOnlyItsOwnObject(t *testing.T) {
	config, stop := embedded(t, t.TempDir())
	t.Cleanup(stop)
	s := newSite(t, config)
	main := s.Kafka.Stage(kafka.Processor)
	paused := s.send(s.Kafka.Held(), 20*day, 20*day)
	s.send(main.Topic, 20*day, 20*day)
	s.send(main.Topic, 9*day, 9*day)
	fresh := s.send(main.Topic, day, day)
	s.commit(main, 3)
	s.expect("one is held", main, kafka.Position{Start: 2, Committed: 3, End: 3}, paused, fresh)
}

func TestWhatAnOpenGapNeedsStays(t *testing.T) {
	config, stop := embedded(t, t.TempDir())
	t.Cleanup(stop)
	s := newSite(t, config)
	put := func(area string, age time.Duration) string {
		return s.put(s.Raw.NewKey(area, "p", time.Now().Add(-age)))
	}
	put(raw.Events, 12*day)
	inGap, lostLetter := put(raw.Events, 9*day), put(raw.Dead, 20*day)
	gaps := []time.Time{time.Now().Add(-10 * day)}
	s.OpenGaps = func(context.Context) ([]time.Time, error) { return gaps, nil }
	s.expect("the gap is open", s.Kafka.Release(), kafka.Position{}, inGap, lostLetter)
	gaps = nil
	s.expect("the gap is filled", s.Kafka.Release(), kafka.Position{})
}
