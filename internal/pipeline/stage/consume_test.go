package stage

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tracefold/tracefold/internal/base/pace"
	"github.com/tracefold/tracefold/internal/client/kafka"
)

var (
	twoLanes  = kafka.Stage{Name: "test", Topic: "main", Overflow: "overflow"}
	errBroken = errors.New("broken")
)

// scriptedSource gives out the batches that a test sends, and logs what Consume does with them.
type scriptedSource struct {
	batches map[string]chan *Batch
	monitor *Monitor
	stop    context.CancelFunc
	result  chan error

	mu             sync.Mutex
	log            []string
	failingCommits int
}

func consumeScripted(t *testing.T, handler func(*scriptedSource, *PartitionBatch) (Pending, error)) *scriptedSource {
	ctx, stop := context.WithCancel(t.Context())
	s := &scriptedSource{
		batches: map[string]chan *Batch{"main": make(chan *Batch, 8), "overflow": make(chan *Batch, 8)},
		monitor: newTestMonitor(),
		stop:    stop,
		result:  make(chan error, 1),
	}
	handle := func(_ context.Context, batch []*PartitionBatch) (Pending, error) {
		s.note("handle", batch[0])
		return handler(s, batch[0])
	}
	go func() {
		s.result <- Consume(ctx, twoLanes, s, s.monitor, func(context.Context) (Handler, error) { return handle, nil })
	}()
	return s
}

func (s *scriptedSource) send(claim *Claim, next int64) {
	partition := &PartitionBatch{Claim: claim, Records: []*kgo.Record{{}}, Next: next}
	s.batches[claim.Topic] <- &Batch{Topic: claim.Topic, Partitions: []*PartitionBatch{partition}}
	synctest.Wait()
}

func (s *scriptedSource) note(action string, p *PartitionBatch) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.log = append(s.log, fmt.Sprint(action, " ", p.Next))
}

func (s *scriptedSource) expect(t *testing.T, want ...string) {
	t.Helper()
	time.Sleep(time.Minute)
	s.mu.Lock()
	defer s.mu.Unlock()
	if !slices.Equal(s.log, want) {
		t.Errorf("got %q, want %q", s.log, want)
	}
}

func (s *scriptedSource) Next(ctx context.Context, topic string) (*Batch, error) {
	select {
	case batch := <-s.batches[topic]:
		return batch, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (s *scriptedSource) Commit(_ context.Context, _ string, partitions []*PartitionBatch) ([]*PartitionBatch, error) {
	if s.failingCommits > 0 {
		s.failingCommits--
		return partitions, errBroken
	}
	if partitions[0].Ended() {
		return partitions, nil
	}
	s.note("commit", partitions[0])
	return nil, nil
}

func (s *scriptedSource) Finished(*Batch) {}

// storesFor returns a handler whose output is durable after the time that is given for the batch's offset.
func storesFor(durations map[int64]time.Duration) func(*scriptedSource, *PartitionBatch) (Pending, error) {
	return func(s *scriptedSource, p *PartitionBatch) (Pending, error) {
		storedAt := time.Now().Add(durations[p.Next])
		wait := func(ctx context.Context) error {
			if pace.Sleep(ctx, time.Until(storedAt)) {
				s.note("stored", p)
			}
			return ctx.Err()
		}
		lost := func(_ context.Context, p *PartitionBatch) error {
			s.note("lost", p)
			return nil
		}
		return Pending{Wait: wait, Lost: lost}, nil
	}
}

func TestALaneCommitsInOrderAndOnlyWhatIsStored(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		durations := map[int64]time.Duration{1: 5 * time.Second, 2: time.Second, 7: 2 * time.Second}
		s := consumeScripted(t, storesFor(durations))
		main := NewClaim("main", 0)
		s.send(main, 1)
		s.send(main, 2)
		s.send(NewClaim("overflow", 0), 7)
		s.expect(t,
			"handle 1", "handle 2", "handle 7", "stored 7", "commit 7", "stored 1", "commit 1", "stored 2", "commit 2")
		if records := s.monitor.Status().Records; records != 3 {
			t.Errorf("counted %d records, want 3", records)
		}
	})
}

func TestAFailedCommitIsTriedAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := consumeScripted(t, storesFor(nil))
		s.failingCommits = 3
		s.send(NewClaim("main", 0), 1)
		if s.monitor.Status().BlockedSince.IsZero() {
			t.Error("the stage is not shown as blocked")
		}
		s.expect(t, "handle 1", "stored 1", "commit 1")
		if status := s.monitor.Status(); !status.BlockedSince.IsZero() || status.LastError != "cannot commit: broken" {
			t.Errorf("the status after the commit is %+v", status)
		}
	})
}

func TestAHandlerIsToldOfALostPartitionOnceItsOutputIsStored(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := consumeScripted(t, storesFor(map[int64]time.Duration{1: time.Second}))
		claim := NewClaim("main", 0)
		s.send(claim, 1)
		claim.End()
		s.expect(t, "handle 1", "stored 1", "lost 1")
		if records := s.monitor.Status().Records; records != 0 {
			t.Errorf("counted %d records that were not committed", records)
		}
	})
}

func TestAStopFinishesOnlyWhatIsStoredInTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := consumeScripted(t, storesFor(map[int64]time.Duration{1: drainTimeout / 2, 2: 2 * drainTimeout}))
		claim := NewClaim("main", 0)
		s.send(claim, 1)
		s.send(claim, 2)
		s.stop()
		synctest.Wait()
		s.send(claim, 3)
		s.expect(t, "handle 1", "handle 2", "stored 1", "commit 1")
		if err := <-s.result; err != nil {
			t.Error(err)
		}
	})
}

func TestAHandlerThatHasFailedGetsNoFurtherBatch(t *testing.T) {
	tests := []struct {
		failure, result error
		want            []string
	}{
		{errBroken, errBroken, []string{"handle 1", "handle 2"}},
		{ErrStartOver, nil, []string{"handle 1", "handle 2", "stored 1", "commit 1"}},
	}
	for _, test := range tests {
		synctest.Test(t, func(t *testing.T) {
			s := consumeScripted(t, func(s *scriptedSource, p *PartitionBatch) (Pending, error) {
				if p.Next != 2 {
					return storesFor(map[int64]time.Duration{1: 2 * time.Second})(s, p)
				}
				time.Sleep(time.Second)
				return Pending{}, test.failure
			})
			claim := NewClaim("main", 0)
			s.send(claim, 1)
			s.send(claim, 2)
			time.Sleep(1500 * time.Millisecond)
			s.send(NewClaim("overflow", 0), 7)
			s.expect(t, test.want...)
			if err := <-s.result; !errors.Is(err, test.result) {
				t.Errorf("got %v after %v, want %v", err, test.failure, test.result)
			}
		})
	}
}

func TestRetryBacksOffUpToALimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var attempts []time.Time
		err := newTestMonitor().Retry(t.Context(), "try", func() error {
			attempts = append(attempts, time.Now())
			if len(attempts) < 12 {
				return errBroken
			}
			return nil
		})
		if err != nil {
			t.Fatal(err)
		}
		for i := 1; i < len(attempts); i++ {
			limit := min(firstBackoff<<(i-1), lastBackoff)
			if pause := attempts[i].Sub(attempts[i-1]); pause < limit/2 || pause > limit {
				t.Errorf("pause %d took %v, want %v to %v", i, pause, limit/2, limit)
			}
		}
	})
}

func TestASlowLaneDoesNotHoldUpTheOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := consumeScripted(t, func(s *scriptedSource, p *PartitionBatch) (Pending, error) {
			if p.Topic == "overflow" {
				time.Sleep(3 * time.Second)
			}
			return storesFor(nil)(s, p)
		})
		s.send(NewClaim("overflow", 0), 7)
		synctest.Wait()
		s.send(NewClaim("main", 0), 1)
		s.expect(t, "handle 7", "handle 1", "stored 1", "commit 1", "stored 7", "commit 7")
		s.stop()
		<-s.result
	})
}

func TestAPanicEndsOnlyTheRun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := consumeScripted(t, func(*scriptedSource, *PartitionBatch) (Pending, error) { panic("a secret") })
		s.send(NewClaim("main", 0), 1)
		if err := <-s.result; err == nil || strings.Contains(err.Error(), "a secret") {
			t.Errorf("the error is %v", err)
		}
	})
}
