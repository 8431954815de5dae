//go:build !quick

package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tracefold/tracefold/testenv"
)

const (
	loadSenders = 3
	loadPace    = 40 * time.Millisecond
)

// load sends both protocols without a pause for faults, and remembers what each acknowledgement promises.
type load struct {
	*tenant
	cancel       context.CancelFunc
	senders      sync.WaitGroup
	next, rounds atomic.Int64

	mu sync.Mutex
	// promised holds, by query, the start of the row that each id must have.
	promised map[string]map[string]string
}

// Each query gives an id first. The events tables are read without FINAL.
const (
	loadSpans        = "SELECT span_id, user_id, input, output, total_cost FROM %s WHERE $mine"
	loadTraces       = "SELECT id, user_id FROM traces FINAL WHERE $mine"
	loadObservations = "SELECT id, input, output FROM observations FINAL WHERE $mine"
	loadScores       = "SELECT id, value FROM scores FINAL WHERE $mine"
)

func startLoad(c *tenant) *load { return startLoadAt(c, loadPace) }

// startLoadAt has each sender begin a round at most once a gap.
func startLoadAt(c *tenant, gap time.Duration) *load {
	ctx, cancel := context.WithCancel(c.t.Context())
	l := &load{tenant: c, cancel: cancel, promised: map[string]map[string]string{}}
	for range loadSenders {
		l.senders.Go(func() {
			for pace := time.NewTicker(gap); ctx.Err() == nil; <-pace.C {
				l.round(int(l.next.Add(1)))
			}
		})
	}
	c.t.Cleanup(l.senders.Wait)
	return l
}

// round sends two traces in four requests, and stops at the first that fails.
func (l *load) round(n int) {
	user := fmt.Sprint("user-", n)
	input := fmt.Sprint("question ", n)
	root := spanID(2 * n)
	child := spanID(2*n + 1)
	childSpan := span{trace: traceID(n), id: child, parent: root, attributes: obj{"langfuse.observation.input": input}}
	if !l.trySpans(childSpan) {
		return
	}
	l.promiseSpan(child, "")
	if !l.trySpans(span{trace: traceID(n), id: root, attributes: obj{"user.id": user}}) {
		return
	}
	l.promiseSpan(root, user+"|||0")
	l.promiseSpan(child, user+"|"+input+"||0")

	trace := fmt.Sprint("trace-", n)
	call := fmt.Sprint("call-", n)
	if !l.tryEvents(
		event("trace-create", 0, obj{"id": trace, "userId": user}),
		event("generation-create", 0, obj{
			"id": call, "traceId": trace, "input": input, "model": "gpt-4o-mini", "usageDetails": obj{"input": 1},
		}),
	) {
		return
	}
	l.promise(loadTraces, trace, user)
	l.promise(loadObservations, call, input+"|")
	l.promiseSpan("t-"+trace, user+"|||0")
	l.promiseSpan(call, user+"|"+input+"|")
	if !l.tryEvents(
		event("generation-update", time.Second, obj{
			"id":           call,
			"output":       "answer",
			"startTime":    iso(-time.Minute),
			"usageDetails": obj{"input": 100, "output": 10},
		}),
		event("score-create", time.Second, obj{"id": call, "traceId": trace, "name": "n", "value": n}),
	) {
		return
	}
	l.promise(loadObservations, call, input+"|answer")
	l.promise(loadScores, call, fmt.Sprint(n))
	l.promiseSpan(call, user+"|"+input+"|answer|0.000021")
	l.rounds.Add(1)
}

func (l *load) trySpans(spans ...span) bool {
	got, err := tryFetch(l.t, http.MethodPost, l.baseURL+tracesPath, export{spans: spans}.protobuf(),
		"Authorization", l.authorization, "Content-Type", protobufType)
	return l.acknowledged(got, err, http.StatusOK)
}

func (l *load) tryEvents(events ...obj) bool {
	got, err := tryFetch(l.t, http.MethodPost, l.baseURL+ingestionPath, obj{"batch": events},
		"Authorization", l.authorization)
	var reply batchReply
	return l.acknowledged(got, err, http.StatusMultiStatus) && json.Unmarshal(got.body, &reply) == nil &&
		len(reply.Successes) == len(events)
}

// acknowledged fails the test on an answer after which an SDK would give up its events.
func (l *load) acknowledged(got answer, err error, status int) bool {
	if err == nil && got.status != status && got.status != http.StatusServiceUnavailable {
		l.t.Errorf("status %d: %s", got.status, got.body)
	}
	return err == nil && got.status == status
}

func (l *load) promise(query, id, start string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.promised[query] == nil {
		l.promised[query] = map[string]string{}
	}
	l.promised[query][id] = start
}

func (l *load) promiseSpan(id, start string) {
	for _, table := range eventTables {
		l.promise(fmt.Sprintf(loadSpans, table), id, start)
	}
}

// awaitMore waits until count more rounds have been acknowledged.
func (l *load) awaitMore(count int64) {
	l.t.Helper()
	goal := l.rounds.Load() + count
	testenv.Eventually(l.t, patience, func() error {
		if done := l.rounds.Load(); done < goal {
			return fmt.Errorf("%d of %d rounds are acknowledged", done, goal)
		}
		return nil
	})
}

// stopAndCheck fails unless every promise is kept and no id has two rows.
func (l *load) stopAndCheck() {
	l.t.Helper()
	l.cancel()
	l.senders.Wait()
	l.settle(l.t)
	for query, promised := range l.promised {
		var faults []string
		stored := map[string]string{}
		for _, line := range l.sql(query) {
			id, rest, _ := strings.Cut(line, "|")
			if _, repeated := stored[id]; repeated {
				faults = append(faults, id+" is doubled")
			}
			stored[id] = rest
		}
		for id, start := range promised {
			if got, found := stored[id]; !found {
				faults = append(faults, id+" is lost")
			} else if !strings.HasPrefix(got, start) {
				faults = append(faults, fmt.Sprintf("%s is %q, want %q", id, got, start))
			}
		}
		if len(faults) > 0 {
			l.t.Errorf("%s: %d faults in %d rows: %q", query, len(faults), len(promised), faults[:min(len(faults), 10)])
		}
	}
	l.wantDeadLetters(0)
}
