package lanes

import (
	"math"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/client/kafka"
	"github.com/tracefold/tracefold/internal/pipeline/catalog"
)

const names = kafka.Names("t.")

// bench is a router with a clock and a catalog of its own.
type bench struct {
	*Router
	t        *testing.T
	now      time.Time
	orders   map[string]catalog.Tenant
	projects int
	offset   int64
}

func (b *bench) Tenant(projectID string) catalog.Tenant { return b.orders[projectID] }
func (b *bench) ProjectCount() int                      { return b.projects }

func newBench(t *testing.T, config Config) *bench {
	b := &bench{t: t, now: time.Unix(1_800_000_000, 0), orders: map[string]catalog.Tenant{}, projects: 3}
	config.Names, config.Orders, config.Peers = names, b, func() int { return 2 }
	b.Router = New(config)
	return b
}

func (b *bench) sendEntity(project, id string, bytes int64) string {
	pointers := []*avro.Pointer{{ProjectID: project, EntityID: id, Size: bytes, Events: 10}}
	topic := b.Route(project, true, pointers, b.now)
	b.offset++
	b.Sent(project, pointers, []*kgo.Record{{Topic: topic, Offset: b.offset}}, b.now)
	return topic
}

// flood sends megabytes in small entities, and returns where the last went.
func (b *bench) flood(project string, megabytes int) (topic string) {
	for range 100 * megabytes {
		topic = b.sendEntity(project, "small", 10<<10)
	}
	return topic
}

func (b *bench) pass(d time.Duration) {
	for end := b.now.Add(d); b.now.Before(end); b.now = b.now.Add(pollInterval) {
		b.review(b.now)
	}
}

func (b *bench) commitAll() {
	for lane := range b.backlogs {
		b.committed(lane, map[int32]kafka.Commit{0: {Offset: math.MaxInt64}})
	}
}

func (b *bench) want(what, got, want string) {
	b.t.Helper()
	if got != want {
		b.t.Errorf("%s went to %s, want %s", what, got, want)
	}
}

func TestAFloodMovesAndComesBackWhenCalm(t *testing.T) {
	b := newBench(t, Config{})
	b.flood("quiet", 1)
	b.want("a flood", b.flood("noisy", 20), names.Overflow())
	b.want("its neighbour", b.flood("quiet", 1), names.Pointers())
	b.pass(3 * calmFor)
	b.want("a flood that is not worked off", b.flood("noisy", 1), names.Overflow())
	if busiest := b.Busiest(1, b.now); busiest[0].ProjectID != "noisy" || busiest[0].Reason != ReasonFlood {
		t.Errorf("reported %+v", busiest)
	}
	b.commitAll()
	b.pass(calmFor + time.Second)
	b.want("a tenant that has calmed down", b.flood("noisy", 1), names.Pointers())
}

func TestALoneTenantStaysUnlessOthersCouldGetStuckBehindIt(t *testing.T) {
	for projects, want := range map[int]string{1: names.Pointers(), 2: names.Overflow()} {
		b := newBench(t, Config{})
		b.projects = projects
		b.want("a burst", b.flood("lone", 50), names.Pointers())
		b.pass(toleratedAlone + time.Second)
		b.want("a lasting flood", b.flood("lone", 1), want)
	}
}

func TestATenantWhoseFewBytesTakeMuchCPUMoves(t *testing.T) {
	b := newBench(t, Config{})
	b.flood("quiet", 1)
	b.Charge("slow", 3*time.Second, 0, b.now)
	b.want("slow requests", b.sendEntity("slow", "e", 1000), names.Overflow())
	b.want("their neighbour", b.flood("quiet", 1), names.Pointers())
	if busiest := b.Busiest(1, b.now); busiest[0].ProjectID != "slow" || busiest[0].Reason != "cpu" {
		t.Errorf("reported %+v", busiest)
	}
}

func TestOrdersAndSettingsComeFirst(t *testing.T) {
	b := newBench(t, Config{SecondaryOTLP: []string{"listed"}, SecondaryBatch: []string{"other protocol"}})
	b.orders["paused"], b.orders["pinned"] = catalog.Tenant{Paused: true}, catalog.Tenant{Lane: catalog.MainLane}
	b.orders["slowed"] = catalog.Tenant{Throttle: 5, Lane: catalog.MainLane}
	b.Throttled("throttled", b.now)
	for project, want := range map[string]string{
		"paused": names.Held(), "listed": names.Overflow(), "throttled": names.Overflow(),
		"other protocol": names.Pointers(), "slowed": names.Held(),
	} {
		b.want(project, b.flood(project, 1), want)
	}
	b.want("a pinned flood", b.flood("pinned", 40), names.Pointers())

	manual := newBench(t, Config{Manual: true})
	manual.flood("quiet", 1)
	manual.want("a flood with lanes off", manual.flood("noisy", 20), names.Pointers())
}

func TestAQuotaIsSharedBetweenProcesses(t *testing.T) {
	b := newBench(t, Config{})
	b.orders["p"] = catalog.Tenant{Quota: 200}
	taken := 0
	for range 1000 {
		if b.Admit("p", b.now) == 0 {
			b.sendEntity("p", "e", 1)
			taken += 10
		}
		b.now = b.now.Add(10 * time.Millisecond)
	}
	if taken < 1000 || taken > 1110 {
		t.Errorf("one of two processes took %d events in 10 s", taken)
	}
	if b.Admit("free", b.now) != 0 {
		t.Error("a tenant without a quota must wait")
	}
}

func TestAnOutageTakesBoundedMemory(t *testing.T) {
	b := newBench(t, Config{Manual: true})
	for range 10 * maxSlices {
		b.sendEntity("p", "e", 1)
		b.pass(time.Second)
	}
	held := len(b.backlogs[mainLane].slices)
	b.commitAll()
	b.pass(forgetAfter + time.Second)
	if held > maxSlices || b.backlogs[mainLane].bytes != 0 || len(b.tenants) != 0 {
		t.Errorf("%d slices, then %d bytes and %d tenants", held, b.backlogs[mainLane].bytes, len(b.tenants))
	}
}
