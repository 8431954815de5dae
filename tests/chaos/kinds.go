package main

import (
	"context"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/tracefold/tracefold/testenv"
)

// These are the targets of faults, beside the nodes.
const (
	kafkaServer      = "Kafka"
	clickHouseServer = "ClickHouse"
	s3Server         = "S3"
	// The operator runs one long command at a time, and the editor makes one set of edits at a time.
	operator = "operator"
	editor   = "editor"
	// pauses is the target of a pause and of a replay, which is refused for a paused tenant.
	pauses = "pauses"
)

// pastSession is longer than the 10 s after which Kafka gives a silent member's partitions to others. A freeze lasts
// up to twice this, so that its successors' work can get through all later stages before it wakes.
const pastSession = 13 * time.Second

// action brings a fault about and undoes it.
type action func(r *round, ctx context.Context, f *fault) error

// kind is a sort of fault. What people and operators do counts as a fault too.
type kind struct {
	name string
	// weight says how often it comes again, compared with the others. A kind without one comes once in a round.
	weight int
	// A fault takes one of oneOf as a target, and all of allOf.
	oneOf, allOf []string
	// A fault lasts from shortest to twice that.
	shortest      time.Duration
	needsLangfuse bool
	revives       revival
	run           action
}

// revival says which deleted rows a fault may bring back, until the purger has removed them again.
type revival int

const (
	noRows revival = iota
	// rowsInFlight are those that a stage had in hand when it lost its partitions unawares.
	rowsInFlight
	allRows
)

// fault is one planned disturbance.
type fault struct {
	kind
	// targets are what no other fault may touch meanwhile.
	targets []string
	// keepsOrder says that it neither overtakes another fault nor is overtaken.
	keepsOrder bool
	// duration is how long it lasts, without the time to recover.
	duration time.Duration
	// random makes whatever other choices there are.
	random *rand.Rand
}

func (k kind) newFault(random *rand.Rand) fault {
	f := fault{kind: k, random: rand.New(rand.NewPCG(random.Uint64(), 0))}
	if len(k.oneOf) > 0 {
		f.targets = []string{pick(random, k.oneOf...)}
	}
	f.targets = append(f.targets, k.allOf...)
	f.duration = k.shortest + time.Duration(random.Int64N(int64(k.shortest)+1))
	return f
}

func allKinds() []kind {
	return slices.Concat(nodeKinds(), serverKinds(), userKinds(), operatorKinds())
}

// nodeKinds gives small weights to the kinds that stall a stage for a whole session.
func nodeKinds() []kind {
	kinds := []kind{
		{name: "member leaves", weight: 6, oneOf: residents, shortest: time.Second, run: (*round).leave},
		{name: "member joins", weight: 3, oneOf: []string{visitor}, shortest: 4 * time.Second, run: (*round).join},
	}
	for _, role := range []string{"api", "processor", "writer", "propagation", "feed"} {
		nodes := residentsWith(role)
		kinds = append(kinds,
			kind{name: "kill -9 " + role, weight: 2, oneOf: nodes, shortest: time.Second / 2, run: (*round).killNode})
		// A frozen API would only hold up its clients, who have no time-out.
		hasAPI := func(roles string) bool { return strings.Contains(roles, "api") }
		nodes = slices.DeleteFunc(slices.Clone(nodes), hasAPI)
		if len(nodes) > 0 {
			kinds = append(kinds, kind{
				name: "freeze " + role, weight: 2, oneOf: nodes, shortest: pastSession, revives: rowsInFlight,
				run: (*round).freeze,
			})
		}
	}
	return kinds
}

func serverKinds() []kind {
	var kinds []kind
	add := func(name string, weight int, server string, shortest time.Duration, run action) {
		kinds = append(kinds, kind{name: name, weight: weight, oneOf: []string{server}, shortest: shortest, run: run})
	}
	add("kill -9 Kafka", 1, kafkaServer, time.Second, (*round).killKafka)
	add("kill -9 ClickHouse", 2, clickHouseServer, 3*time.Second, (*round).killClickHouse)
	add("kill -9 S3", 1, s3Server, time.Second, (*round).killS3)
	add("S3 throttles", 2, s3Server, 2*time.Second, spoilWrites(testenv.SlowDown))
	add("S3 refuses writes", 2, s3Server, time.Second, spoilWrites(testenv.AccessDenied))
	add("ClickHouse refuses writes", 2, clickHouseServer, 2*time.Second, (*round).refuseWrites)
	// Only here does the engine fail a write that the disk has refused. See docs/reference/formats/tables.md.
	if runtime.GOOS == "linux" && runtime.GOARCH == "amd64" {
		add("ClickHouse's disk fills", 2, clickHouseServer, 2*time.Second, (*round).fillDisk)
	}
	for _, server := range []string{kafkaServer, clickHouseServer, s3Server} {
		add("cut "+server+" before a write", 2, server, 700*time.Millisecond, spoilWrites(testenv.CutBefore))
		add("cut "+server+" after a write", 4, server, 700*time.Millisecond, spoilWrites(testenv.CutAfter))
	}
	return kinds
}

func userKinds() []kind {
	return []kind{
		{name: "delete traces", weight: 3, run: (*round).deleteTraces},
		{name: "delete users", weight: 2, run: (*round).deleteUsers},
		{name: "delete scores", weight: 2, run: (*round).deleteScores},
		{
			name: "delete while inserts are retried", weight: 2, allOf: []string{clickHouseServer},
			shortest: 3 * time.Second, run: (*round).deleteDuringRetries,
		},
		{name: "edit", weight: 6, allOf: []string{editor}, needsLangfuse: true, run: (*round).edit},
	}
}

// operatorKinds has each loss come once, because its recovery sends all events of the last ten minutes again.
func operatorKinds() []kind {
	return []kind{
		{name: "pause a tenant", weight: 2, allOf: []string{pauses}, shortest: 4 * time.Second, run: (*round).pause},
		{name: "replay", weight: 1, allOf: []string{operator, editor, pauses}, run: afterEdits((*round).replay)},
		{name: "rewind", weight: 1, allOf: []string{operator, editor}, run: afterEdits((*round).rewind)},
		{name: "reprice", weight: 1, allOf: []string{operator, editor}, run: afterEdits((*round).reprice)},
		{
			name: "restore ClickHouse with the stages stopped", revives: allRows, run: (*round).restoreWhileStopped,
			allOf: slices.Concat([]string{operator, editor, clickHouseServer, visitor}, stageResidents()),
		},
		{
			name: "restore ClickHouse with the stages running", revives: allRows, run: (*round).restoreWhileRunning,
			allOf: []string{operator, editor, clickHouseServer},
		},
		{name: "wipe Kafka", allOf: []string{operator, kafkaServer}, revives: rowsInFlight, run: (*round).wipeKafka},
	}
}

// longOutage is the only fault of a round that shows how the pipeline waits for ClickHouse.
func longOutage(duration time.Duration) fault {
	outage := kind{name: "kill -9 ClickHouse", oneOf: []string{clickHouseServer}, run: (*round).killClickHouse}
	f := outage.newFault(rand.New(rand.NewPCG(0, 0)))
	f.duration = duration
	return f
}
