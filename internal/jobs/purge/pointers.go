package purge

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/chunk"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/pipeline/deadletter"
	"github.com/tracefold/tracefold/internal/pipeline/deletion"
	"github.com/tracefold/tracefold/internal/pipeline/raw"
	"github.com/tracefold/tracefold/internal/rules/entity"
)

// readBytes bounds the events that are in memory while they are checked.
const readBytes = 32 << 20

// candidate is a pointer whose events may be deleted.
type candidate struct {
	*avro.Pointer
	// applied says that the processor is known to have committed the pointer.
	applied bool
}

// checker finds out which pointers lead to deleted events. It goes by all markers of the round's projects.
type checker struct {
	*round
	byProject map[string][]*task
	targets   owners
	// deletesUsers holds the projects in which the round deletes a user or a session.
	deletesUsers map[string]bool
	// requestedUsers is nil until isLeftToOthers needs it.
	requestedUsers map[entity.Key]bool
	// matchedMore says that the checker has given a request a new target.
	matchedMore bool
}

func (r *round) newChecker() *checker {
	c := &checker{
		round:        r,
		byProject:    r.tasksByProject(),
		targets:      r.ownersOf(append([]string{avro.KindProject}, allKinds...)...),
		deletesUsers: map[string]bool{},
	}
	for key := range r.ownersOf(avro.KindUser, deletion.KindSession) {
		c.deletesUsers[key.ProjectID] = true
	}
	return c
}

// deletedPointers gives the request that deletes each pointer's events, or nil if that is not in the round.
type deletedPointers map[*avro.Pointer]*task

