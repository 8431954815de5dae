package processor

import (
	"context"
	"errors"
	"runtime"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/client/kafka"
	"github.com/tracefold/tracefold/internal/pipeline/stage"
	"github.com/tracefold/tracefold/internal/rules/entity"
)

// maxPinnedBytes is how far state that cannot be evicted may take the cache past its limit before the processor waits.
const maxPinnedBytes = 192 << 20

// handler is the state of one unbroken membership of the group. It takes one batch at a time.
type handler struct {
	*Processor
	producer kafka.Producer
	commits  Commits
	cache    *cache
	// slowSlots bounds the goroutines that count tokens or store fields, so that they leave half the cores to other
	// work.
	slowSlots *semaphore.Weighted
	// partitionCount is the number of partitions that keys are spread over. The first batch fixes it.
	partitionCount int32
	owned          map[int32]*ownership
	// rewoundUntil is the result of rewindEnd for each claim.
	rewoundUntil map[*stage.Claim]int64
}

// NewHandler returns a handler with an empty cache, which owns no partition yet.
func (p *Processor) NewHandler(producer kafka.Producer, commits Commits) stage.Handler {
	h := &handler{
		Processor:    p,
		producer:     producer,
		commits:      commits,
		cache:        newCache(p.CacheBytes, p.metrics.cacheBytes),
		slowSlots:    semaphore.NewWeighted(int64(max(1, runtime.GOMAXPROCS(0)/2))),
		owned:        map[int32]*ownership{},
		rewoundUntil: map[*stage.Claim]int64{},
	}
	return h.handle
}

// job is one entity's share of a batch.
type job struct {
	*entry
	deliveries []delivery
	// before describes the state as the batch found it.
	before entity.Info
	// batch is what the state is given. Load fills in all but the inputs.
	batch entity.Batch
	// needs is what the next fold must read, or nil if the job is done.
	needs *entity.Needs
	// drafts are the result of the latest fold. The evaluations follow the drafts of the last fold.
	drafts, evaluations []entity.Draft
}

// delivery is one pointer of a batch. Once it is loaded, it has either its input or a failure.
type delivery struct {
	record  *kgo.Record
	pointer *avro.Pointer
	input   entity.Input
	failure error
}

// handle takes a batch from pointers to rows that are on their way: fence, group, load, fold, finish, send.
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
	jobs, forwards, err := h.group(ctx, batch)
	if err != nil {
		return stage.Pending{}, err
	}
	awaitForwarded := kafka.Send(h.producer, forwards...)
	if err := h.load(ctx, jobs); err != nil {
		return stage.Pending{}, err
	}
	if err := h.apply(ctx, jobs); err != nil {
		return stage.Pending{}, err
	}
	// Usually one wave takes all jobs. If too many rows must be read back, each wave is stored before the next begins.
	for {
		wave, waiting := nextWave(jobs)
		if err := h.fold(ctx, wave); err != nil {
			return stage.Pending{}, err
		}
		done, unfinished := splitDone(wave)
		jobs = slices.Concat(waiting, unfinished)
		cacheBytes := h.cache.resize(wave)

		sent, err := h.finishAndSend(ctx, wave)
		if err != nil {
			return stage.Pending{}, err
		}
		awaitStored := func(ctx context.Context) error {
			if err := h.awaitStored(ctx, sent); err != nil {
				return err
			}
			h.cache.release(done)
			return nil
		}
		if len(jobs) == 0 && cacheBytes <= h.CacheBytes+maxPinnedBytes {
			wait := func(ctx context.Context) error { return errors.Join(awaitForwarded(ctx), awaitStored(ctx)) }
			return stage.Pending{Wait: wait}, nil
		}
		if err := awaitStored(ctx); err != nil || len(jobs) == 0 {
			return stage.Pending{Wait: awaitForwarded}, err
		}
	}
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
