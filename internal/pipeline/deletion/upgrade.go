package deletion

import (
	"context"
	"fmt"

	"github.com/google/uuid"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/row"
)

// The first release kept a deletion in Kafka until it was erased, and from then on only its markers. This file moves
// both to the bucket. The ids of these requests follow from their content, so a second copy replaces the first.

// copyMarkersToBucket files all markers as requests that are done. It also submits a request for each of their
// projects that looks for rows, because that release could leave some behind.
func (s *Service) copyMarkersToBucket(ctx context.Context) error {
	gathered := new(Request)
	flush := func() error {
		if len(gathered.Targets) == 0 {
			return nil
		}
		return s.fileAsDone(ctx, gathered)
	}
	gather := func(m Marker) error {
		if m.ProjectID != gathered.ProjectID || len(gathered.Targets) == markersAtOnce {
			if err := flush(); err != nil {
				return err
			}
			gathered = &Request{ProjectID: m.ProjectID, Origin: OriginUpgrade}
		}
		gathered.Targets = append(gathered.Targets, Target{Digest: m.Digest, Through: m.Through})
		return nil
	}
	if err := s.markers.Each(ctx, gather); err != nil {
		return fmt.Errorf("copy the markers of deletions to the bucket: %w", err)
	}
	if err := flush(); err != nil {
		return err
	}
	_, err := s.restore(ctx)
	return err
}

func (s *Service) fileAsDone(ctx context.Context, request *Request) error {
	request.ID = idFromContent(requestCodec.Append(nil, request))
	if err := s.flagMarked(ctx, request); err != nil {
		return err
	}
	return s.Journal().Put(ctx, Done, request)
}

// SubmitRecord submits the deletion in a record of the topic. Its error is avro.ErrCorrupt if there is none.
func (s *Service) SubmitRecord(ctx context.Context, record *kgo.Record) error {
	var old avro.Deletion
	if err := avro.Deletions.Decode(record.Value, &old); err != nil {
		return err
	}
	request := &Request{ProjectID: old.ProjectID, Origin: OriginUpgrade, Received: row.TimeOf(record.Timestamp)}
	for _, t := range old.Targets {
		request.Targets = append(request.Targets, NewTarget(t.Kind, t.ID, t.Through))
	}
	request.ID = idFromContent(requestCodec.Append(nil, request))
	return s.Submit(ctx, request)
}

func idFromContent(content []byte) string { return uuid.NewSHA1(uuid.Nil, content).String() }
