package api

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"time"

	"github.com/tracefold/tracefold/internal/base/jsonv"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/rules/batch"
	"github.com/tracefold/tracefold/internal/rules/scoreconfig"
)

const (
	// maxBatchEvents bounds the reply, which is larger than a request of the smallest invalid events.
	maxBatchEvents = 250_000

	protectionTimeout = 500 * time.Millisecond
	protectionLookups = 4
)

var (
	errTooManyEvents = refuse(http.StatusRequestEntityTooLarge,
		"The request has more than the limit of %d events.", maxBatchEvents)
	errProtected = errors.New("a public key alone cannot change a score that a secret key wrote")
)

// eventRequest is a request to the batch API or to the route for scores. Both bring events of the batch API, but
// they wrap the events and report rejections in different forms.
type eventRequest interface {
	// split returns the valid events of a body, and notes the others for the reply. An error refuses the whole body.
	// A second call forgets what the first has noted.
	split(body jsonv.Value, rules batch.Rules) ([]batch.Accepted, error)
	// reject notes an event that split has returned and that a later step will not store.
	reject(event batch.Accepted, reason error)
	rejections() int
}

// ingestEvents stores the events of a request. It returns those that were not rejected, sampled out or not.
func (in *ingestion) ingestEvents(c *call, request eventRequest) ([]batch.Accepted, error) {
	body, err := c.readBody()
	if err != nil {
		return nil, err
	}
	in.setCallbackDeadline(c, len(body))
	if err := c.admitBody(body); err != nil {
		return nil, err
	}
	// Parsing copies the strings that have escapes, and storing copies one payload at a time.
	if err := c.hold(len(body)); err != nil {
		return nil, err
	}
	events, err := in.splitEvents(c, body, request)
	if err != nil {
		return nil, err
	}
	if err := c.holdEvents(events); err != nil {
		return nil, err
	}
	events, err = in.maskEvents(c, events, request)
	if err != nil {
		return nil, err
	}
	events = in.rejectProtected(c, events, request)
	sub := in.newSubmission(c, batchAPI)
	err = c.compute(func() error {
		in.sampleEvents(events, sub)
		return nil
	})
	if err != nil {
		return nil, err
	}
	if err := in.submit(c, sub); err != nil {
		return nil, err
	}
	in.count(batchAPI, "refused", request.rejections())
	return events, nil
}

// splitEvents returns the valid events of a body.
//
// If an event names a score config, the catalog is brought up to date, since the config may have been made or archived
// through another process, and the body is split again. The wait lies between the two passes, so it holds no core.
// If the catalog cannot be read, the whole request fails, and the client sends it again.
func (in *ingestion) splitEvents(c *call, body []byte, request eventRequest) ([]batch.Accepted, error) {
	split := func(rules batch.Rules) ([]batch.Accepted, error) {
		parsed, err := c.parseJSON(body)
		if err != nil {
			return nil, err
		}
		return request.split(parsed, rules)
	}
	events, configs, err := in.validate(c, split)
	if err != nil || !configs.named {
		return events, err
	}
	syncErr := in.catalog.SyncProjects()
	// While Langfuse's Postgres is unavailable, a config that is known stays usable, as a known key does.
	if syncErr != nil && (configs.unknown || !in.catalog.Attached()) {
		return nil, syncErr
	}
	events, _, err = in.validate(c, split)
	return events, err
}

// configUse says whether some events have named a score config, and whether one of those is unknown to this process.
type configUse struct{ named, unknown bool }

// validate runs accept on a free core, with the rules for what the caller may send. It takes the score configs as this
// process knows them.
func (in *ingestion) validate(
	c *call, accept func(batch.Rules) ([]batch.Accepted, error),
) (events []batch.Accepted, configs configUse, err error) {
	findConfig := func(id string) (scoreconfig.Config, bool) {
		config, found := in.scoreConfigs.Get(id)
		configs.named = true
		configs.unknown = configs.unknown || !found
		return config, found && config.ProjectID == c.project.ID
	}
	err = c.compute(func() (err error) {
		rules := batch.Rules{PublicOnly: c.publicOnly, Now: row.TimeOf(time.Now()), ScoreConfig: findConfig}
		events, err = accept(rules)
		return err
	})
	return events, configs, err
}

// sampleEvents adds the events that sampling keeps to the submission.
func (in *ingestion) sampleEvents(events []batch.Accepted, sub *submission) {
	isSampledOut := func(event batch.Accepted) bool {
		if event.Wrapper != nil {
			event = *event.Wrapper
		}
		return !in.sampling.Keep(sub.project.ID, event.TraceID)
	}
	var sampledOut []batch.Accepted
	for _, event := range events {
		if isSampledOut(event) {
			sampledOut = append(sampledOut, event)
		}
	}
	if len(sampledOut) > 0 {
		events = slices.DeleteFunc(slices.Clone(events), isSampledOut)
	}
	staged := in.writes.Batch().Staging
	sub.addSampledOut(sampledOut, staged)
	sub.addEvents(events, staged)
	sub.sampledOut = len(sampledOut)
	sub.kept = len(events)
}

// rejectProtected tells a caller with a public key alone which of its scores it may not change. This is a courtesy:
// the merge protects those scores also when the lookup fails or comes too early.
func (in *ingestion) rejectProtected(c *call, scores []batch.Accepted, request eventRequest) []batch.Accepted {
	if !c.publicOnly {
		return scores
	}
	ctx, cancel := context.WithTimeout(c.ctx, protectionTimeout)
	defer cancel()
	if in.lookupSlots.Acquire(ctx, 1) != nil {
		return scores
	}
	defer in.lookupSlots.Release(1)
	ids := make([]string, len(scores))
	for i, score := range scores {
		ids[i] = score.EntityID
	}
	protected, _ := in.tables.ProtectedScores(ctx, c.project.ID, ids)
	return slices.DeleteFunc(scores, func(score batch.Accepted) bool {
		if protected[score.EntityID] {
			request.reject(score, errProtected)
		}
		return protected[score.EntityID]
	})
}
