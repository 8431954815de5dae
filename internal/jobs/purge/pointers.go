package purge

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/chunk"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/pipeline/deadletter"
	"github.com/tracefold/tracefold/internal/pipeline/deletion"
	"github.com/tracefold/tracefold/internal/rules/entity"
)

// readBytes bounds the events that are in memory while they are checked.
const readBytes = 32 << 20

// checker finds out which pointers lead to deleted events. It goes by all markers of the round's projects.
type checker struct {
	*round
	byProject map[string][]*job
	targets   owners
	// matchedMore says that it has given a request a new target.
	matchedMore bool
}

func (r *round) newChecker() *checker {
	targets := r.ownersOf(avro.KindTrace, avro.KindObservation, avro.KindScore, avro.KindUser, avro.KindProject,
		deletion.KindSession, deletion.KindRunItem)
	return &checker{round: r, byProject: r.projects(), targets: targets}
}

// deletedPointers gives the request that deletes each pointer's events, or nil if that is not in the round.
type deletedPointers map[*avro.Pointer]*job

// deletedOf returns those of the pointers whose events are deleted. What it has matched is durable by then.
//
// An entity that has been stored is checked by its summary. The events of any other may be waiting, or may have been
// refused or lost, and only they can say which trace or user they are of, and of which day.
func (c *checker) deletedOf(ctx context.Context, pointers []*avro.Pointer) (deletedPointers, error) {
	byKey := map[entity.Key][]*avro.Pointer{}
	for _, pointer := range pointers {
		key := entity.KeyOf(pointer)
		byKey[key] = append(byKey[key], pointer)
	}
	keys := slices.Collect(maps.Keys(byKey))
	states, err := c.statesOf(ctx, keys)
	if err != nil {
		return nil, err
	}
	subjects := make([]deletion.Subject, len(keys))
	for i, key := range keys {
		subjects[i] = deletion.Subject{Key: key, State: states[key]}
	}
	results, err := c.Check(ctx, subjects)
	if err != nil {
		return nil, err
	}
	deleted := deletedPointers{}
	var unstored []*avro.Pointer
	for i, key := range keys {
		owner := c.adopt(&subjects[i], &results[i])
		_, stored := states[key]
		for _, pointer := range byKey[key] {
			switch {
			case results[i].Drops(entity.Delivery{Arrival: pointer.Arrival}):
				deleted[pointer] = owner
			case !stored || key.Kind == avro.KindRunItems:
				unstored = append(unstored, pointer)
			}
		}
	}
	for some := range chunk.ByWeight(unstored, readBytes, (*avro.Pointer).Weight) {
		if err := c.checkEvents(ctx, some, deleted); err != nil {
			return nil, err
		}
	}
	return deleted, c.saveAndMark(ctx)
}

// checkEvents reads events, and adds the pointers of the deleted ones. An entity's pointers must stand together.
func (c *checker) checkEvents(ctx context.Context, pointers []*avro.Pointer, deleted deletedPointers) error {
	frames, err := c.Raw.Read(ctx, pointers)
	if err != nil {
		return err
	}
	var subjects []deletion.Subject
	for i, pointer := range pointers {
		if key := entity.KeyOf(pointer); i == 0 || key != subjects[len(subjects)-1].Key {
			subjects = append(subjects, deletion.Subject{Key: key})
		}
		// Events that cannot be read name nothing.
		input := entity.Input{Pointer: pointer}
		if payload, err := frames[i].Payload(pointer); err == nil {
			input, _ = entity.Read(pointer, payload, func(row.Adjustments) {})
			input.Pointer = pointer
		}
		subject := &subjects[len(subjects)-1]
		subject.Deliveries = append(subject.Deliveries, input.Delivery())
	}
	results, err := c.Check(ctx, subjects)
	if err != nil {
		return err
	}
	for i, subject := range subjects {
		owner := c.adopt(&subject, &results[i])
		for j, delivery := range subject.Deliveries {
			expired := delivery.Dated > 0 && delivery.Dated <= results[i].Expired
			if expired || results[i].Drops(delivery) {
				deleted[pointers[j]] = owner
			}
		}
		pointers = pointers[len(subject.Deliveries):]
	}
	return nil
}

// adopt returns the request of the round that deletes something of a subject, if there is one. A subject that lacks
// its own marker becomes a target of that request, or else of any in its project.
func (c *checker) adopt(subject *deletion.Subject, result *deletion.Result) *job {
	if result.Through == 0 && result.Expired < 0 && len(result.Targets) == 0 {
		return nil
	}
	var owner *job
	project := entity.Key{ProjectID: subject.ProjectID, Kind: avro.KindProject}
	for _, key := range append(subject.AppendKeys(nil), project) {
		if jobs := c.targets[key]; owner == nil && jobs != nil {
			owner = jobs[0]
		}
	}
	if !result.Unmarked {
		return owner
	}
	keeper := cmp.Or(owner, c.byProject[subject.ProjectID][0])
	for _, target := range result.Targets {
		keeper.add(target.Kind, target.ID, target.Through)
	}
	c.matchedMore = c.matchedMore || keeper.unsaved
	return owner
}

// countErased does nothing for a nil job.
func (j *job) countErased(pointer *avro.Pointer) {
	if j == nil {
		return
	}
	j.RawBytes += pointer.Length
	subject := deletion.Subject{Key: entity.KeyOf(pointer)}
	if target := j.target(subject.OwnKey()); target != nil {
		target.Found = true
	}
}

func sortByPlace(pointers []*avro.Pointer) {
	slices.SortFunc(pointers, func(a, b *avro.Pointer) int {
		return cmp.Or(cmp.Compare(a.Object, b.Object), cmp.Compare(a.Offset, b.Offset))
	})
}

func (p *Purger) letters() deadletter.Queue {
	return deadletter.Queue{Kafka: p.Kafka, Client: p.Client, Raw: p.Raw, Log: p.Monitor.Log}
}

// discardLetters closes the projects' dead letters that hold deleted events, which deletes their copies.
func (r *round) discardLetters(ctx context.Context) error {
	letters, err := r.letters().List(ctx, deadletter.Filter{})
	if err != nil {
		return err
	}
	projects := r.projects()
	letterOf := map[*avro.Pointer]int64{}
	for _, letter := range letters {
		if projects[letter.ProjectID] == nil {
			continue
		}
		if len(letter.Sources) == 0 {
			letter.Sources = []avro.Pointer{{
				ProjectID: letter.ProjectID, Kind: letter.Kind, EntityID: letter.EntityID,
				Arrival: row.TimeOf(letter.At),
			}}
		}
		for i := range letter.Sources {
			letterOf[&letter.Sources[i]] = letter.ID
		}
	}
	if len(letterOf) == 0 {
		return nil
	}
	deleted, err := r.newChecker().deletedOf(ctx, slices.Collect(maps.Keys(letterOf)))
	if err != nil || len(deleted) == 0 {
		return err
	}
	var chosen deadletter.Filter
	for pointer := range deleted {
		chosen.IDs = append(chosen.IDs, letterOf[pointer])
	}
	_, err = r.letters().Discard(ctx, chosen)
	return err
}
