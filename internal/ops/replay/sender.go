package replay

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tracefold/tracefold/avro"
)

// Sender sends pointers from any source through the processor again, at the pace of a replay.
type Sender struct{ feed feed }

// NewSender returns a sender that calls report often, on the caller's goroutine. The count sent is that of an
// interrupted sender, whose events it first waits for.
func (s Service) NewSender(ctx context.Context, sent int64, report func(Progress)) (*Sender, error) {
	sender := &Sender{feed{Service: s, report: report, Progress: Progress{Phase: Sending, Sent: sent}}}
	return sender, sender.feed.awaitEarlier(ctx)
}

// Add queues a pointer, and sends the queue once it is long enough.
func (s *Sender) Add(ctx context.Context, p avro.Pointer) error {
	if s.feed.add(p, p.Events) {
		return s.feed.flush(ctx)
	}
	return nil
}

// Flush returns once Kafka has all that was added, with the number of events that have been sent.
func (s *Sender) Flush(ctx context.Context) (sent int64, err error) {
	err = s.feed.flush(ctx)
	s.feed.report(s.feed.Progress)
	return s.feed.Sent, err
}

// Finish returns once the rows of all that was added are in every table. Those of a paused tenant are held instead.
func (s *Sender) Finish(ctx context.Context) error { return s.feed.finish(ctx) }

// EachPointer calls f with the pointers in Kafka that arrived from from to to, and with some from around that time.
func (s Service) EachPointer(ctx context.Context, from, to time.Time, f func(avro.Pointer) error) error {
	offsets, err := s.between(ctx, from, to)
	if err != nil {
		return err
	}
	for topic, ranges := range offsets {
		err := s.Kafka.Scan(ctx, topic, ranges, func(records []*kgo.Record) error {
			for _, record := range records {
				p, err := pointerIn(record)
				if err == nil && p.ProjectID != "" {
					err = f(p)
				}
				if err != nil {
					return err
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}
