package api

import (
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tracefold/tracefold/api/mask"
	"github.com/tracefold/tracefold/api/sampling"
	"github.com/tracefold/tracefold/internal/rules/writemode"
)

// forEachSample runs a test for every way into ingestion, on a fake clock.
func forEachSample(t *testing.T, test func(t *testing.T, sample *http.Request)) {
	for name, sample := range samples {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { test(t, sample()) })
		})
	}
}

func blockUntil(released chan struct{}) hook {
	return func() error {
		<-released
		return nil
	}
}

func (h *harness) expectRetryable(answer recorder) {
	h.t.Helper()
	const grpcUnavailable = "14"
	retryable := answer.Code == http.StatusServiceUnavailable || answer.Header().Get("Grpc-Status") == grpcUnavailable
	if !retryable || answer.Header().Get("Retry-After") == "" {
		h.t.Errorf("got %d %v %s, want a call to retry", answer.Code, answer.Header(), answer.Body)
	}
}

func TestSuccessComesAfterTheObjectAndThenThePointers(t *testing.T) {
	forEachSample(t, func(t *testing.T, sample *http.Request) {
		h := newHarness(t)
		stored := make(chan struct{})
		acknowledged := make(chan struct{})
		h.bucket.beforePut = blockUntil(stored)
		h.kafka.beforeAck = blockUntil(acknowledged)
		answers := make(chan recorder, 1)
		go func() { answers <- h.send(sample) }()

		synctest.Wait()
		if len(answers) > 0 || len(h.pointers()) > 0 {
			t.Errorf("%d answers and the pointers %q came before the object", len(answers), h.entities())
		}
		close(stored)
		synctest.Wait()
		if len(answers) > 0 {
			t.Error("the answer came before Kafka's acknowledgement")
		}
		if !strings.Contains(h.payloads(), secret) {
			t.Errorf("the pointers lead to %q", h.payloads())
		}
		close(acknowledged)
		if answer := <-answers; !answer.succeeded() {
			t.Errorf("got %d %s", answer.Code, answer.Body)
		}
	})
}

func TestNoPointerIsProducedIfTheBucketFails(t *testing.T) {
	forEachSample(t, func(t *testing.T, sample *http.Request) {
		h := newHarness(t)
		h.bucket.beforePut = func() error { return errOutage }
		h.expectRetryable(h.send(sample))
		if len(h.pointers()) > 0 {
			t.Errorf("got the pointers %q", h.entities())
		}
	})
}

func TestTheClientRetriesIfKafkaFails(t *testing.T) {
	forEachSample(t, func(t *testing.T, sample *http.Request) {
		h := newHarness(t)
		h.kafka.beforeAck = func() error { return errOutage }
		h.expectRetryable(h.send(sample))
	})
}

func TestNothingUnmaskedIsStored(t *testing.T) {
	forEachSample(t, func(t *testing.T, sample *http.Request) {
		h := newHarness(t, masking(`pattern \w+@shop`, nil))
		if answer := h.send(sample); !answer.succeeded() {
			t.Fatalf("got %d %s", answer.Code, answer.Body)
		}
		stored := h.payloads()
		for _, run := range h.datasets.runs {
			stored += *run.Description
		}
		if strings.Contains(stored, secret) || !strings.Contains(stored, "[REDACTED]") {
			t.Errorf("stored %q", stored)
		}
	})
}

func callback(t *testing.T, handle http.HandlerFunc) *mask.Callback {
	server := httptest.NewServer(handle)
	t.Cleanup(server.Close)
	return &mask.Callback{URL: server.URL, Timeout: time.Minute}
}

const imageURI = "data:image/png;base64,QUJD"

func TestNothingIsStoredIfTheCallbackFails(t *testing.T) {
	failing := callback(t, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusBadGateway) })
	h := newHarness(t, masking("name password", failing))
	for _, sample := range samples {
		h.expectRetryable(h.send(sample()))
	}
	h.expectRetryable(h.send(post("/otel/v1/traces", spans("aa", imageURI))))
	h.expectNothingStored()
}

