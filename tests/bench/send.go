package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tracefold/tracefold/internal/base/pace"
	"github.com/tracefold/tracefold/testenv"
)

const (
	// burstSenders is the number of requests under way at full rate.
	burstSenders = 16
	// pacedSenders bounds the requests under way at a fixed rate.
	pacedSenders = 256

	tracesPath    = "/api/public/otel/v1/traces"
	ingestionPath = "/api/public/ingestion"
	protobuf      = "application/x-protobuf"
)

var (
	client = &http.Client{
		Timeout:   stallTimeout,
		Transport: &http.Transport{MaxIdleConnsPerHost: pacedSenders, IdleConnTimeout: 2 * time.Second},
	}
	bodies = sync.Pool{New: func() any { return new(body) }}
)

// refusal is an answer that does not acknowledge the request.
type refusal struct {
	status int
	answer []byte
}

func (r *refusal) Error() string { return fmt.Sprintf("refused with %d: %.300q", r.status, r.answer) }

// exchange returns the answer to a request if it has the wanted status, and else a *refusal.
func exchange(request *http.Request, want int) ([]byte, error) {
	response, err := client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != want {
		return nil, &refusal{response.StatusCode, answer}
	}
	return answer, err
}

// ledger stands for a set of spans. With a span lost and another in its place, the sum of the ids differs.
type ledger struct {
	Spans uint64 `col:"spans"`
	IDSum uint64 `col:"id_sum"`
}

// tenant sends for one project, and keeps account of what was acknowledged.
type tenant struct {
	testenv.Project
	url  string
	acks timings

	mu    sync.Mutex
	acked ledger
}

func (t *tenant) record(spans ...span) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for i := range spans {
		t.acked.Spans++
		t.acked.IDSum += spans[i].id
	}
}

func (t *tenant) ledger() ledger {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.acked
}

func (t *tenant) spans() int { return int(t.ledger().Spans) }

func (t *tenant) newRequest(
	ctx context.Context, method, path, contentType string, content []byte,
) (*http.Request, error) {
	request, err := http.NewRequestWithContext(ctx, method, t.url+path, bytes.NewReader(content))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", contentType)
	request.SetBasicAuth(t.PublicKey, t.SecretKey)
	return request, nil
}

func (t *tenant) call(ctx context.Context, method, path, contentType string, content []byte, want int) ([]byte, error) {
	request, err := t.newRequest(ctx, method, path, contentType, content)
	if err != nil {
		return nil, err
	}
	return exchange(request, want)
}

func (t *tenant) post(ctx context.Context, path, contentType string, want int, write func(*body)) ([]byte, error) {
	b := bodies.Get().(*body)
	b.bytes = b.bytes[:0]
	write(b)
	answer, err := t.call(ctx, http.MethodPost, path, contentType, b.bytes, want)
	if err == nil {
		// After a refusal, net/http may still be reading the body.
		bodies.Put(b)
	}
	return answer, err
}

// export sends spans over OTLP. The acknowledgement is timed from due, so that a late start counts too.
func (t *tenant) export(ctx context.Context, spans []span, rootOnly bool, due time.Time) error {
	_, err := t.post(ctx, tracesPath, protobuf, http.StatusOK, func(b *body) {
		b.export(spans, rootOnly)
	})
	if err == nil {
		t.acks.add(time.Since(due))
		t.record(spans...)
	}
	return err
}

// ingest creates spans in one request of the batch API, and completes them in the next.
func (t *tenant) ingest(ctx context.Context, spans []span) error {
	for _, write := range []func(*body, *span){(*body).create, (*body).update} {
		began := time.Now()
		err := allAccepted(t.post(ctx, ingestionPath, "application/json", http.StatusMultiStatus, func(b *body) {
			b.events(spans, write)
		}))
		if err != nil {
			return err
		}
		t.acks.add(time.Since(began))
	}
	t.record(spans...)
	return nil
}

// allAccepted turns an answer of the batch API that rejects an event into a *refusal.
func allAccepted(answer []byte, err error) error {
	if err == nil && !bytes.Contains(answer, []byte(`"errors":[]`)) {
		return &refusal{http.StatusMultiStatus, answer}
	}
	return err
}

// each calls do for 0 to count-1, so many at a time, until one fails.
func each(ctx context.Context, count, atOnce int, do func(ctx context.Context, n int) error) error {
	group, running := errgroup.WithContext(ctx)
	group.SetLimit(atOnce)
	for n := 0; n < count && running.Err() == nil; n++ {
		group.Go(func() error { return do(running, n) })
	}
	if err := group.Wait(); err != nil {
		return err
	}
	return ctx.Err()
}

// paced calls send count times, one every gap, whether or not the earlier calls have returned.
func paced(
	ctx context.Context, count int, gap time.Duration, send func(ctx context.Context, n int, due time.Time) error,
) error {
	began := time.Now()
	return each(ctx, count, pacedSenders, func(ctx context.Context, n int) error {
		due := began.Add(time.Duration(n) * gap)
		if !pace.Sleep(ctx, time.Until(due)) {
			return ctx.Err()
		}
		return send(ctx, n, due)
	})
}
