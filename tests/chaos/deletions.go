package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tracefold/tracefold/internal/base/pace"
)

const (
	// recentGroups is how many of the latest groups an act chooses from. Their events are often still on their way.
	recentGroups = 8
	// An act deletes up to so many users or scores, each with a request of its own.
	singleDeletions = 4
	watchInterval   = 2 * time.Second
)

// deletion is a request that the API has accepted.
type deletion struct {
	tenant *tenant
	id     string
	// traceIDs and scoreID are what it names. A user's traces may get their user later, so they are not watched.
	traceIDs []string
	scoreID  string
	// status has the last state that was told, and the first time of a check.
	status deletionStatus
}

// deletionStatus is what the API tells of a request.
type deletionStatus struct {
	State     string
	CheckedAt time.Time
}

// deletions holds all requests of a round.
type deletions struct {
	mu  sync.Mutex
	all []*deletion
}

// unerased returns copies of the requests that were not erased when last asked, by their place in the list.
func (d *deletions) unerased() map[int]deletion {
	d.mu.Lock()
	defer d.mu.Unlock()
	open := map[int]deletion{}
	for i, request := range d.all {
		if request.status.State != "erased" {
			open[i] = *request
		}
	}
	return open
}

// update notes the status of the request at a place in the list, and returns when that was first checked.
func (d *deletions) update(place int, told deletionStatus) time.Time {
	d.mu.Lock()
	defer d.mu.Unlock()
	known := &d.all[place].status
	known.State = told.State
	if known.CheckedAt.IsZero() {
		known.CheckedAt = told.CheckedAt
	}
	return known.CheckedAt
}

func (r *round) requestDeletion(ctx context.Context, request deletion, path string, body any) error {
	var answer struct{ DeletionID string }
	if err := r.load.call(ctx, request.tenant, http.MethodDelete, path, body, &answer); err != nil {
		return err
	}
	if answer.DeletionID == "" {
		return errors.New("the answer to a deletion has no deletionId")
	}
	request.id = answer.DeletionID
	r.deletions.mu.Lock()
	defer r.deletions.mu.Unlock()
	r.deletions.all = append(r.deletions.all, &request)
	return nil
}

// deleteTraces deletes traces that are still being sent, old ones, and ones with a medium or a dead letter.
func (r *round) deleteTraces(ctx context.Context, f *fault) error {
	released := r.load.releasedGroups() * groupStories
	recent := max(0, released-recentGroups*groupStories)
	byTenant := map[*tenant][]string{}
	for number := range released {
		percent := 0
		switch {
		case r.load.isControl(number):
		case r.load.isSpecial(number):
			percent = 25
		case number >= recent:
			percent = 10
		case f.random.IntN(released) < 10:
			percent = 100
		}
		if f.random.IntN(100) < percent && r.load.acts.recordDeletion(number, acts{deleted: true}) {
			owner, index := r.load.locate(number)
			byTenant[owner] = append(byTenant[owner], traceID(index))
		}
	}
	for owner, ids := range byTenant {
		request := deletion{tenant: owner, traceIDs: ids}
		if err := r.requestDeletion(ctx, request, "/api/public/traces", object{"traceIds": ids}); err != nil {
			return err
		}
	}
	return nil
}

// eachSentStory offers stories to take until it has taken some. All their events are acknowledged, because a later
// event would rightly make a deleted score anew, or give a deleted user a new trace.
func (r *round) eachSentStory(ctx context.Context, f *fault, take func(*story) (bool, error)) error {
	stories, err := r.load.sentStories(ctx, f.random)
	taken := 0
	for _, s := range stories {
		if err != nil || taken == singleDeletions {
			break
		}
		var took bool
		took, err = take(s)
		if took {
			taken++
		}
	}
	return err
}

func (r *round) deleteUsers(ctx context.Context, f *fault) error {
	return r.eachSentStory(ctx, f, func(s *story) (bool, error) {
		user := s.rows()[eventsFull][0].fields["user_id"]
		if user == "" || !r.load.acts.recordDeletion(s.number, acts{deleted: true}) {
			return false, nil
		}
		path := "/api/public/users/" + url.PathEscape(user) + "/traces"
		return true, r.requestDeletion(ctx, deletion{tenant: s.tenant}, path, nil)
	})
}

func (r *round) deleteScores(ctx context.Context, f *fault) error {
	return r.eachSentStory(ctx, f, func(s *story) (bool, error) {
		if len(s.scores) == 0 {
			return false, nil
		}
		id := pick(f.random, s.scores...).id
		if !r.load.acts.recordDeletion(s.number, acts{deletedScore: id}) {
			return false, nil
		}
		return true, r.requestDeletion(ctx, deletion{tenant: s.tenant, scoreID: id}, "/api/public/scores/"+id, nil)
	})
}

