package main

import (
	"context"
	"errors"
	"time"

	"github.com/tracefold/tracefold/internal/base/pace"
	"github.com/tracefold/tracefold/testenv"
)

// writeWait is how much longer a fault of writes lasts, if no write has met it.
const writeWait = 20 * time.Second

// errNoWrite says that a fault came and went unnoticed.
var errNoWrite = errors.New("no write met it")

func (r *round) killNode(ctx context.Context, f *fault) error {
	n := r.nodes[f.targets[0]]
	n.kill()
	pace.Sleep(ctx, f.duration)
	return n.start(ctx)
}

func (r *round) leave(ctx context.Context, f *fault) error {
	n := r.nodes[f.targets[0]]
	n.stop()
	pace.Sleep(ctx, f.duration)
	return n.start(ctx)
}

func (r *round) join(ctx context.Context, f *fault) error {
	n := r.nodes[visitor]
	err := n.start(ctx)
	pace.Sleep(ctx, f.duration)
	n.stop()
	return err
}

func (r *round) freeze(ctx context.Context, f *fault) error {
	process := r.nodes[f.targets[0]].process
	process.Freeze()
	pace.Sleep(ctx, f.duration)
	process.Thaw()
	// The next fault must not take the node before it has acted on what it had in hand.
	pace.Sleep(ctx, time.Second)
	return nil
}

func (r *round) killKafka(ctx context.Context, f *fault) error {
	r.Kafka.Kill()
	pace.Sleep(ctx, f.duration)
	r.Kafka.Start()
	return nil
}

func (r *round) killS3(ctx context.Context, f *fault) error {
	r.S3.Kill()
	pace.Sleep(ctx, f.duration)
	r.S3.Start()
	return nil
}

func (r *round) killClickHouse(ctx context.Context, f *fault) error {
	r.ClickHouse.Kill()
	pace.Sleep(ctx, f.duration)
	r.ClickHouse.Start()
	return nil
}

func spoilWrites(how testenv.WriteFault) action {
	return func(r *round, ctx context.Context, f *fault) error {
		proxy := r.proxies[f.targets[0]]
		proxy.Set(how)
		defer proxy.Set(testenv.NoFault)
		return awaitFailedWrite(ctx, proxy, f.duration)
	}
}

// fillDisk sometimes leaves room for small files, so that inserts succeed and merges are cut short.
func (r *round) fillDisk(ctx context.Context, f *fault) error {
	free, err := r.ClickHouse.FillDisk(pick[uint64](f.random, 0, 1000, 10_000))
	if err != nil {
		return err
	}
	unnoticed := awaitFailedWrite(ctx, r.proxies[clickHouseServer], f.duration)
	if err := free(); err != nil {
		return err
	}
	return unnoticed
}

// refuseWrites makes one table read-only. With events_core, an insert reaches events_full and fails in its view.
func (r *round) refuseWrites(ctx context.Context, f *fault) error {
	table := pick(f.random, traces, observationsTable, scoresTable, eventsFull, eventsCore, staging, summaries)
	return r.whileReadOnly(ctx, table, func() error {
		return awaitFailedWrite(ctx, r.proxies[clickHouseServer], f.duration)
	})
}

func (r *round) whileReadOnly(ctx context.Context, table string, do func() error) error {
	alter := "ALTER TABLE " + table + " MODIFY SETTING table_readonly = "
	if err := r.exec(ctx, alter+"1"); err != nil {
		return err
	}
	result := do()
	if err := r.exec(ctx, alter+"0"); err != nil {
		return err
	}
	return result
}

// awaitFailedWrite returns once the duration has passed and a write has failed.
func awaitFailedWrite(ctx context.Context, proxy *testenv.WriteProxy, duration time.Duration) error {
	before := proxy.Failed()
	pace.Sleep(ctx, duration)
	deadline := time.Now().Add(writeWait)
	for proxy.Failed() == before {
		if time.Now().After(deadline) || !pace.Sleep(ctx, 50*time.Millisecond) {
			return errNoWrite
		}
	}
	return nil
}
