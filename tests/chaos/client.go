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
	"time"

	"github.com/tracefold/tracefold/internal/base/pace"
)

// apiCall is a request to the public API, with a tenant's keys.
type apiCall struct {
	tenant                    *tenant
	method, path, contentType string
	body                      []byte
}

// attempt is one HTTP request. Its status is 0 if the connection failed.
type attempt struct {
	period
	status     int
	retryAfter time.Duration
}

func (a attempt) acknowledged() bool { return a.status/100 == 2 }

func (a attempt) retriable() bool {
	return a.status == 0 || a.status == http.StatusTooManyRequests || a.status >= http.StatusInternalServerError
}

// call delivers a request whose body, unless that is nil, and whose answer are JSON.
func (l *load) call(ctx context.Context, t *tenant, method, path string, body, answer any) (err error) {
	request := apiCall{tenant: t, method: method, path: path, contentType: "application/json"}
	if body != nil {
		request.body, err = json.Marshal(body)
		if err != nil {
			return err
		}
	}
	reply, err := l.deliver(ctx, request)
	if err != nil {
		return err
	}
	return json.Unmarshal(reply, answer)
}

// deliver retries as an SDK does, on a failed connection, 429 and 5xx. It never gives up a single attempt, because
// the API could then stamp that after a later copy of the same span.
func (l *load) deliver(ctx context.Context, call apiCall) ([]byte, error) {
	ctx, cancel := withPatience(ctx)
	defer cancel()
	for backoff := 100 * time.Millisecond; ; backoff = min(2*backoff, 2*time.Second) {
		made, reply := l.try(ctx, call)
		l.mu.Lock()
		l.attempts = append(l.attempts, made)
		l.mu.Unlock()
		switch {
		case made.acknowledged():
			return reply, nil
		case !made.retriable():
			return nil, fmt.Errorf("%s answered %d, which no SDK retries: %q", call.path, made.status, reply)
		case !pace.Sleep(ctx, max(backoff, made.retryAfter)):
			const format = "%s gave no acknowledgement, last with status %d: %w"
			return nil, fmt.Errorf(format, call.path, made.status, context.Cause(ctx))
		}
	}
}

// try makes one attempt, at any of the APIs.
func (l *load) try(ctx context.Context, call apiCall) (made attempt, reply []byte) {
	made.from = time.Now()
	defer func() { made.to = time.Now() }()
	url := l.urls[rand.IntN(len(l.urls))] + call.path
	request, err := http.NewRequestWithContext(ctx, call.method, url, bytes.NewReader(call.body))
	if err != nil {
		l.abort(err)
		return made, nil
	}
	request.SetBasicAuth(call.tenant.PublicKey, call.tenant.SecretKey)
	request.Header.Set("Content-Type", call.contentType)
	response, err := l.client.Do(request)
	if err != nil {
		return made, nil
	}
	defer response.Body.Close()
	reply, err = io.ReadAll(response.Body)
	if err != nil {
		return made, nil
	}
	seconds, _ := strconv.Atoi(response.Header.Get("Retry-After"))
	made.status = response.StatusCode
	made.retryAfter = time.Duration(seconds) * time.Second
	return made, reply
}
