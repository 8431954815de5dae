package processor

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/chunk"
	"github.com/tracefold/tracefold/internal/client/kafka"
	"github.com/tracefold/tracefold/internal/pipeline/raw"
	"github.com/tracefold/tracefold/internal/pipeline/stage"
	"github.com/tracefold/tracefold/internal/rules/entity"
)

// handler is the state of one unbroken membership of the group. It takes one batch at a time.
type handler struct {
	*Processor
	producer kafka.Producer
	commits  Commits
	cache    *cache
	waiting  *waitingRoom
	// slowSlots bounds the goroutines that count tokens or store fields, so that they leave half the cores to other
	// work.
	slowSlots *semaphore.Weighted
	// partitionCount is the number of partitions that keys are spread over. The first batch fixes it.
	partitionCount int32
	owned          map[int32]*ownership
	// rewoundUntil is the result of rewindEnd for each claim.
	rewoundUntil map[*stage.Claim]int64
	startedAt    time.Time
}

// NewHandler returns a handler with an empty cache, which owns no partition yet.
func (p *Processor) NewHandler(producer kafka.Producer, commits Commits) stage.Handler {
	h := &handler{
		Processor:    p,
		producer:     producer,
		commits:      commits,
		cache:        newCache(p.Budget.Cache, p.metrics.cacheBytes),
		waiting:      newWaitingRoom(p.Budget.Waiting, p.metrics.waitingBytes),
		slowSlots:    semaphore.NewWeighted(int64(max(1, runtime.GOMAXPROCS(0)/2))),
		owned:        map[int32]*ownership{},
		rewoundUntil: map[*stage.Claim]int64{},
		startedAt:    time.Now(),
	}
	return h.handle
}

// job is one entity's share of a batch.
type job struct {
	*entry
	deliveries []delivery
	// waitsEnded says that the batch has the root of the job's trace, so that none of its spans need wait.
	waitsEnded bool
	// before describes the state as the batch found it.
	before entity.Info
	// batch is what the state is given. Load fills in all but the inputs.
	batch entity.Batch
	// needs is what the next fold must read, or nil if the job is done.
	needs *entity.Needs
	// drafts are the result of the latest fold. The evaluations follow the drafts of the last fold.
	drafts, evaluations []entity.Draft
}

func (j *job) weight() (bytes int) {
	for _, d := range j.deliveries {
		bytes += d.pointer.Weight()
	}
	return bytes
}

// delivery is one pointer of a batch. Once it is loaded, it has either its input or a failure.
type delivery struct {
	claim   *stage.Claim
	record  *kgo.Record
	pointer *avro.Pointer
	// hasWaited says that the pointer comes from the waiting room, and has its frame already.
	hasWaited bool
	frame     raw.Frame
	input     entity.Input
	failure   error
}

// pendingWrites are what a batch has sent and does not know to be durable yet. Each function waits for some of them.
type pendingWrites []func(context.Context) error

func (p *pendingWrites) await(ctx context.Context) error {
	for _, wait := range *p {
		if err := wait(ctx); err != nil {
			return err
		}
	}
	*p = nil
	return nil
}

// handle takes a batch from pointers to rows that are on their way. It fences the partitions, groups the pointers by
// entity, reads their events, and lets some spans wait for their root. The rest go through process.
func (h *handler) handle(ctx context.Context, batch []*stage.PartitionBatch) (stage.Pending, error) {
	// Prices, settings and deletions that came before an event was sent must apply to it.
	err := h.Monitor.Retry(ctx, "read the catalog", func() error {
		return errors.Join(h.Deletions.Sync(ctx), h.Catalog.SyncSource(ctx))
	})
	if err != nil {
		return stage.Pending{}, err
	}
	if err := h.fence(ctx, batch); err != nil {
		return stage.Pending{}, err
	}
	grouped, err := h.group(ctx, batch)
	if err != nil {
		return stage.Pending{}, err
	}
	pending := pendingWrites{kafka.Send(h.producer, grouped.forwards...)}
	if err := h.read(ctx, grouped.jobs); err != nil {
		return stage.Pending{}, err
	}
	for jobs := range chunk.ByWeight(h.waitForRoots(grouped.jobs), h.Budget.Decode, (*job).weight) {
		if err := h.process(ctx, jobs, &pending); err != nil {
			return stage.Pending{}, err
		}
	}

	released := grouped.released
	prepareCommit := h.commitOf(batch)
	awaitStored := func(ctx context.Context) error {
		if err := pending.await(ctx); err != nil {
			return err
		}
		h.waiting.finish(released)
		prepareCommit()
		return nil
	}
	return stage.Pending{Wait: awaitStored}, nil
}

// process takes some of a batch's jobs. It loads their state, applies their events, and folds the state into drafts.
// It then finishes the drafts as rows, and sends those.
func (h *handler) process(ctx context.Context, jobs []*job, pending *pendingWrites) error {
	if err := h.load(ctx, jobs); err != nil {
		return err
	}
	if err := h.apply(ctx, jobs); err != nil {
		return err
	}
	// Usually one wave takes all jobs. If too many rows must be read back, each wave is stored before the next begins.
	for len(jobs) > 0 {
		wave, later := nextWave(jobs, h.Budget.ReadBack)
		if err := h.fold(ctx, wave); err != nil {
			return err
		}
		done, unfinished := splitDone(wave)
		jobs = slices.Concat(later, unfinished)
		cacheBytes := h.cache.resize(wave)

		shipped, err := h.finishAndSend(ctx, wave)
		if err != nil {
			return err
		}
		*pending = append(*pending, func(ctx context.Context) error {
			if err := h.awaitStored(ctx, shipped); err != nil {
				return err
			}
			h.cache.release(done)
			return nil
		})
		if len(jobs) > 0 || cacheBytes > h.Budget.Cache+h.Budget.Pinned {
			if err := pending.await(ctx); err != nil {
				return err
			}
		}
	}
	return nil
}

// splitDone returns the cache entries of the jobs that need no further fold, and the other jobs.
func splitDone(jobs []*job) (done []*entry, unfinished []*job) {
	for _, j := range jobs {
		if j.needs == nil {
			done = append(done, j.entry)
		} else {
			unfinished = append(unfinished, j)
		}
	}
	return done, unfinished
}

// inParallel calls f for each index below count, on all cores, and returns the first error.
func inParallel(count int, f func(i int) error) error {
	var group errgroup.Group
	workers := min(runtime.GOMAXPROCS(0), count)
	for worker := range workers {
		group.Go(func() error {
			for i := worker; i < count; i += workers {
				if err := f(i); err != nil {
					return err
				}
				// An API in the same process would otherwise wait 10 ms for a core at each step of a request.
				runtime.Gosched()
			}
			return nil
		})
	}
	return group.Wait()
}