func TestTheClientIsToldWhatMaskingDropped(t *testing.T) {
	dropping := callback(t, func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, `[{"scopeSpans":[{"spans":[]}]}]`)
	})
	h := newHarness(t, masking("name password", dropping))
	h.expect(samples["traces as JSON"](), http.StatusOK, `"rejectedSpans":"1"`)
	h.expect(samples["logs"](), http.StatusOK, `"rejectedLogRecords":"1"`)
	h.expect(samples["batch"](), http.StatusMultiStatus, "dropped by masking", `"successes":[]`)
	h.expect(samples["score"](), http.StatusBadRequest, "dropped by masking")
	h.expect(samples["run item"](), http.StatusBadRequest, "dropped by masking")
	h.expectNothingStored()
}

func sampleNone(config *Config) { config.Sampling = sampling.Rates{"shop": 0} }

func TestMediaIsExtractedFromWhatMaskingAndSamplingKeep(t *testing.T) {
	for name, test := range map[string]struct {
		option    func(*Config)
		extracted bool
	}{
		"kept":        {masking("name password", nil), true},
		"masked":      {masking("pattern QUJD", nil), false},
		"sampled out": {sampleNone, false},
	} {
		for path, body := range map[string]string{"traces": spans("aa", imageURI), "logs": logs("aa", imageURI)} {
			h := newHarness(t, test.option)
			h.expect(post("/otel/v1/"+path, body), http.StatusOK)
			hasFiles := len(h.keys("media/")) > 0
			hasToken := strings.Contains(h.payloads(), "@@@langfuseMedia")
			if hasFiles != test.extracted || hasToken != test.extracted {
				t.Errorf("%s, %s: got the files %q and the payload %q", name, path, h.keys("media/"), h.payloads())
			}
		}
	}
}

func (h *harness) expectEntities(want ...string) {
	h.t.Helper()
	if got := h.entities(); !slices.Equal(got, want) {
		h.t.Errorf("got the pointers %q, want %q", got, want)
	}
}

func TestSamplingLeavesOnlyMarkersForObservations(t *testing.T) {
	h := newHarness(t, sampleNone)
	answer := h.expect(post("/ingestion", batchOf(
		event("1", "trace-create", `{"id":"t"}`),
		event("2", "span-create", `{"id":"o","traceId":"t"}`),
		event("3", "span-update", `{"id":"o","traceId":"t"}`),
		event("4", "score-create", `{"id":"s","traceId":"t","name":"n","value":1}`),
	)), http.StatusMultiStatus)
	if successes := answer.Get("successes").Items(); len(successes) != 4 {
		t.Errorf("got %s", answer.JSON())
	}
	h.expectEntities("observation o 0")
	h.server.Close()
	if !h.pointers()[0].SampledOut || len(h.keys("")) != 1 {
		t.Errorf("got the marker %+v, and its copies %q", h.pointers()[0], h.keys(""))
	}
}

func TestABatchStoresItsValidEventsByEntity(t *testing.T) {
	h := newHarness(t)
	answer := h.expect(post("/ingestion", "\uFEFF"+batchOf(
		event("update", "span-update", `{"id":"o"}`),
		event("broken", "span-create", `{"id":7}`),
		event("log", "sdk-log", `{"log":"hello"}`),
		event("create", "span-create", `{"id":"o"}`),
	)), http.StatusMultiStatus, `"successes":[{"id":"create","status":201},{"id":"update","status":201}]`)
	if failures := answer.Get("errors").Items(); len(failures) != 1 || failures[0].Get("id").Str() != "broken" {
		t.Errorf("got %s", answer.JSON())
	}
	h.expectEntities("observation o 2", "trace o 1")
}

