package mask

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/tracefold/tracefold/internal/base/pace"
)

const (
	retryPause = 100 * time.Millisecond
	// timePerMiB is added to a try's time, or else a large request would fail however often it is sent.
	timePerMiB = 200 * time.Millisecond
	// A reply may have replyFactor times the bytes of the call, and replySlack more. Python's escapes triple some text.
	replyFactor = 4
	replySlack  = 1 << 20
)

// ownHeaders describe the call itself, so a client's are never passed on.
var ownHeaders = []string{
	"Accept-Encoding", "Connection", "Content-Encoding", "Content-Length", "Content-Type", "Expect", "Host", "Te",
	"Transfer-Encoding", "Upgrade", "X-Langfuse-Org-Id", "X-Langfuse-Project-Id",
}

// Callback is a service that masks spans.
type Callback struct {
	// URL may hold credentials, so no error or log names it.
	URL string
	// Timeout is for one try.
	Timeout time.Duration
	Retries int
	// FailOpen stores a request without the callback's masking if every try fails.
	FailOpen bool
	// KeepIDs stores user and session ids as the service returns them, for one that makes pseudonyms of its own.
	KeepIDs bool
	// Headers names the client's headers that are passed on.
	Headers []string
}

// Validate refuses settings with which no call could succeed.
func (c *Callback) Validate() error {
	u, err := url.Parse(c.URL)
	if err != nil || (u.Scheme != "http" && u.Scheme != "https") || u.Hostname() == "" {
		return errors.New("the masking callback's URL must be a valid URL that starts with http:// or https://")
	}
	if c.Timeout <= 0 || c.Retries < 0 {
		return errors.New("the masking callback's time-out must be above zero, and its retries must not be negative")
	}
	for i, name := range c.Headers {
		if !httpguts.ValidHeaderFieldName(name) {
			return fmt.Errorf("entry %d of the propagated headers is not the name of a header", i+1)
		}
	}
	return nil
}

// newClient goes to the callback and nowhere else: a redirect or a proxy would get the unmasked data.
func newClient() *http.Client {
	return &http.Client{
		Transport:     &http.Transport{MaxIdleConnsPerHost: 64, IdleConnTimeout: time.Minute, ForceAttemptHTTP2: true},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}

// failure is a try that failed. Its text is safe to log.
type failure struct {
	// outcome labels the metric.
	outcome, detail string
}

func (f *failure) Error() string { return "the masking callback failed: " + f.detail }

// call posts the body until read accepts a reply. Only a *failure is tried again.
func (m *Masker) call(ctx context.Context, request *Request, body []byte, read func(reply []byte) error) error {
	if deadline, set := ctx.Deadline(); set {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, deadline.Add(-storeReserve))
		defer cancel()
	}
	// A request that has spent its time in a queue is no failure of the callback, and so must not fail open.
	if err := ctx.Err(); err != nil {
		return fmt.Errorf("no time is left for the masking callback: %w", err)
	}
	for try := 0; ; try++ {
		began := time.Now()
		reply, err := m.post(ctx, request, body)
		m.seconds.Observe(time.Since(began).Seconds())
		if err == nil {
			err = read(reply)
		}
		if errors.Is(ctx.Err(), context.Canceled) {
			return ctx.Err()
		}
		failed, ok := errors.AsType[*failure](err)
		if !ok {
			m.calls.WithLabelValues("ok").Inc()
			return err
		}
		m.calls.WithLabelValues(failed.outcome).Inc()
		if try == m.callback.Retries || !pace.Sleep(ctx, retryPause) {
			return err
		}
	}
}

func (m *Masker) post(ctx context.Context, request *Request, body []byte) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, m.callback.Timeout+time.Duration(len(body)>>20)*timePerMiB)
	defer cancel()
	post, err := http.NewRequestWithContext(ctx, http.MethodPost, m.callback.URL, bytes.NewReader(body))
	if err != nil {
		return nil, unreachable(ctx, err)
	}
	for _, name := range m.callback.Headers {
		values := request.Header.Values(name)
		if len(values) > 0 && !slices.Contains(ownHeaders, http.CanonicalHeaderKey(name)) {
			post.Header.Set(name, strings.Join(values, ", "))
		}
	}
	post.Header.Set("Content-Type", "application/json")
	post.Header.Set("X-Langfuse-Org-Id", request.OrgID)
	post.Header.Set("X-Langfuse-Project-Id", request.ProjectID)
	// This sends no header. It lets the client repeat the call if the callback has just closed an idle connection.
	if post.Header["Idempotency-Key"] == nil {
		post.Header["Idempotency-Key"] = nil
	}
	response, err := m.client.Do(post)
	if err != nil {
		return nil, unreachable(ctx, err)
	}
	defer response.Body.Close()
	if response.StatusCode/100 != 2 {
		return nil, &failure{"status", fmt.Sprintf("it answered with status %d", response.StatusCode)}
	}
	limit := min(replyFactor*len(body), request.MaxBytes) + replySlack
	reply := bytes.NewBuffer(make([]byte, 0, len(body)+bytes.MinRead))
	if _, err := reply.ReadFrom(io.LimitReader(response.Body, int64(limit)+1)); err != nil {
		return nil, unreachable(ctx, err)
	}
	if reply.Len() > limit {
		return nil, &failure{"too_large", fmt.Sprintf("its reply is larger than %d bytes", limit)}
	}
	return bytes.TrimPrefix(reply.Bytes(), []byte("\uFEFF")), nil
}

// unreachable keeps only the errors that are known to quote neither the URL nor the reply.
func unreachable(ctx context.Context, err error) *failure {
	if ctx.Err() != nil {
		return &failure{"timeout", "it did not answer in time"}
	}
	if cause, ok := errors.AsType[*net.OpError](err); ok {
		return &failure{"network", cause.Error()}
	}
	if cause, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return &failure{"network", cause.Error()}
	}
	return &failure{"network", "it closed the connection, or does not speak the URL's protocol"}
}
