package sim

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing/synctest"
	"time"
)

var (
	errInjected = errors.New("the simulation has failed this call")
	errDead     = errors.New("the process has died")
)

// scheduler makes everything happen one step at a time, in an order that depends only on its seed.
//
// The pipeline's goroutines reach a store only through process.call, which parks them. Once all are blocked, the
// scheduler sorts the new calls by name and draws a time for each. It then takes the earliest step, which may wake
// goroutines that run until they block again. So only the scheduler's goroutine touches the stores and the random
// numbers, and neither needs a lock.
type scheduler struct {
	random *rand.Rand
	start  time.Time
	// steps are sorted with the earliest last.
	steps []step
	trace []traceLine

	// woken has a value when a goroutine has parked a call or queued a record.
	woken chan struct{}
	// mu guards parked, and what each process has queued.
	mu     sync.Mutex
	parked []*call
}

type step struct {
	at  time.Time
	run func()
}

// traceLine is one step that has been taken. Only a failed schedule's lines are ever formatted.
type traceLine struct {
	at        time.Duration
	who, what string
	// describe, if set, gives the text in place of what.
	describe func() string
}

// store names a server that can have an outage.
type store int

const (
	kafkaStore store = iota
	clickHouseStore
	bucketStore
	postgresStore
	storeCount
)

// call is one request to a store, while its goroutine waits for the answer.
type call struct {
	store store
	// name says what is asked. It must not depend on the order of a map.
	name  string
	write bool
	// apply reads or changes the store. applyPartly, if set, is what a write that fails halfway leaves.
	apply       func() error
	applyPartly func()
	// inserts names a trace of which the call inserts a row, if it does.
	inserts rowID

	process *process
	ctx     context.Context
	// sortKey is the name without its random ids, and with whatever else tells the call from others of that name.
	sortKey string
	answer  chan error
}

func newScheduler(seed uint64) *scheduler {
	return &scheduler{random: rand.New(rand.NewPCG(seed, 0)), start: time.Now(), woken: make(chan struct{}, 1)}
}

// after schedules a step. Steps with the same time keep their order.
func (s *scheduler) after(delay time.Duration, run func()) {
	at := time.Now().Add(delay)
	index, _ := slices.BinarySearchFunc(s.steps, at, func(other step, at time.Time) int { return at.Compare(other.at) })
	s.steps = slices.Insert(s.steps, index, step{at, run})
}

// every takes a step again and again, after random pauses of up to limit.
func (s *scheduler) every(limit time.Duration, run func()) {
	s.after(s.upTo(limit), func() {
		run()
		s.every(limit, run)
	})
}

// upTo draws a duration. It is exact to the nanosecond, so that a step does not coincide with a timer of the pipeline.
func (s *scheduler) upTo(limit time.Duration) time.Duration {
	return time.Duration(1 + s.random.Int64N(int64(limit)))
}

func (s *scheduler) chance(probability float64) bool { return s.random.Float64() < probability }

func pick[T any](s *scheduler, choices ...T) T { return choices[s.random.IntN(len(choices))] }

func (s *scheduler) note(who, what string) {
	s.trace = append(s.trace, traceLine{at: time.Since(s.start), who: who, what: what})
}

func (s *scheduler) noteLazily(who string, describe func() string) {
	s.trace = append(s.trace, traceLine{at: time.Since(s.start), who: who, describe: describe})
}

func (s *scheduler) wake() {
	select {
	case s.woken <- struct{}{}:
	default:
	}
}

// run takes steps until done. It calls admit whenever all goroutines are blocked, to schedule what they wait for.
func (s *scheduler) run(admit func(), done func() bool) {
	timer := time.NewTimer(time.Hour)
	defer timer.Stop()
	for !done() {
		synctest.Wait()
		select {
		case <-s.woken:
		default:
		}
		admit()
		next := s.steps[len(s.steps)-1]
		timer.Reset(time.Until(next.at))
		select {
		case <-s.woken:
		case <-timer.C:
			s.steps = s.steps[:len(s.steps)-1]
			next.run()
		}
	}
}

// park blocks until the scheduler has answered a call, or ctx has ended. A call that is given up has no effect.
func (s *scheduler) park(ctx context.Context, c *call) error {
	c.ctx = ctx
	c.answer = make(chan error, 1)
	s.mu.Lock()
	s.parked = append(s.parked, c)
	s.mu.Unlock()
	s.wake()
	select {
	case err := <-c.answer:
		return err
	case <-ctx.Done():
		return ctx.Err()
	case <-c.process.killed:
		return errDead
	}
}

// takeParked returns the calls that were parked since the last step, in a fixed order. Calls that cannot be told apart
// form one group, and must share one fate.
func (s *scheduler) takeParked() (groups [][]*call) {
	s.mu.Lock()
	calls := slices.DeleteFunc(s.parked, (*call).abandoned)
	s.parked = nil
	s.mu.Unlock()
	compare := func(a, b *call) int {
		return cmp.Or(cmp.Compare(a.process.name, b.process.name), cmp.Compare(a.sortKey, b.sortKey))
	}
	slices.SortFunc(calls, compare)
	for i, c := range calls {
		if i == 0 || compare(calls[i-1], c) != 0 {
			groups = append(groups, nil)
		}
		groups[len(groups)-1] = append(groups[len(groups)-1], c)
	}
	return groups
}

func (c *call) abandoned() bool { return c.ctx.Err() != nil || c.process.dead() }

var uuidPattern = regexp.MustCompile(`[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}`)

// formatTrace numbers the random ids in the order in which they appear, so that one seed always gives one text.
func (s *scheduler) formatTrace() string {
	var text strings.Builder
	for _, line := range s.trace {
		if line.describe != nil {
			line.what = line.describe()
		}
		fmt.Fprintf(&text, "%11.6f  %-22s %s\n", line.at.Seconds(), line.who, line.what)
	}
	numbers := map[string]int{}
	return uuidPattern.ReplaceAllStringFunc(text.String(), func(id string) string {
		if numbers[id] == 0 {
			numbers[id] = len(numbers) + 1
		}
		return fmt.Sprint("#", numbers[id])
	})
}