func TestTheWriteModeChoosesThePointers(t *testing.T) {
	for mode, want := range map[string][]string{
		"":                       {"spans aa 1", "logs aa 1", "trace t 1"},
		writemode.ModeEventsOnly: {"spans aa 1", "logs aa 1"},
		writemode.ModeLegacy:     {"trace aa 1", "observation 01 1", "observation_logs 01 1", "trace t 1"},
	} {
		h := newHarness(t, func(config *Config) { config.Writes.Mode = mode })
		h.expect(samples["traces as JSON"](), http.StatusOK)
		h.expect(samples["logs"](), http.StatusOK)
		h.expect(samples["batch"](), http.StatusMultiStatus)
		h.expectEntities(want...)
	}
}

func TestArrivalsDifferWhileTheClockStandsStill(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newHarness(t)
		h.send(samples["batch"]())
		h.send(samples["batch"]())
		if pointers := h.pointers(); pointers[1].Arrival <= pointers[0].Arrival {
			t.Errorf("got %d and then %d", pointers[0].Arrival, pointers[1].Arrival)
		}
	})
}

func TestScoreReplies(t *testing.T) {
	score := func(id string) string { return `{"id":"` + id + `","traceId":"t","name":"n","value":1}` }
	h := newHarness(t)
	h.expect(post("/scores", score("a")), http.StatusOK, `{"id":"a"}`)
	h.expect(post("/scores", "["+score("b")+"]"), http.StatusAccepted)
	h.expect(post("/scores", "["+score("c")+",{}]"), http.StatusMultiStatus, `"accepted":1`, "score 2:")
	h.expect(post("/scores", "{}"), http.StatusBadRequest, invalidData)
	h.expect(withPublicKey(post("/scores", score("d"))), http.StatusOK)
	h.expect(withPublicKey(post("/scores", score("graded"))), http.StatusForbidden, "a secret key wrote")
	h.expect(withPublicKey(samples["batch"]()), http.StatusMultiStatus, "Access Scope Denied")
	h.expectEntities("score a 1", "score b 1", "score c 1", "score d 1")
	if pointers := h.pointers(); pointers[0].PublicOnly || !pointers[3].PublicOnly {
		t.Error("only the pointer of the public key should say so")
	}
}

func TestAScoreIsCheckedAgainstAnUpToDateConfig(t *testing.T) {
	h := newHarness(t)
	config := h.expect(post("/score-configs", `{"name":"n","dataType":"NUMERIC","maxValue":5}`), http.StatusOK)
	score := func(value string) *http.Request {
		return post("/scores", `{"traceId":"t","name":"n","value":`+value+`,"configId":`+config.Get("id").JSON()+`}`)
	}
	h.expect(score("5"), http.StatusOK)
	h.expect(score("6"), http.StatusBadRequest)
	h.expect(asProject("other", score("5")), http.StatusBadRequest)

	h.catalog.onSync = func() error { return errOutage }
	h.expectRetryable(h.send(score("5")))
	h.expect(samples["score"](), http.StatusOK)
	h.catalog.attached = true
	h.expect(score("5"), http.StatusOK)
}

func TestRunItems(t *testing.T) {
	item := func(fields string) *http.Request { return post("/dataset-run-items", `{"runName":"r",`+fields+`}`) }
	h := newHarness(t)
	h.expect(item(`"datasetItemId":"question"`), http.StatusBadRequest, "traceId or observationId")
	h.expect(item(`"datasetItemId":"question","traceId":7`), http.StatusBadRequest, "traceId must be a string")
	h.expect(item(`"datasetItemId":"question","traceId":"t","tags":[]`), http.StatusBadRequest, "may have only")
	h.expect(item(`"datasetItemId":"other","traceId":"t"`), http.StatusNotFound)
	h.expect(item(`"datasetItemId":"question","observationId":"new"`), http.StatusNotFound)
	h.expectNothingStored()

	h.expect(item(`"datasetItemId":"question","observationId":"stored","metadata":"a\u0000"`),
		http.StatusOK, `"traceId":"its-trace"`)
	h.expectEntities("run_items its-trace 1")
	if got := h.datasets.runs[0].Metadata; got != `{"metadata":"a\ufffd"}` {
		t.Errorf("the run's metadata is %s", got)
	}
}
