// Package sim runs the real processor, writers, propagation, feed and deletion over in-memory stores, on a fake clock.
//
// A schedule is one run: some seconds of traffic, with faults, deletions, edits and operators' actions, and then the
// time that the pipeline needs to settle. All of it is drawn from one seed. The checks compare the tables with what
// model.go expects of the events, which is worked out without the pipeline's code.
package sim

import (
	"cmp"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/tracefold/tracefold/internal/client/kafka"
	"github.com/tracefold/tracefold/internal/client/objstore"
	"github.com/tracefold/tracefold/internal/pipeline/deletion"
)

const (
	// trafficTime is how long events are sent and faults strike.
	trafficTime = 20 * time.Second
	// settleLimit is how long the pipeline may then take to come to rest.
	settleLimit = 10 * time.Minute
)

// world is all the state of one schedule.
type world struct {
	*scheduler
	plant plant

	// calm says that the schedule has no faults and no operator, and besideLangfuse that people can edit rows.
	calm, besideLangfuse bool
	hasFeed              bool
	eraseAfter           time.Duration
	traceLimits          traceLimits
	rates                faultRates
	downUntil            [storeCount]time.Time
	// linger is how long each topic's records may wait for a batch.
	linger map[string]time.Duration

	processes []*process
	// lives counts the processes that each role has had.
	lives   map[string]int
	running sync.WaitGroup
	// The scheduler's mutex guards reports, and idNumbers, which numbers the random names of objects.
	reports   []report
	idNumbers map[string]int

	broker     broker
	catalogLog *partition
	groups     []*group
	// logsChanged says that a member may have new records to take.
	logsChanged     bool
	recordsUnderWay int
	// discarded holds the offsets of the dead letters that are closed.
	discarded map[int64]bool

	objects *objstore.Memory
	tables  map[string]table
	blocks  uint64
	markers markers

	model
	clients
	checker
}

// result is what a schedule has come to.
type result struct {
	// violation is nil if every check has passed.
	violation *violation
	// trace formats every step.
	trace func() string
	steps int
}

// setup is what a test chooses of a schedule.
type setup struct {
	seed  uint64
	plant plant
	// rates, if set, take the place of those that the schedule draws.
	rates *faultRates
}

// simulate runs one schedule. It must be called in a synctest bubble.
func simulate(chosen setup) result {
	// The clock starts at midnight on the first of a month, and some events are dated a day earlier.
	time.Sleep(14*24*time.Hour + 12*time.Hour)
	w := newWorld(chosen)
	w.startRoles()
	w.startClients()
	if !w.calm {
		w.startDisruptions()
	}
	settled := false
	w.after(trafficTime, func() {
		w.note("", "THE FAULTS END")
		w.rates = faultRates{}
		w.every(time.Second, func() { settled = w.isSettled() })
	})
	w.after(trafficTime+settleLimit, func() {
		w.violate(commitLast, "the pipeline has not settled %v after the last fault: %s", settleLimit, w.unsettled())
	})
	w.run(w.admit, func() bool { return settled || w.violation != nil })
	if settled {
		w.checkSettled()
	}
	steps := len(w.trace)
	for _, p := range w.processes {
		if !p.dead() {
			p.kill()
		}
	}
	w.running.Wait()
	w.trace = w.trace[:steps]
	return result{violation: w.violation, trace: w.formatTrace, steps: steps}
}

func newWorld(chosen setup) *world {
	w := &world{
		scheduler:  newScheduler(chosen.seed),
		plant:      chosen.plant,
		linger:     map[string]time.Duration{},
		lives:      map[string]int{},
		idNumbers:  map[string]int{},
		broker:     broker{},
		catalogLog: &partition{topic: names.Catalog()},
		discarded:  map[int64]bool{},
		objects:    new(objstore.Memory),
		tables:     map[string]table{},
		markers:    markers{},
		checker:    newChecker(),
	}
	w.calm = w.chance(0.05)
	w.besideLangfuse = w.chance(0.3)
	// An erasure removes rows too. It must not hide, in every schedule, the rows that the last check has left.
	w.eraseAfter = pick(w.scheduler, 24*time.Hour, 24*time.Hour, w.upTo(trafficTime))
	if !w.calm {
		w.rates = *cmp.Or(chosen.rates, new(w.drawFaultRates()))
	}
	w.traceLimits = traceLimitsOf(chosen.seed)
	w.hasFeed = chosen.seed%2 == 1
	w.note("", fmt.Sprintf("seed %d, beside Langfuse %v, erase after %v, faults %+v, traces %+v",
		chosen.seed, w.besideLangfuse, w.eraseAfter, w.rates, w.traceLimits))

	for _, topic := range names.Topics() {
		w.broker.grow(topic, 1)
		w.linger[topic] = pick(w.scheduler, 20*time.Millisecond, 500*time.Millisecond, 4*time.Second)
	}
	w.partitions = 1 + w.random.IntN(2)
	for _, topic := range growingTopics() {
		w.broker.grow(topic, w.partitions)
	}
	w.broker.grow(names.Notices(), 1+w.random.IntN(2))
	if w.hasFeed {
		w.switchFeedOn()
	}
	return w
}

// growingTopics are in the order in which kafka.Names.Grow adds partitions.
func growingTopics() (topics []string) {
	for _, table := range kafka.Tables {
		topics = append(topics, names.Rows(table))
	}
	return append(topics, names.Overflow(), names.Pointers())
}

// admit schedules all that the goroutines have asked for since the last step.
func (w *world) admit() {
	for _, calls := range w.takeParked() {
		w.scheduleCalls(calls)
	}
	for _, p := range w.processes {
		w.scheduleRecords(p)
	}
	w.mu.Lock()
	reports := w.reports
	w.reports = nil
	w.mu.Unlock()
	slices.SortStableFunc(reports, func(a, b report) int { return cmp.Compare(a.process.name, b.process.name) })
	for _, r := range reports {
		r.run()
	}
	if !w.logsChanged {
		return
	}
	w.logsChanged = false
	for _, g := range w.groups {
		for _, m := range g.members {
			m.scheduleBatches()
		}
	}
}

func (w *world) commit(log *partition, commit kafka.Commit) {
	before := log.commit.Offset
	log.commit = commit
	w.checkCommit(log, before)
}

func (w *world) isSettled() bool { return w.unsettled() == "" }

// unsettled says what the pipeline or its clients are still at, if anything.
func (w *world) unsettled() string {
	if w.busyClients > 0 || w.recordsUnderWay > 0 || len(w.paused) > 0 || !w.broker.isDrained(names.Held()) {
		return "a client or a record is under way"
	}
	for _, g := range w.groups {
		for _, lane := range g.stage.Lanes() {
			if !w.broker.isDrained(lane.Topic) {
				return lane.Topic + " has records that are not committed"
			}
		}
		for _, m := range g.members {
			if len(m.unfinished) > 0 {
				return m.name + " has a batch that is not finished"
			}
		}
	}
	if len(w.requests(deletion.Inbox)) > 0 {
		return "a delete request has not been taken in"
	}
	for _, request := range w.requests(deletion.Open) {
		if request.Checked == 0 || w.erases() {
			return "a delete request is " + request.Status().State
		}
	}
	return ""
}

// erases reports whether deletions are erased within the schedule.
func (w *world) erases() bool { return w.eraseAfter <= trafficTime }
