package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strconv"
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
	// patience is how long a request may go without an acknowledgement before the round fails. A client never gives up
	// a single attempt, because the API could then stamp it after a later copy of the same span.
	patience = 3 * time.Minute
)

// attempt is one HTTP request. Its status is 0 if the connection failed.
type attempt struct {
	period
	status     int
	retryAfter time.Duration
}

func (a attempt) acknowledged() bool { return a.status/100 == 2 }

// load sends the groups of a script in order, each from a client of its own.
type load struct {
	script
	urls    []string
	client  *http.Client
	clients errgroup.Group
	// abort ends the round when a request cannot be delivered.
	abort context.CancelCauseFunc
	// groups and events count what has been released.
	groups, events int

	mu       sync.Mutex
	attempts []attempt
}

func newLoad(s script, urls []string, abort context.CancelCauseFunc) *load {
	l := &load{script: s, urls: urls, abort: abort, client: &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: maxClients}}}
	l.clients.SetLimit(maxClients)
	return l
}

// release starts groups evenly over a time, until a total of events is reached.
func (l *load) release(ctx context.Context, total int, over time.Duration) {
	began, before := time.Now(), l.events
	for l.events < total && pace.Sleep(ctx, time.Until(began.Add(over*time.Duration(l.events-before)/time.Duration(total-before)))) {
		stories := l.group(l.groups)
		l.groups++
		for _, s := range stories {
			l.events += s.size()
		}
		l.clients.Go(func() error {
			if err := l.send(ctx, stories); err != nil {
				l.abort(err)
			}
			return nil
		})
	}
	pace.Sleep(ctx, time.Until(began.Add(over)))
}

// wait returns once every group that was released is acknowledged, or has aborted the round.
func (l *load) wait() {
	_ = l.clients.Wait()
	l.client.CloseIdleConnections()
}

func (l *load) send(ctx context.Context, stories []*story) error {
	first := stories[0]
	for wave := range waves {
		if wave > 0 && first.chance(75) {
			pace.Sleep(ctx, time.Duration(first.Int64N(int64(maxWavePause))))
		}
		var spans []*tracepb.Span
		var events []envelope
		for _, s := range stories {
			spans, events = append(spans, s.spans[wave]...), append(events, s.events[wave]...)
		}
		first.Shuffle(len(events), func(i, j int) { events[i], events[j] = events[j], events[i] })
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
	reply, err := l.deliver(ctx, t, "/api/public/otel/v1/traces", "application/x-protobuf", body)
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
	if err := l.call(ctx, t, "/api/public/ingestion", object{"batch": events}, &answer); err != nil {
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
	err := l.call(ctx, t, "/api/public/models", object{
		"modelName": model, "matchPattern": "^" + model + "$", "unit": "TOKENS",
		"inputPrice": json.Number(dollars(t.inputPrice)), "outputPrice": json.Number(dollars(t.outputPrice)),
		"tokenizerId": "openai", "tokenizerConfig": object{"tokenizerModel": "gpt-4o"},
	}, &created)
	t.modelID, t.tierID, t.tierName = created.ID, created.PricingTiers[0].ID, created.PricingTiers[0].Name
	return err
}

func (l *load) call(ctx context.Context, t *tenant, path string, request, answer any) error {
	body, err := json.Marshal(request)
	if err != nil {
		return err
	}
	reply, err := l.deliver(ctx, t, path, "application/json", body)
	if err != nil {
		return err
	}
	return json.Unmarshal(reply, answer)
}

// deliver retries as an SDK does, on a failed connection, 429 and 5xx, each time at any of the APIs.
func (l *load) deliver(ctx context.Context, t *tenant, path, contentType string, body []byte) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for backoff := 100 * time.Millisecond; ; backoff = min(2*backoff, 2*time.Second) {
		request, err := http.NewRequestWithContext(ctx, http.MethodPost, l.urls[rand.IntN(len(l.urls))]+path, bytes.NewReader(body))
		if err != nil {
			return nil, err
		}
		request.SetBasicAuth(t.publicKey, t.secretKey)
		request.Header.Set("Content-Type", contentType)
		made, reply := l.try(request)
		switch {
		case made.acknowledged():
			return reply, nil
		case made.status != 0 && made.status != http.StatusTooManyRequests && made.status < http.StatusInternalServerError:
			return nil, fmt.Errorf("%s answered %d, which no SDK retries: %q", path, made.status, reply)
		case !pace.Sleep(ctx, max(backoff, made.retryAfter)):
			return nil, fmt.Errorf("%s gave no acknowledgement, last with status %d: %w", path, made.status, context.Cause(ctx))
		}
	}
}

func (l *load) try(request *http.Request) (made attempt, reply []byte) {
	made.from = time.Now()
	if response, err := l.client.Do(request); err == nil {
		defer response.Body.Close()
		if reply, err = io.ReadAll(response.Body); err == nil {
			seconds, _ := strconv.Atoi(response.Header.Get("Retry-After"))
			made.status, made.retryAfter = response.StatusCode, time.Duration(seconds)*time.Second
		}
	}
	made.to = time.Now()
	l.mu.Lock()
	defer l.mu.Unlock()
	l.attempts = append(l.attempts, made)
	return made, reply
}
