package stage

import (
	"testing"
	"time"

	"github.com/tracefold/tracefold/internal/client/kafka"
)

const mib = 1 << 20

func TestTheOverflowLimitFollowsWhatIsCommittedInTime(t *testing.T) {
	tests := []struct {
		name                  string
		limit, inFlight, want int
		took                  time.Duration
	}{
		{"slow lowers it in proportion", 64 * mib, 80 * mib, 40 * mib, 2 * overflowTarget},
		{"slow halves it at most", 64 * mib, 64 * mib, 32 * mib, time.Minute},
		{"it has a floor", 9 * mib, 9 * mib, minOverflowLimit, time.Minute},
		{"quick raises it by a quarter at most", 16 * mib, 8 * mib, 20 * mib, time.Millisecond},
		{"quick with few bytes leaves it", 16 * mib, mib, 16 * mib, overflowTarget / 2},
		{"slow with many bytes of the main lane raises it", 16 * mib, 144 * mib, 20 * mib, 2 * overflowTarget},
	}
	for _, test := range tests {
		// A nanosecond of rounding may cost a byte.
		if got := nextOverflowLimit(test.limit, test.inFlight, test.took); got < test.want-1 || got > test.want {
			t.Errorf("%s: got %d, want %d", test.name, got, test.want)
		}
	}
}

func mainAndOverflow() lanes {
	return lanes{
		{Stage: kafka.Stage{Topic: "main"}, lastQueuedAt: time.Now()},
		{Stage: kafka.Stage{Topic: "overflow"}, overflowLimit: 16 * mib},
	}
}

func TestWhichBatchesMoveTheOverflowLimit(t *testing.T) {
	const ceiling = 18 * mib
	tests := []struct {
		name  string
		batch Batch
		want  int
	}{
		{"a batch of the overflow lane", Batch{Topic: "overflow"}, ceiling},
		{"a full batch of the main lane", Batch{Topic: "main", isFull: true}, ceiling},
		{"another batch of the main lane", Batch{Topic: "main"}, 16 * mib},
	}
	for _, test := range tests {
		all := mainAndOverflow()
		test.batch.takenAt = time.Now()
		test.batch.inFlightWhenTaken = 144 * mib
		all.limitOverflow(&test.batch, ceiling)
		if got := all[1].overflowLimit; got != test.want {
			t.Errorf("%s: got %d, want %d", test.name, got, test.want)
		}
	}
}

func TestTheMainLaneDoesNotLingerBesideABusyOverflowLane(t *testing.T) {
	all := mainAndOverflow()
	batching := Batching{LingerPerMiB: time.Second}
	if all.batchingOf(all[0], batching) != batching {
		t.Error("the main lane does not linger beside an idle overflow lane")
	}
	all[1].unfinished = 1
	if all.batchingOf(all[0], batching).LingerPerMiB != 0 || all.batchingOf(all[1], batching) != batching {
		t.Error("only the main lane should stop lingering")
	}
}
