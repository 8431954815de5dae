package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/tracefold/tracefold/internal/base/pace"
	"github.com/tracefold/tracefold/internal/client/kafka"
	"github.com/tracefold/tracefold/testenv"
)

const (
	// pastSession is longer than the 10 s after which Kafka gives a silent member's partitions to others. A freeze lasts
	// up to twice this, so that its successors' work can get through all later stages before it wakes.
	pastSession = 13 * time.Second
	// writeWait is how much longer a fault on writes lasts, if none has met it.
	writeWait = 20 * time.Second
)

// fault is one planned disturbance.
type fault struct {
	kind string
	// targets are the nodes and servers that it holds, against other faults.
	targets []string
	// hold is how long it lasts, without the time to recover.
	hold time.Duration
	// choice picks among whatever else there is to choose from.
	choice int
	run    action
}

// action brings a fault about and undoes it.
type action func(ctx context.Context, c *cluster, f fault) error

// errNoWrite says that a fault came and went unnoticed.
var errNoWrite = errors.New("no write met it")

// kind is a sort of fault.
type kind struct {
	name string
	// share is its weight among the others. The kinds that stall a stage for a whole session have small ones.
	share int
	// targets are those of which it takes one.
	targets []string
	// It lasts from least to twice that, and recovery is about how long its target stays busy afterwards.
	least, recovery time.Duration
	run             action
}

func kinds() []kind {
	all := []kind{
		{"kill -9 Kafka", 1, []string{kafkaServer}, time.Second, 12 * time.Second, killKafka},
		{"kill -9 ClickHouse", 2, []string{clickHouseServer}, 3 * time.Second, 2 * time.Second, killClickHouse},
		{"kill -9 S3", 1, []string{s3Server}, time.Second, 6 * time.Second, killS3},
		{"member leaves", 6, residents, time.Second, 4 * time.Second, leave},
		{"member joins", 3, []string{visitor}, 4 * time.Second, 4 * time.Second, join},
		{"S3 throttles", 2, []string{s3Server}, 2 * time.Second, 0, spoilWrites(testenv.SlowDown)},
		{"S3 refuses writes", 2, []string{s3Server}, time.Second, 0, spoilWrites(testenv.AccessDenied)},
		{"ClickHouse refuses writes", 3, []string{clickHouseServer}, 2 * time.Second, 2 * time.Second, lockTable},
	}
	for _, role := range []string{"api", "processor", "writer", "propagation"} {
		nodes := residentsWith(role)
		all = append(all, kind{"kill -9 " + role, 2, nodes, 500 * time.Millisecond, time.Second, killNode})
		if role != "api" {
			// A frozen API would only hold up its clients, who have no time-out.
			nodes = slices.DeleteFunc(slices.Clone(nodes), func(roles string) bool { return strings.Contains(roles, "api") })
			all = append(all, kind{"freeze " + role, 2, nodes, pastSession, time.Second, freeze})
		}
	}
	for _, server := range []string{kafkaServer, clickHouseServer, s3Server} {
		all = append(all,
			kind{"cut " + server + " before a write", 2, []string{server}, 700 * time.Millisecond, time.Second, spoilWrites(testenv.CutBefore)},
			kind{"cut " + server + " after a write", 4, []string{server}, 700 * time.Millisecond, time.Second, spoilWrites(testenv.CutAfter)})
	}
	return all
}

// plan returns count faults, to be started a gap apart. Every kind comes once before any comes again. Of those that
// are due, it prefers one whose target should be free by then, so that faults overlap instead of waiting.
func plan(kinds []kind, seed uint64, count int, gap time.Duration) []fault {
	r := rand.New(rand.NewPCG(seed, ^uint64(0)))
	faults, due, busyUntil := make([]fault, count), slices.Clone(kinds), map[string]time.Duration{}
	for i := range faults {
		if len(due) == 0 {
			for _, k := range kinds {
				due = append(due, slices.Repeat([]kind{k}, k.share)...)
			}
		}
		now := time.Duration(i) * gap
		var at int
		var target string
		for _, at = range r.Perm(len(due)) {
			if target = pick(r, due[at].targets...); busyUntil[target] <= now {
				break
			}
		}
		k := due[at]
		due = slices.Delete(due, at, at+1)
		faults[i] = fault{k.name, []string{target}, k.least + time.Duration(r.Int64N(int64(k.least))), r.IntN(1 << 20), k.run}
		busyUntil[target] = now + faults[i].hold + k.recovery
	}
	return faults
}

func killNode(ctx context.Context, c *cluster, f fault) error {
	n := c.nodes[f.targets[0]]
	n.kill()
	pace.Sleep(ctx, f.hold)
	return n.start(ctx)
}