func (r *round) deleteOfEachKind(ctx context.Context, f *fault) error {
	return errors.Join(r.deleteTraces(ctx, f), r.deleteUsers(ctx, f), r.deleteScores(ctx, f))
}

// deleteDuringRetries locks a table that is written after others. So each retry of a batch stores its rows in those
// others again, also after the deletion has removed them there.
func (r *round) deleteDuringRetries(ctx context.Context, f *fault) error {
	return r.whileReadOnly(ctx, pick(f.random, eventsCore, summaries), func() error {
		unnoticed := awaitFailedWrite(ctx, r.proxies[clickHouseServer], 0)
		if err := r.deleteOfEachKind(ctx, f); err != nil {
			return err
		}
		pace.Sleep(ctx, f.duration)
		return unnoticed
	})
}

// sighting is a row that was visible although its deletion had said "checked".
type sighting struct {
	row string
	// checked is when its deletion was first checked, and at is when ClickHouse answered with the row.
	checked, at time.Time
	// asked is the work time at which the query began.
	asked time.Duration
}

// watchDeletions follows the state of each request until ctx ends. It also looks for the rows of those that are
// checked, because an erasure removes rows once more, and would hide from the checker that one had come back.
func (r *round) watchDeletions(ctx context.Context) (sightings []sighting) {
	for pace.Sleep(ctx, watchInterval) {
		checkedTraces := map[rowKey]time.Time{}
		checkedScores := map[rowKey]time.Time{}
		for i, request := range r.deletions.unerased() {
			status := r.statusOf(ctx, request)
			if status.State == "" {
				continue
			}
			checked := r.deletions.update(i, status)
			if status.State != "checked" && status.State != "erased" {
				continue
			}
			for _, id := range request.traceIDs {
				checkedTraces[rowKey{request.tenant.ID, id}] = checked
			}
			if request.scoreID != "" {
				checkedScores[rowKey{request.tenant.ID, request.scoreID}] = checked
			}
		}
		sightings = append(sightings, r.lookFor(ctx, scoresTable, "id", checkedScores)...)
		for _, t := range tables {
			sightings = append(sightings, r.lookFor(ctx, t.name, t.traceColumn, checkedTraces)...)
		}
	}
	return sightings
}

// statusOf returns no state if no API can tell just now.
func (r *round) statusOf(ctx context.Context, request deletion) (status deletionStatus) {
	call := apiCall{tenant: request.tenant, method: http.MethodGet, path: "/api/public/deletions/" + request.id}
	made, reply := r.load.try(ctx, call)
	if !made.acknowledged() || json.Unmarshal(reply, &status) != nil {
		return deletionStatus{}
	}
	return status
}

// lookFor takes keys with the times at which their deletions were checked. It finds nothing while ClickHouse is down,
// when no reader sees a row either.
func (r *round) lookFor(ctx context.Context, table, column string, checked map[rowKey]time.Time) (found []sighting) {
	if len(checked) == 0 {
		return nil
	}
	query := fmt.Sprintf("SELECT DISTINCT concat(project_id, '/', %s) FROM %s WHERE NOT is_deleted AND %s",
		column, table, among(column, slices.Collect(maps.Keys(checked))))
	asked := workTime()
	rows, err := r.selectWords(ctx, query)
	if err != nil {
		return nil
	}
	for _, row := range rows {
		projectID, id, _ := strings.Cut(row, "/")
		key := rowKey{projectID, id}
		found = append(found, sighting{row: table + " " + row, checked: checked[key], at: time.Now(), asked: asked})
	}
	return found
}

// awaitErasure waits until every request says "erased", and returns their number. It also waits for the requests
// that the stages have made for late events, whose ids only the bucket knows.
func (r *round) awaitErasure(ctx context.Context) (requests int, err error) {
	err = retry(ctx, func(ctx context.Context) error {
		var open []string
		for _, request := range r.deletions.unerased() {
			open = append(open, request.id+" is "+request.status.State)
		}
		// A request is written to its next folder before it leaves the last, so none is missed in this order.
		for _, folder := range []string{"deletions/new", "deletions/open"} {
			for key, err := range r.bucket.List(ctx, r.folder(folder)) {
				if err != nil {
					return err
				}
				open = append(open, key)
			}
		}
		if len(open) == 0 {
			return nil
		}
		slices.Sort(open)
		return fmt.Errorf("deletions were not erased after %v: %.500s", patience, strings.Join(open, ", "))
	})
	return len(r.deletions.all), err
}
