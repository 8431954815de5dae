package purge

import (
	"cmp"
	"context"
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
	byProject map[string][]*task
	targets   owners
	// matchedMore says that it has given a request a new target.
	matchedMore bool
}

func (r *round) newChecker() *checker {
	targets := r.ownersOf(append([]string{avro.KindProject}, allKinds...)...)
	return &checker{round: r, byProject: r.tasksByProject(), targets: targets}
}

// deletedPointers gives the request that deletes each pointer's events, or nil if that is not in the round.
type deletedPointers map[*avro.Pointer]*task

// deletedOf returns those of the pointers whose events are deleted. What it has matched is durable by then.
//
// An entity that has been stored is checked by its summary. The events of any other may be waiting, or may have been
// refused or lost, and only they can say which trace or user they are of, and of which day.
func (c *checker) deletedOf(ctx context.Context, pointers []*avro.Pointer) (deletedPointers, error) {
	var keys []entity.Key
	byKey := map[entity.Key][]*avro.Pointer{}
	for _, pointer := range pointers {
		key := entity.KeyOf(pointer)
		if byKey[key] == nil {
			keys = append(keys, key)
		}
		byKey[key] = append(byKey[key], pointer)
	}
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
func (c *checker) adopt(subject *deletion.Subject, result *deletion.Result) *task {
	if result.Through == 0 && result.Expired < 0 && len(result.Targets) == 0 {
		return nil
	}
	var owner *task
	project := projectKey(subject.ProjectID)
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

// countErased does nothing for a nil task.
func (t *task) countErased(pointer *avro.Pointer) {
	if t == nil {
		return
	}
	t.RawBytes += pointer.Length
	subject := deletion.Subject{Key: entity.KeyOf(pointer)}
	own := subject.OwnKey()
	if target := t.target(own.Kind, own.ID); target != nil {
		target.Found = true
	}
}

func sortByPlace(pointers []*avro.Pointer) {
	slices.SortFunc(pointers, func(a, b *avro.Pointer) int {
		return cmp.Or(cmp.Compare(a.Object, b.Object), cmp.Compare(a.Offset, b.Offset))
	})
}

// discardLetters closes the projects' dead letters that hold deleted events, which deletes their copies.
func (r *round) discardLetters(ctx context.Context) error {
	letters, err := r.Letters.List(ctx, deadletter.Filter{})
	if err != nil {
		return err
	}
	projects := r.tasksByProject()
	var sources []*avro.Pointer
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
			sources = append(sources, &letter.Sources[i])
			letterOf[&letter.Sources[i]] = letter.ID
		}
	}
	if len(sources) == 0 {
		return nil
	}
	deleted, err := r.newChecker().deletedOf(ctx, sources)
	if err != nil || len(deleted) == 0 {
		return err
	}
	var chosen deadletter.Filter
	for pointer := range deleted {
		chosen.IDs = append(chosen.IDs, letterOf[pointer])
	}
	slices.Sort(chosen.IDs)
	_, err = r.Letters.Discard(ctx, chosen)
	return err
}
