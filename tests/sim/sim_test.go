package sim

import (
	"context"
	"flag"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/tracefold/tracefold/internal/client/kafka"
	"github.com/tracefold/tracefold/internal/pipeline/raw"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the seed of the first schedule")
	schedules = flag.Int("schedules", 0, "how many schedules to run; with 1, its whole trace is printed")
	keepGoing = flag.Bool("keep-going", false, "report every schedule that fails, without its trace")
)

func TestMain(m *testing.M) {
	// A schedule leaves much garbage and keeps little.
	debug.SetGCPercent(800)
	useCompressors()
	goleak.VerifyTestMain(m)
}

// useCompressors has the process-wide zstd encoders make their channels now. One that was made in a bubble could not be
// used in the next.
func useCompressors() {
	ctx := context.Background()
	direct := func(_ context.Context, _ string, _ bool, apply func()) error {
		apply()
		return nil
	}
	opened, err := openCatalog(ctx, &catalogTopic{log: new(partition), call: direct})
	must(err)
	defer opened.Close()
	must(opened.GrowPartitionCount(ctx, 1))
	object := raw.Store{}.NewObject(raw.Events, "p", time.Now())
	object.Add(&new(delivery).pointer, []byte("x"))
}

func runSchedule(t *testing.T, chosen setup) (outcome result) {
	synctest.Test(t, func(*testing.T) { outcome = simulate(chosen) })
	return outcome
}

// eachSeed calls try for count seeds, on all cores, until it returns false. Every seed below that one has been tried.
func eachSeed(t *testing.T, count int, try func(t *testing.T, seed uint64) bool) {
	var next atomic.Int64
	var stopped atomic.Bool
	var workers sync.WaitGroup
	for range runtime.GOMAXPROCS(0) {
		workers.Go(func() {
			t.Run("worker", func(t *testing.T) {
				for !stopped.Load() {
					index := next.Add(1) - 1
					if index >= int64(count) {
						return
					}
					if !try(t, *firstSeed+uint64(index)) {
						stopped.Store(true)
					}
				}
			})
		})
	}
	workers.Wait()
}

func countOf(full, short int) int {
	switch {
	case *schedules > 0:
		return *schedules
	case testing.Short():
		return short
	default:
		return full
	}
}

func TestSchedules(t *testing.T) {
	var ran, steps atomic.Int64
	began := time.Now()
	eachSeed(t, countOf(500, 100), func(t *testing.T, seed uint64) bool {
		outcome := runSchedule(t, setup{seed: seed})
		ran.Add(1)
		steps.Add(int64(outcome.steps))
		if *schedules == 1 {
			fmt.Fprint(os.Stdout, outcome.trace())
		}
		if outcome.violation == nil {
			return true
		}
		t.Errorf("seed %d: %s\nSee every step with: make sim SEED=%[1]d SCHEDULES=1", seed, outcome.violation)
		if !*keepGoing && *schedules != 1 {
			t.Log("The last steps:\n" + lastLines(outcome.trace(), 60))
		}
		return *keepGoing
	})
	t.Logf("%d schedules of %d steps in all, %.0f a minute",
		ran.Load(), steps.Load(), float64(ran.Load())/time.Since(began).Minutes())
}

func lastLines(text string, count int) string {
	lines := strings.Split(text, "\n")
	return strings.Join(lines[max(len(lines)-count, 0):], "\n")
}

func TestASeedRepeatsItsSchedule(t *testing.T) {
	eachSeed(t, countOf(50, 10), func(t *testing.T, seed uint64) bool {
		first := strings.Split(runSchedule(t, setup{seed: seed}).trace(), "\n")
		second := strings.Split(runSchedule(t, setup{seed: seed}).trace(), "\n")
		for i := range min(len(first), len(second)) {
			if first[i] != second[i] {
				t.Errorf("seed %d: after\n%s\none run has\n%s\nand the other\n%s",
					seed, strings.Join(first[max(i-8, 0):i], "\n"), first[i], second[i])
				return *keepGoing
			}
		}
		return true
	})
}

func TestPlantedFaultsAreFound(t *testing.T) {
	slowWriters := &faultRates{overtake: 1, sluggish: kafka.Writer("")}
	slowProcessors := &faultRates{stall: 0.02, overtake: 1, sluggish: kafka.Processor}
	zombies := &faultRates{freeze: 0.06, sluggish: kafka.Processor}
	tests := []struct {
		planted plant
		breaks  []invariant
		// revealing are rates under which the fault shows in few schedules. A short run is given them.
		revealing *faultRates
	}{
		{deletionCheckedOnce, []invariant{deletedStaysGone}, slowProcessors},
		{lastCheckTooEarly, []invariant{deletedStaysGone}, slowWriters},
		{fenceIgnored, []invariant{rowsFollowEvents, oneLiveRow}, zombies},
		{commitBeforeStore, []invariant{commitLast}, nil},
		{lossUnreported, []invariant{deletedStaysGone, oneLiveRow}, nil},
		{removalUnannounced, []invariant{feedIsTheTable}, nil},
		{markersIgnored, []invariant{feedIsTheTable}, &faultRates{sluggish: "purge"}},
	}
	for _, test := range tests {
		t.Run(string(test.planted), func(t *testing.T) {
			chosen := setup{plant: test.planted}
			// Under drawn rates, the feed seldom reads a row between its deletion's notice and its removal.
			if testing.Short() || test.planted == markersIgnored {
				chosen.rates = test.revealing
			}
			for i := range 2000 {
				chosen.seed = *firstSeed + uint64(i)
				found := runSchedule(t, chosen).violation
				if found == nil || !slices.Contains(test.breaks, found.invariant) {
					continue
				}
				t.Logf("found in schedule %d, with seed %d: %s", i+1, chosen.seed, found)
				chosen.plant = noPlant
				if unplanted := runSchedule(t, chosen).violation; unplanted != nil {
					t.Errorf("that schedule fails without the fault too: %s", unplanted)
				}
				return
			}
			t.Error("no schedule has found it")
		})
	}
}
