package sim

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tracefold/tracefold/internal/pipeline/stage"
)

// process is one life of a program with one role. It reaches the stores only through call and TryProduce.
type process struct {
	world   *world
	name    string
	ctx     context.Context
	cancel  context.CancelFunc
	monitor *stage.Monitor
	// killed is closed when the process dies.
	killed chan struct{}
	// restart starts the process that takes the place of this one. It is nil for one that never crashes.
	restart     func()
	frozenUntil time.Time
	// member is nil unless the process is in a group.
	member *member

	// unsent are the records that were produced since the last step. The scheduler's mutex guards them.
	unsent []outgoing
	// sentUntil is when the last record that is on its way to each partition will arrive.
	sentUntil map[*partition]time.Time
}

type outgoing struct {
	record *kgo.Record
	done   func(*kgo.Record, error)
}

var silent = slog.New(slog.DiscardHandler)

func (w *world) newProcess(role string) *process {
	w.lives[role]++
	p := &process{
		world:     w,
		name:      fmt.Sprint(role, ".", w.lives[role]),
		monitor:   stage.NewMonitor(role, silent, nil),
		killed:    make(chan struct{}),
		sentUntil: map[*partition]time.Time{},
	}
	p.ctx, p.cancel = context.WithCancel(context.Background())
	w.processes = append(w.processes, p)
	return p
}

func (p *process) dead() bool {
	select {
	case <-p.killed:
		return true
	default:
		return false
	}
}

// isStopping says that the process has only seconds left, in which it could not report a lost partition.
func (p *process) isStopping() bool { return p.ctx.Err() != nil }

// kill ends all that the process can do. Its goroutines wind down unseen. Records that it has sent may still arrive.
func (p *process) kill() {
	close(p.killed)
	p.cancel()
	if p.member != nil {
		p.member.leave()
	}
}

// after schedules a step of the process, which also waits for as long as the process is frozen.
func (p *process) after(delay time.Duration, run func()) {
	p.world.after(delay, func() {
		if frozenFor := time.Until(p.frozenUntil); frozenFor > 0 {
			p.after(frozenFor+p.world.upTo(5*time.Millisecond), run)
			return
		}
		run()
	})
}

func (p *process) call(ctx context.Context, c *call) error {
	c.process = p
	if c.sortKey == "" {
		c.sortKey = c.name
	}
	if caller, named := ctx.Value(callerKey{}).(string); named {
		c.sortKey += " for " + caller
	}
	return p.world.park(ctx, c)
}

// callerKey is the context's key for the name of the goroutine that makes a call.
type callerKey struct{}

// nameCallers tells apart the calls of a handler's lanes, and those of the batches that they wait for. The scheduler
// would otherwise answer equal calls at once, and the goroutines would race.
func nameCallers(handle stage.Handler) stage.Handler {
	return func(ctx context.Context, batch []*stage.PartitionBatch) (stage.Pending, error) {
		lane := batch[0].Topic
		pending, err := handle(context.WithValue(ctx, callerKey{}, lane), batch)
		if wait := pending.Wait; wait != nil {
			pending.Wait = func(ctx context.Context) error {
				return wait(context.WithValue(ctx, callerKey{}, "the commit of "+lane))
			}
		}
		return pending, err
	}
}

// read returns what get finds in a store when the scheduler lets the call through.
func read[T any](ctx context.Context, p *process, from store, name string, get func() T) (T, error) {
	var result, none T
	apply := infallible(func() { result = get() })
	if err := p.call(ctx, &call{store: from, name: name, apply: apply}); err != nil {
		return none, err
	}
	return result, nil
}

// write changes a store when the scheduler lets the call through.
func (p *process) write(ctx context.Context, to store, name string, change func()) error {
	return p.call(ctx, &call{store: to, name: name, write: true, apply: infallible(change)})
}

func infallible(apply func()) func() error {
	return func() error {
		apply()
		return nil
	}
}

// report passes something from one of the process's goroutines to the scheduler's, as a step that never fails.
func (p *process) report(run func()) {
	w := p.world
	w.mu.Lock()
	defer w.mu.Unlock()
	if !p.dead() {
		w.reports = append(w.reports, report{p, run})
		w.wake()
	}
}

type report struct {
	process *process
	run     func()
}

// TryProduce implements kafka.Producer. Like the real client, it tries for as long as the process lives.
func (p *process) TryProduce(_ context.Context, record *kgo.Record, done func(*kgo.Record, error)) {
	if p.dead() {
		done(record, errDead)
		return
	}
	p.world.mu.Lock()
	defer p.world.mu.Unlock()
	p.unsent = append(p.unsent, outgoing{record, done})
	p.world.wake()
}
