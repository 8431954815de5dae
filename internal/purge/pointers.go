package purge

import (
	"context"
	"maps"
	"slices"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/chunk"
	"github.com/tracefold/tracefold/internal/deadletter"
	"github.com/tracefold/tracefold/internal/deletion"
	"github.com/tracefold/tracefold/internal/entity"
	"github.com/tracefold/tracefold/internal/lookup"
	"github.com/tracefold/tracefold/internal/row"
)

// readBytes bounds the events that are in memory while they are judged.
const readBytes = 32 << 20

// deletedOf returns those of the pointers whose events are deleted.
//
// What has been stored has a marker under its own id. The events of an entity without state may be waiting, or may
// have been refused, and only they can say which trace or user they are of, and of which day.
func (p *Purger) deletedOf(ctx context.Context, pointers []*avro.Pointer) (deleted []*avro.Pointer, err error) {
	subjects := make([]deletion.Subject, len(pointers))
	for i, pointer := range pointers {
		subjects[i].Key = entity.KeyOf(pointer)
	}
	verdicts, err := p.Verdicts(ctx, subjects)
	if err != nil {
		return nil, err
	}
	open := map[entity.Key][]*avro.Pointer{}
	for i, pointer := range pointers {
		if verdicts[i].Drops(pointer.Arrival) {
			deleted = append(deleted, pointer)
		} else {
			open[subjects[i].Key] = append(open[subjects[i].Key], pointer)
		}
	}
	stored, err := lookup.Summaries(ctx, p.ClickHouse, slices.Collect(maps.Keys(open)))
	if err != nil {
		return nil, err
	}
	var unstored []*avro.Pointer
	for key, own := range open {
		if stored[key] == nil {
			unstored = append(unstored, own...)
		}
	}
	for some := range chunk.ByWeight(unstored, readBytes, (*avro.Pointer).Weight) {
		more, err := p.deletedByEvents(ctx, some)
		if err != nil {
			return nil, err
		}
		deleted = append(deleted, more...)
	}
	return deleted, nil
}

// deletedByEvents takes pointers of which those of one entity stand together.
func (p *Purger) deletedByEvents(ctx context.Context, pointers []*avro.Pointer) (deleted []*avro.Pointer, err error) {
	frames, err := p.Raw.Read(ctx, pointers)
	if err != nil {
		return nil, err
	}
	var subjects []deletion.Subject
	for i, pointer := range pointers {
		if key := entity.KeyOf(pointer); i == 0 || key != subjects[len(subjects)-1].Key {
			subjects = append(subjects, deletion.Subject{Key: key})
		}
		input := entity.Input{Pointer: pointer}
		if payload, err := frames[i].Payload(pointer); err == nil {
			// Events that cannot be read name nothing.
			input, _ = entity.Read(pointer, payload, func(row.Adjustments) {})
		}
		subjects[len(subjects)-1].Sendings = append(subjects[len(subjects)-1].Sendings, input.Sending())
	}
	verdicts, err := p.Judge(ctx, subjects)
	if err != nil {
		return nil, err
	}
	for i, subject := range subjects {
		for j, sent := range subject.Sendings {
			if verdicts[i].Drops(sent.Arrival) || (sent.Dated > 0 && sent.Dated <= verdicts[i].Expired) {
				deleted = append(deleted, pointers[j])
			}
		}
		pointers = pointers[len(subject.Sendings):]
	}
	return deleted, nil
}

// discardLetters closes the project's dead letters that hold deleted events, which deletes their copies.
func (p *Purger) discardLetters(ctx context.Context, projectID string) error {
	queue := deadletter.Queue{Kafka: p.Kafka, Client: p.Client, Raw: p.Raw, Log: p.Monitor.Log}
	letters, err := queue.List(ctx, deadletter.Filter{ProjectID: projectID})
	if err != nil || len(letters) == 0 {
		return err
	}
	letterOf := map[*avro.Pointer]int64{}
	for _, letter := range letters {
		if len(letter.Sources) == 0 {
			letter.Sources = []avro.Pointer{{ProjectID: projectID, Kind: letter.Kind, EntityID: letter.EntityID, Arrival: row.TimeOf(letter.At)}}
		}
		for i := range letter.Sources {
			letterOf[&letter.Sources[i]] = letter.ID
		}
	}
	deleted, err := p.deletedOf(ctx, slices.Collect(maps.Keys(letterOf)))
	if err != nil || len(deleted) == 0 {
		return err
	}
	var chosen deadletter.Filter
	for _, pointer := range deleted {
		chosen.IDs = append(chosen.IDs, letterOf[pointer])
	}
	_, err = queue.Discard(ctx, chosen)
	return err
}
