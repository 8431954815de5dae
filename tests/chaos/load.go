package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"sync"
	"time"

	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"golang.org/x/sync/errgroup"

	"github.com/tracefold/tracefold/internal/base/pace"
)

const (
	// maxClients bounds the groups that are under way. When all wait for the API, so does the round.
	maxClients = 256
	// maxWavePause lets the events of one entity fall on both sides of a fault.
	maxWavePause = 3 * time.Second
	// While the load only trickles, the pause between two groups grows from the first of these to the second. A slow
	// machine, on which faults last long, would otherwise get ever more to do.
	firstTricklePause = 2 * time.Second
	lastTricklePause  = 12 * time.Second
)

// load sends the groups of a script in order, each from a client of its own.
type load struct {
	script
	urls    []string
	client  *http.Client
	clients errgroup.Group
	// abort ends the round when a request cannot be delivered.
	abort context.CancelCauseFunc
	// events counts what has been released. Only the goroutine that releases uses these three fields.
	events       int
	lastRelease  time.Time
	tricklePause time.Duration

	mu sync.Mutex
	// released counts the groups that have been started, and sent lists those whose events are all acknowledged.
	released int
	sent     []int
	attempts []attempt
}

func newLoad(s script, urls []string, abort context.CancelCauseFunc) *load {
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: maxClients}}
	l := &load{script: s, urls: urls, abort: abort, client: client}
	l.clients.SetLimit(maxClients)
	return l
}

// release starts groups evenly over a time, until a total of events is reached. It starts at least one.
func (l *load) release(ctx context.Context, total int, over time.Duration) {
	began := time.Now()
	before := l.events
	l.tricklePause = firstTricklePause
	l.startGroup(ctx)
	for l.events < total {
		due := began.Add(over * time.Duration(l.events-before) / time.Duration(total-before))
		if !pace.Sleep(ctx, time.Until(due)) {
			return
		}
		l.startGroup(ctx)
	}
	pace.Sleep(ctx, time.Until(began.Add(over)))
}

// trickle waits for a moment, and starts a group if none has started lately.
func (l *load) trickle(ctx context.Context) {
	if pace.Sleep(ctx, 100*time.Millisecond) && time.Since(l.lastRelease) > l.tricklePause {
		l.tricklePause = min(l.tricklePause*3/2, lastTricklePause)
		l.startGroup(ctx)
	}
}

func (l *load) startGroup(ctx context.Context) {
	l.mu.Lock()
	number := l.released
	l.released++
	l.mu.Unlock()

	stories := l.group(number)
	for _, s := range stories {
		l.events += s.size()
	}
	l.lastRelease = time.Now()
	l.clients.Go(func() error {
		if err := l.send(ctx, stories); err != nil {
			l.abort(err)
			return err
		}
		l.mu.Lock()
		defer l.mu.Unlock()
		l.sent = append(l.sent, number)
		return nil
	})
}

// wait returns once every group that was released is acknowledged, or has aborted the round.
func (l *load) wait() { _ = l.clients.Wait() }

func (l *load) releasedGroups() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.released
}

func (l *load) sentGroups() []int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.sent)
}

// hasSentFrom reports whether a group with at least that number is acknowledged.
func (l *load) hasSentFrom(first int) bool {
	return slices.ContainsFunc(l.sentGroups(), func(number int) bool { return number >= first })
}

// sentStories returns, in random order, the stories of the groups that were acknowledged last and of one other.
// It waits until there is such a group. It leaves out the controls.
func (l *load) sentStories(ctx context.Context, random *rand.Rand) (stories []*story, err error) {
	err = retry(ctx, func(context.Context) error {
		if !l.hasSentFrom(1) {
			return errors.New("no group has been acknowledged")
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	sent := l.sentGroups()
	firstRecent := max(0, len(sent)-recentGroups)
	chosen := sent[firstRecent:]
	if firstRecent > 0 {
		chosen = append(chosen, pick(random, sent[:firstRecent]...))
	}
	for _, number := range chosen {
		stories = append(stories, l.group(number)...)
	}
	random.Shuffle(len(stories), func(i, j int) { stories[i], stories[j] = stories[j], stories[i] })
	return slices.DeleteFunc(stories, func(s *story) bool { return l.isControl(s.number) }), nil
}

func (l *load) send(ctx context.Context, stories []*story) error {
	first := stories[0]
	for wave := range waves {
		if wave > 0 && first.chance(75) {
			pace.Sleep(ctx, time.Duration(first.random.Int64N(int64(maxWavePause))))
		}
		var spans []*tracepb.Span
		var events []envelope
		for _, s := range stories {
			spans = append(spans, s.spans[wave]...)
			events = append(events, s.events[wave]...)
		}
		first.random.Shuffle(len(events), func(i, j int) { events[i], events[j] = events[j], events[i] })
		if err := l.sendSpans(ctx, first.tenant, spans); err != nil {
			return err
		}
		if err := l.sendEvents(ctx, first.tenant, events); err != nil {
			return err
		}
	}
	return nil
}

func (l *load) sendSpans(ctx context.Context, t *tenant, spans []*tracepb.Span) error {
	body, err := exportRequest(spans)
	if err != nil || len(spans) == 0 {
		return err
	}
	reply, err := l.deliver(ctx, apiCall{
		tenant:      t,
		method:      http.MethodPost,
		path:        "/api/public/otel/v1/traces",
		contentType: "application/x-protobuf",
		body:        body,
	})
	if err == nil && len(reply) > 0 {
		return fmt.Errorf("the API refused some spans: %q", reply)
	}
	return err
}

func (l *load) sendEvents(ctx context.Context, t *tenant, events []envelope) error {
	if len(events) == 0 {
		return nil
	}
	var answer struct{ Successes, Errors []json.RawMessage }
	if err := l.call(ctx, t, http.MethodPost, "/api/public/ingestion", object{"batch": events}, &answer); err != nil {
		return err
	}
	if len(answer.Successes) != len(events) {
		return fmt.Errorf("the API took %d of %d events: %s", len(answer.Successes), len(events), answer.Errors)
	}
	return nil
}

// createModel gives a tenant its prices.
func (l *load) createModel(ctx context.Context, t *tenant) error {
	var created struct {
		ID           string
		PricingTiers [1]struct{ ID, Name string }
	}
	err := l.call(ctx, t, http.MethodPost, "/api/public/models", object{
		"modelName":       model,
		"matchPattern":    "^" + model + "$",
		"unit":            "TOKENS",
		"inputPrice":      json.Number(dollars(t.inputPrice)),
		"outputPrice":     json.Number(dollars(t.outputPrice)),
		"tokenizerId":     "openai",
		"tokenizerConfig": object{"tokenizerModel": "gpt-4o"},
	}, &created)
	t.modelID = created.ID
	t.tierID = created.PricingTiers[0].ID
	t.tierName = created.PricingTiers[0].Name
	return err
}
