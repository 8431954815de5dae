package processor

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/tracefold/tracefold/internal/base/pace"
	"github.com/tracefold/tracefold/internal/client/kafka"
	"github.com/tracefold/tracefold/internal/pipeline/fence"
)

// The writers' commits are polled this often at first, and less often while nothing comes of it.
const (
	firstPoll = 10 * time.Millisecond
	lastPoll  = 100 * time.Millisecond
)

var errDisplaced = errors.New("another processor has sent a barrier after ours, so our rows may have been dropped")

// route is the way from one pointer partition to one table. All its records go to one row partition, in order.
type route struct {
	owner *ownership
	table string
}

// envelope is a record of a row topic, with its route.
type envelope struct {
	route
	record *kgo.Record
}

func (h *handler) address(owner *ownership, table string, change []byte) envelope {
	record := &kgo.Record{Topic: h.Kafka.Rows(table), Partition: owner.partition, Value: change}
	return envelope{route{owner, table}, record}
}

// shipment is the records of one installment, on their way to being stored.
type shipment struct {
	// background are the goroutines that will add more records.
	background errgroup.Group

	mu sync.Mutex
	// acks each wait until Kafka has some of the records.
	acks []func(context.Context) error
	// ends has an entry for each row partition that the shipment goes to.
	ends map[rowPartition]*routeEnd
}

type rowPartition struct {
	topic     string
	partition int32
}

// routeEnd has the offset of the last record that Kafka has acknowledged on a route.
type routeEnd struct {
	route
	offset atomic.Int64
}

// send queues records for Kafka, in order, as part of a shipment.
func (h *handler) send(s *shipment, envelopes []envelope) {
	if len(envelopes) == 0 {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ends == nil {
		s.ends = map[rowPartition]*routeEnd{}
	}
	records := make([]*kgo.Record, len(envelopes))
	for i, e := range envelopes {
		records[i] = e.record
		to := rowPartition{e.record.Topic, e.record.Partition}
		if s.ends[to] == nil {
			s.ends[to] = new(routeEnd)
		}
		s.ends[to].route = e.route
	}
	s.acks = append(s.acks, kafka.Send(endNoter{h.producer, s.ends}, records...))
}

// endNoter is a producer that notes where each route ends, so that no record must be kept for its offset.
type endNoter struct {
	kafka.Producer
	ends map[rowPartition]*routeEnd
}

func (n endNoter) TryProduce(ctx context.Context, record *kgo.Record, done func(*kgo.Record, error)) {
	end := n.ends[rowPartition{record.Topic, record.Partition}]
	n.Producer.TryProduce(ctx, record, func(record *kgo.Record, err error) {
		end.offset.Store(record.Offset)
		done(record, err)
	})
}

// awaitStored returns once the writers have committed past every record of a shipment. It does not wait for the tables
// that are blocked, and returns those.
func (h *handler) awaitStored(ctx context.Context, s *shipment) (blocked []string, err error) {
	if err := s.background.Wait(); err != nil {
		return nil, err
	}
	for _, awaitAck := range s.acks {
		if err := awaitAck(ctx); err != nil {
			return nil, err
		}
	}
	unstored := map[route]int64{}
	for _, end := range s.ends {
		unstored[end.route] = end.offset.Load()
	}

	writers := map[string]*writerProgress{}
	for pause := firstPoll; ; pause = min(2*pause, lastPoll) {
		for _, table := range tablesOf(unstored) {
			position, err := h.removeStored(ctx, table, unstored)
			if err != nil {
				return nil, err
			}
			if writers[table] == nil || writers[table].position != position {
				writers[table] = &writerProgress{position: position, movedAt: time.Now()}
			}
			if slices.Contains(tablesOf(unstored), table) && h.isBlocked(ctx, table, writers[table]) {
				h.stopWaiting(table, unstored)
				blocked = append(blocked, table)
			}
		}
		if len(unstored) == 0 {
			return blocked, nil
		}
		if !pace.Sleep(ctx, pause) {
			return nil, ctx.Err()
		}
	}
}

// writerProgress says when a position that removeStored has returned was first seen.
type writerProgress struct {
	position int64
	movedAt  time.Time
	// probedAt is when the other tables were last found to be in trouble too.
	probedAt time.Time
}

func (h *handler) stopWaiting(table string, unstored map[route]int64) {
	for to, offset := range unstored {
		if to.table == table {
			h.blocked.add(to, offset)
			delete(unstored, to)
		}
	}
}

// removeStored removes the routes to a table whose writers have committed past the route's offset. The position that it
// returns changes whenever the writer of a route that is left commits.
func (h *handler) removeStored(ctx context.Context, table string, unstored map[route]int64) (position int64, _ error) {
	var commits map[int32]kafka.Commit
	err := h.Monitor.Retry(ctx, "read the writers' commits", func() (err error) {
		commits, err = h.commits(ctx, h.Kafka.Stage(kafka.Writer(table)))
		return err
	})
	if err != nil {
		return 0, err
	}
	for to, offset := range unstored {
		if to.table != table {
			continue
		}
		commit := commits[to.owner.partition]
		if commit.Offset <= offset {
			position += commit.Offset
			continue
		}
		// Once the ownership is over, it does not matter what became of its records.
		writerFence := fence.Parse(commit.Metadata)
		if writerFence.Shuts(to.owner.token, to.owner.partitionCount) && !to.owner.isOver() {
			return 0, errDisplaced
		}
		delete(unstored, to)
	}
	return position, nil
}
