package release

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/client/kafka"
	"github.com/tracefold/tracefold/internal/pipeline/catalog"
	"github.com/tracefold/tracefold/internal/pipeline/held"
)

// topic is a held topic in memory, with a clock and the steps of a Releaser.
type topic struct {
	random  *rand.Rand
	now     time.Time
	tenants map[string]catalog.Tenant
	blocked []string

	records []*kgo.Record
	commit  kafka.Commit
	lines   *lines
	// released counts how often each offset was released, and reads the records that were read for that.
	released map[int64]int
	reads    int
}

func newTopic(seed uint64) *topic {
	return &topic{
		random:   rand.New(rand.NewPCG(seed, 0)),
		now:      time.Unix(1_800_000_000, 0),
		tenants:  map[string]catalog.Tenant{},
		released: map[int64]int{},
	}
}

func (h *topic) hold(count int, pointer avro.Pointer) {
	for range count {
		value := avro.Pointers.Append(nil, &pointer)
		h.records = append(h.records, &kgo.Record{Offset: int64(len(h.records)), Value: value})
	}
}

func (h *topic) step() {
	h.now = h.now.Add(interval)
	if h.lines == nil {
		h.lines = newLines(h.commit.Offset, func(projectID string) catalog.Tenant { return h.tenants[projectID] })
	}
	h.lines.count(h.records[h.lines.counted:], held.ProgressOf(h.commit))
	h.lines.beginStep(h.blocked, h.now)
	for from, found := h.lines.nextTurn(); found; from, found = h.lines.nextTurn() {
		for goesOn := true; goesOn && from < h.lines.counted; {
			fetched := h.records[from:min(from+1+h.random.Int64N(20), h.lines.counted)]
			var due []*kgo.Record
			due, goesOn = h.lines.take(from, fetched)
			for _, record := range due {
				h.released[record.Offset]++
			}
			h.reads += len(fetched)
			from += int64(len(fetched))
		}
	}
	h.commit = h.lines.progress().Commit()
}

func (h *topic) releasedEvents(projectID string) (total int) {
	for offset, times := range h.released {
		if name, events := read(h.records[offset]); name.ProjectID == projectID {
			total += times * events
		}
	}
	return total
}

func TestEveryPointerIsReleasedOnceAndOnlyWhenItMay(t *testing.T) {
	kinds := []string{avro.KindSpans, avro.KindScore, avro.KindRunItems}
	for seed := range uint64(100) {
		h := newTopic(seed)
		for range 40 {
			project := fmt.Sprint("p", h.random.IntN(4))
			switch h.random.IntN(8) {
			case 0:
				h.tenants[project] = catalog.Tenant{Paused: h.random.IntN(2) == 0, Throttle: float64(h.random.IntN(9))}
			case 1:
				h.blocked = [][]string{nil, {row.Scores}, {row.EventsFull}}[h.random.IntN(3)]
			case 2:
				h.lines = nil
			default:
				kind := kinds[h.random.IntN(len(kinds))]
				h.hold(h.random.IntN(9), avro.Pointer{ProjectID: project, Kind: kind, Force: h.random.IntN(5) == 0})
			}
			before := h.releasedEvents(project)
			h.step()
			if h.tenants[project].Paused && h.releasedEvents(project) != before {
				t.Fatalf("seed %d: a paused tenant's pointer was released", seed)
			}
			if got, want := held.ProgressOf(h.commit).Held, int64(len(h.records)-len(h.released)); got != want {
				t.Fatalf("seed %d: the commit counts %d held pointers of %d", seed, got, want)
			}
		}
		clear(h.tenants)
		h.blocked = nil
		h.step()
		for _, record := range h.records {
			if times := h.released[record.Offset]; times != 1 || h.commit.Offset != int64(len(h.records)) {
				t.Fatalf("seed %d: offset %d was released %d times (%v)", seed, record.Offset, times, h.commit)
			}
		}
	}
}

func TestThrottlesAreKeptWithoutReadingTheBacklogAgain(t *testing.T) {
	h := newTopic(1)
	h.tenants["paused"] = catalog.Tenant{Paused: true}
	h.tenants["flood"] = catalog.Tenant{Throttle: 100}
	h.tenants["trickle"] = catalog.Tenant{Throttle: 100}
	h.hold(5000, avro.Pointer{ProjectID: "paused", Kind: avro.KindSpans})
	h.hold(5000, avro.Pointer{ProjectID: "flood", Kind: avro.KindSpans, Events: 7})
	const seconds = 30
	for range seconds * time.Second / interval {
		h.hold(1, avro.Pointer{ProjectID: "trickle", Kind: avro.KindScore})
		h.step()
	}
	if got := h.releasedEvents("flood"); got < 100*seconds || got > 100*(seconds+savedSeconds) {
		t.Errorf("%d events of the flood were released in %d s", got, seconds)
	}
	if got := h.releasedEvents("trickle"); got != 2*seconds || h.reads > 2000 {
		t.Errorf("%d events of the trickle were released, and %d records were read", got, h.reads)
	}
}

func TestATableWaitsForItsWriter(t *testing.T) {
	h := newTopic(1)
	h.blocked = []string{row.EventsFull}
	for _, kind := range []string{avro.KindLogs, avro.KindRunItems, avro.KindScore} {
		h.hold(1, avro.Pointer{ProjectID: "p", Kind: kind})
	}
	h.step()
	if len(h.released) != 1 || h.released[2] != 1 {
		t.Errorf("the released offsets are %v", h.released)
	}

	var w writers
	for i, look := range []struct {
		after          time.Duration
		committed, end int64
		works          bool
	}{
		{0, 5, 9, false},
		{time.Second, 6, 9, true},
		{stalledAfter / 2, 6, 9, true},
		{stalledAfter / 2, 6, 9, false},
		{time.Hour, 7, 9, false},
		{time.Second, 9, 9, true},
	} {
		h.now = h.now.Add(look.after)
		positions := map[int32]kafka.Position{0: {}, 1: {Committed: look.committed, End: look.end}}
		if got := w.observe(row.Scores, positions, h.now); got != look.works {
			t.Errorf("at look %d, the writer works: %v", i, got)
		}
	}
}