func leave(ctx context.Context, c *cluster, f fault) error {
	n := c.nodes[f.targets[0]]
	n.stop()
	pace.Sleep(ctx, f.hold)
	return n.start(ctx)
}

func join(ctx context.Context, c *cluster, f fault) error {
	n := c.nodes[visitor]
	err := n.start(ctx)
	pace.Sleep(ctx, f.hold)
	n.stop()
	return err
}

func freeze(ctx context.Context, c *cluster, f fault) error {
	process := c.nodes[f.targets[0]].process
	process.Freeze()
	pace.Sleep(ctx, f.hold)
	process.Thaw()
	// The next fault must not take it before it has acted on what it had in hand.
	pace.Sleep(ctx, time.Second)
	return nil
}

func killKafka(ctx context.Context, c *cluster, f fault) error {
	c.Kafka.Kill()
	pace.Sleep(ctx, f.hold)
	c.Kafka.Start()
	return nil
}

func killS3(ctx context.Context, c *cluster, f fault) error {
	c.S3.Kill()
	pace.Sleep(ctx, f.hold)
	c.S3.Start()
	return nil
}

func killClickHouse(ctx context.Context, c *cluster, f fault) error {
	c.ClickHouse.Kill()
	pace.Sleep(ctx, f.hold)
	c.ClickHouse.Start()
	if c.unmerged.Load() {
		return c.stopMerges(ctx)
	}
	return nil
}

func spoilWrites(how testenv.WriteFault) action {
	return func(ctx context.Context, c *cluster, f fault) error {
		proxy := c.proxies[f.targets[0]]
		proxy.Set(how)
		defer proxy.Set(testenv.NoFault)
		return awaitFailedWrite(ctx, proxy, f.hold)
	}
}

// lockTable makes one table read-only. With events_core, an insert reaches events_full and fails in its view.
func lockTable(ctx context.Context, c *cluster, f fault) error {
	lockable := []string{traces, observationsTable, scoresTable, eventsFull, eventsCore, "tracefold_staging", "tracefold_summaries"}
	alter := "ALTER TABLE " + lockable[f.choice%len(lockable)] + " MODIFY SETTING table_readonly = "
	if err := c.db.Exec(ctx, alter+"1"); err != nil {
		return err
	}
	unnoticed := awaitFailedWrite(ctx, c.proxies[clickHouseServer], f.hold)
	if err := c.db.Exec(ctx, alter+"0"); err != nil {
		return err
	}
	return unnoticed
}

// awaitFailedWrite returns after hold, and once a write has failed.
func awaitFailedWrite(ctx context.Context, proxy *testenv.WriteProxy, hold time.Duration) error {
	before := proxy.Failed()
	pace.Sleep(ctx, hold)
	for deadline := time.Now().Add(writeWait); proxy.Failed() == before; {
		if time.Now().After(deadline) || !pace.Sleep(ctx, 50*time.Millisecond) {
			return errNoWrite
		}
	}
	return nil
}

// longOutage is the only fault of a round that shows how the pipeline waits for ClickHouse.
func longOutage(hold time.Duration) fault {
	return fault{kind: "kill -9 ClickHouse", targets: []string{clickHouseServer}, hold: hold, run: killClickHouse}
}

// sabotage breaks the rule that offsets are committed last: it stops the processors, and commits the pointers
// that arrive meanwhile on their behalf. The checker must then find events lost.
func sabotage() fault {
	return fault{kind: "commit early", targets: residentsWith("processor"), hold: 2 * time.Second, run: func(ctx context.Context, c *cluster, f fault) error {
		for _, roles := range f.targets {
			c.nodes[roles].stop()
		}
		pace.Sleep(ctx, f.hold)
		stage := c.names.Stage(kafka.Processor)
		ends, err := c.admin.ListEndOffsets(ctx, stage.Topic, stage.Overflow)
		if err == nil {
			err = commit(ctx, c.admin, stage.Group, ends.Offsets())
		}
		for _, roles := range f.targets {
			err = errors.Join(err, c.nodes[roles].start(ctx))
		}
		return err
	}}
}

// commit keeps trying, because Kafka takes an outsider's commit only once it has found the group empty.
func commit(ctx context.Context, admin *kadm.Client, group string, offsets kadm.Offsets) error {
	for deadline := time.Now().Add(time.Minute); ; {
		err := admin.CommitAllOffsets(ctx, group, offsets)
		if err == nil {
			return nil
		}
		if time.Now().After(deadline) || !pace.Sleep(ctx, 500*time.Millisecond) {
			return fmt.Errorf("commit for %s: %w", group, err)
		}
	}
}
