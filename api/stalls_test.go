package api

import (
	"io"
	"net/http"
	"runtime"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func sleepFor(duration time.Duration) hook {
	return func() error {
		time.Sleep(duration)
		return nil
	}
}

// stalls has a function for each store, which makes it run a hook before it answers.
var stalls = map[string]func(*harness, hook){
	"the bucket": func(h *harness, stall hook) { h.bucket.beforePut = stall },
	"Kafka":      func(h *harness, stall hook) { h.kafka.beforeAck = stall },
}

// forEachStall runs a test for each sample with each store, which takes so long for every write.
func forEachStall(t *testing.T, takes time.Duration, test func(t *testing.T, h *harness, sample *http.Request)) {
	for name, stall := range stalls {
		t.Run(name, func(t *testing.T) {
			forEachSample(t, func(t *testing.T, sample *http.Request) {
				h := newHarness(t)
				stall(h, sleepFor(takes))
				test(t, h, sample)
				// The writes that were given up must end before the test does.
				time.Sleep(takes)
			})
		})
	}
}

// slowBody takes some time before its first byte.
type slowBody struct {
	io.ReadCloser
	takes time.Duration
}

func (b *slowBody) Read(into []byte) (int, error) {
	time.Sleep(b.takes)
	b.takes = 0
	return b.ReadCloser.Read(into)
}

func TestAShortStallIsWaitedOut(t *testing.T) {
	// A request that took long to arrive must get its time all the same.
	for _, upload := range []time.Duration{0, 10 * time.Second} {
		forEachStall(t, 3*time.Second, func(t *testing.T, h *harness, sample *http.Request) {
			sample.Body = &slowBody{sample.Body, upload}
			if answer := h.send(sample); !answer.succeeded() {
				t.Errorf("after an upload of %v: got %d %s", upload, answer.Code, answer.Body)
			}
		})
	}
}

func TestALongStallIsAnsweredInTimeForTheSDKsSecondTry(t *testing.T) {
	for _, upload := range []time.Duration{0, 2 * time.Second} {
		forEachStall(t, time.Minute, func(t *testing.T, h *harness, sample *http.Request) {
			sample.Body = &slowBody{sample.Body, upload}
			began := time.Now()
			answer := h.send(sample)
			h.expectRetryable(answer)
			seconds, _ := strconv.Atoi(answer.Header().Get("Retry-After"))
			secondTry := time.Since(began) + time.Duration(seconds)*time.Second
			if secondTry > 4500*time.Millisecond {
				t.Errorf("after an upload of %v, the second try comes at %v on the fake clock", upload, secondTry)
			}
		})
	}
}

func TestOneSlowWriteFailsNoRequest(t *testing.T) {
	forEachSample(t, func(t *testing.T, sample *http.Request) {
		h := newHarness(t)
		ended := make(chan struct{})
		defer close(ended)
		var writes atomic.Int64
		h.bucket.beforePut = func() error {
			if writes.Add(1) == 1 {
				<-ended
			}
			return nil
		}
		if answer := h.send(sample); !answer.succeeded() || h.payloads() == "" {
			t.Errorf("got %d %s", answer.Code, answer.Body)
		}
	})
}

func TestARequestThatWaitsForAStoreHoldsNoCore(t *testing.T) {
	const score = `{"traceId":"t","name":"n","value":1,"configId":"c"}`
	onSync := func(h *harness, stall hook) { h.catalog.onSync = stall }
	for name, test := range map[string]struct {
		stall      func(*harness, hook)
		path, body string
	}{
		"a score's config":          {onSync, "/scores", score},
		"a score's config in batch": {onSync, "/ingestion", batchOf(event("e", "score-create", score))},
		"media":                     {stalls["the bucket"], "/otel/v1/traces", spans("aa", imageURI)},
		"the raw object":            {stalls["the bucket"], "/otel/v1/traces", spans("aa", "text")},
		"the pointers":              {stalls["Kafka"], "/otel/v1/traces", spans("aa", "text")},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				h := newHarness(t, masking("name password", nil))
				released := make(chan struct{})
				test.stall(h, blockUntil(released))
				var requests sync.WaitGroup
				for range 4 * runtime.GOMAXPROCS(0) {
					requests.Go(func() { h.send(post(test.path, test.body)) })
					synctest.Wait()
				}

				// To find a score invalid takes a core, and no store.
				var answered atomic.Bool
				requests.Go(func() {
					h.expect(asProject("other", post("/scores", "{}")), http.StatusBadRequest)
					answered.Store(true)
				})
				synctest.Wait()
				if !answered.Load() {
					t.Error("another project's request waits too")
				}
				close(released)
				requests.Wait()
			})
		})
	}
}

func TestAScoreIsCheckedAgainstWhatTheSyncBrings(t *testing.T) {
	h := newHarness(t)
	id := h.expect(post("/score-configs", `{"name":"n","dataType":"NUMERIC"}`), http.StatusOK).Get("id").Str()
	configs := h.server.stores.scoreConfigs
	config, _ := configs.Get(id)
	h.catalog.onSync = func() error { return configs.Put(t.Context(), "new", config) }
	score := `{"traceId":"t","name":"n","value":1,"configId":"new"}`
	h.expect(post("/scores", "["+score+",{}]"), http.StatusMultiStatus, `"accepted":1`, `"rejected":1`)

	h.catalog.onSync = func() error { return configs.Put(t.Context(), "newer", config) }
	score = `{"id":"s","traceId":"t","name":"n","value":1,"configId":"newer"}`
	h.expect(post("/ingestion", batchOf(event("e", "score-create", score))), http.StatusMultiStatus, `"errors":[]`)
}