// deletedOf returns the candidates whose events are deleted. What it has matched is durable by then.
// It checks each entity by its id and summary, and reads only the events that may say more.
func (c *checker) deletedOf(ctx context.Context, candidates []candidate) (deletedPointers, error) {
	var keys []entity.Key
	byKey := map[entity.Key][]candidate{}
	for _, pointer := range candidates {
		key := entity.KeyOf(pointer.Pointer)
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
	var toRead []*avro.Pointer
	for i, key := range keys {
		owner := c.adopt(&subjects[i], &results[i])
		for _, pointer := range byKey[key] {
			if results[i].Drops(entity.Delivery{Arrival: pointer.Arrival}) {
				deleted[pointer.Pointer] = owner
			} else if c.mustRead(&subjects[i], pointer) {
				toRead = append(toRead, pointer.Pointer)
			}
		}
	}
	for some := range chunk.ByWeight(toRead, readBytes, (*avro.Pointer).Weight) {
		if err := c.checkEvents(ctx, some, states, deleted); err != nil {
			return nil, err
		}
	}
	return deleted, c.saveAndMark(ctx)
}

// hasSummary reports whether a subject's state speaks for its events. Run items have no state in common.
func hasSummary(subject *deletion.Subject) bool {
	return subject.State.Newest > 0 && subject.Kind != avro.KindRunItems
}

// mustRead reports whether a pointer's events may name a trace, a user, a session or a day that the tables do not show.
func (c *checker) mustRead(subject *deletion.Subject, pointer candidate) bool {
	if !hasSummary(subject) {
		return true
	}
	if !pointer.applied && subject.MayJoinTrace() {
		return true
	}
	// A trace's row keeps only its last user id once ClickHouse has merged its versions.
	return c.deletesUsers[subject.ProjectID] && (!pointer.applied || subject.Kind == avro.KindTrace)
}

// checkEvents reads events, and adds the pointers of the deleted ones. An entity's pointers must be adjacent.
func (c *checker) checkEvents(
	ctx context.Context, pointers []*avro.Pointer, states map[entity.Key]entity.DeletionInfo, deleted deletedPointers,
) error {
	frames, err := c.Raw.Read(ctx, pointers)
	if err != nil {
		return err
	}
	var subjects []deletion.Subject
	for i, pointer := range pointers {
		key := entity.KeyOf(pointer)
		if i == 0 || key != subjects[len(subjects)-1].Key {
			subjects = append(subjects, deletion.Subject{Key: key, State: states[key]})
		}
		subject := &subjects[len(subjects)-1]
		subject.Deliveries = append(subject.Deliveries, deliveryOf(pointer, frames[i]))
	}
	results, err := c.Check(ctx, subjects)
	if err != nil {
		return err
	}
	for i, subject := range subjects {
		own := pointers[:len(subject.Deliveries)]
		pointers = pointers[len(own):]
		isLeft, err := c.isLeftToOthers(ctx, &subject, &results[i])
		if err != nil {
			return err
		}
		if isLeft {
			continue
		}
		owner := c.adopt(&subject, &results[i])
		for j, delivery := range subject.Deliveries {
			expired := !hasSummary(&subject) && delivery.Dated > 0 && delivery.Dated <= results[i].Expired
			if expired || results[i].Drops(delivery) {
				deleted[own[j]] = owner
			}
		}
	}
	return nil
}

// isLeftToOthers reports whether only a request outside the round deletes a subject, for a user whom its events name.
// Those events may be that request's only lead to the user's trace and session, so it must find them itself.
func (c *checker) isLeftToOthers(
	ctx context.Context, subject *deletion.Subject, result *deletion.Result,
) (isLeft bool, err error) {
	if !result.Unmarked || c.ownerOf(subject) != nil {
		return false, nil
	}
	if c.requestedUsers == nil {
		if c.requestedUsers, err = c.readRequestedUsers(ctx); err != nil {
			return false, err
		}
	}
	return slices.ContainsFunc(subject.AppendKeys(nil), func(key entity.Key) bool { return c.requestedUsers[key] }), nil
}

// readRequestedUsers returns the users of all requests that are not closed.
func (r *round) readRequestedUsers(ctx context.Context) (map[entity.Key]bool, error) {
	users := map[entity.Key]bool{}
	addUsers := func(page []*deletion.Request) error {
		for _, request := range page {
			for _, target := range request.Targets {
				if target.Kind == avro.KindUser {
					users[entity.Key{ProjectID: request.ProjectID, Kind: target.Kind, ID: target.ID}] = true
				}
			}
		}
		return nil
	}
	// A request moves from the inbox to the open ones, so this order misses none.
	_, inboxErr := r.Journal().EachPage(ctx, deletion.Inbox, addUsers)
	_, openErr := r.Journal().EachPage(ctx, deletion.Open, addUsers)
	return users, errors.Join(inboxErr, openErr)
}

// deliveryOf describes a pointer's events. Events that cannot be read name nothing.
func deliveryOf(pointer *avro.Pointer, frame raw.Frame) entity.Delivery {
	var input entity.Input
	if payload, err := frame.Payload(pointer); err == nil {
		input, _ = entity.Read(pointer, payload, func(row.Adjustments) {})
	}
	input.Pointer = pointer
	return input.Delivery()
}

// ownerOf returns the request of the round that deletes something of a subject, or nil.
func (c *checker) ownerOf(subject *deletion.Subject) *task {
	for _, key := range append(subject.AppendKeys(nil), projectKey(subject.ProjectID)) {
		if tasks := c.targets[key]; tasks != nil {
			return tasks[0]
		}
	}
	return nil
}

// adopt returns the owner of a subject that is deleted. A subject that lacks its own marker becomes a target of that
// request, or else of the oldest request in its project.
func (c *checker) adopt(subject *deletion.Subject, result *deletion.Result) *task {
	if result.Through == 0 && result.Expired < 0 && len(result.Targets) == 0 {
		return nil
	}
	owner := c.ownerOf(subject)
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

// discardLetters closes the projects' dead letters that hold deleted events, which deletes their copies.
func (r *round) discardLetters(ctx context.Context) error {
	letters, err := r.Letters.List(ctx, deadletter.Filter{})
	if err != nil {
		return err
	}
	projects := r.tasksByProject()
	var candidates []candidate
	letterOf := map[*avro.Pointer]int64{}
	for _, letter := range letters {
		if projects[letter.ProjectID] == nil {
			continue
		}
		sources := letter.Sources
		if len(sources) == 0 {
			sources = []avro.Pointer{{
				ProjectID: letter.ProjectID,
				Kind:      letter.Kind,
				EntityID:  letter.EntityID,
				Arrival:   row.TimeOf(letter.At),
			}}
		}
		for i := range sources {
			candidates = append(candidates, candidate{Pointer: &sources[i]})
			letterOf[&sources[i]] = letter.ID
		}
	}
	if len(candidates) == 0 {
		return nil
	}
	deleted, err := r.newChecker().deletedOf(ctx, candidates)
	if err != nil || len(deleted) == 0 {
		return err
	}
	var ids []int64
	for pointer := range deleted {
		ids = append(ids, letterOf[pointer])
	}
	slices.Sort(ids)
	return r.Letters.Erase(ctx, slices.Compact(ids))
}
