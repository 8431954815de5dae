package api

import (
	"fmt"
	"net/http"
	"runtime"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

func withMemory(bytes int) func(*Config) {
	return func(config *Config) { config.Limits.MemoryBytes = bytes }
}

func tinyEvents(count int) string {
	events := make([]string, count)
	for i := range events {
		events[i] = event("e", "trace-create", fmt.Sprintf(`{"id":"%d"}`, i))
	}
	return batchOf(events...)
}

func TestARequestIsAdmittedByItsCostAndNotItsBytes(t *testing.T) {
	h := newHarness(t, withMemory(1<<20))
	costly := tinyEvents(1500)
	h.expect(post("/ingestion", costly), http.StatusRequestEntityTooLarge, "bytes of memory")
	h.expect(post("/ingestion", batchOf(strings.Repeat("{},", 2000)+"{}")), http.StatusRequestEntityTooLarge)
	h.expect(withPublicKey(post("/scores", "["+strings.Repeat("0,", 500)+"0]")), http.StatusRequestEntityTooLarge)
	h.expectNothingStored()
	h.expect(post("/ingestion", paddedBatch(len(costly))), http.StatusMultiStatus)
}

func TestEveryRequestIsChargedOnceAndHoldsNothingAfterwards(t *testing.T) {
	forEachSample(t, func(t *testing.T, sample *http.Request) {
		h := newHarness(t, masking("name password", nil))
		var charged []int
		h.server.gate.charge = func(_ string, _ time.Duration, memoryBytes int, _ time.Time) {
			charged = append(charged, memoryBytes)
		}
		if answer := h.send(sample); !answer.succeeded() || len(charged) != 1 || charged[0] == 0 {
			t.Errorf("got %d, and the charges %v", answer.Code, charged)
		}
		if held := h.server.gate.secretAllowance.budget.total(); held != 0 {
			t.Errorf("%d bytes are still held", held)
		}
	})
}

func TestAProjectPastItsShareOfMemoryIsAskedToSendAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newHarness(t, withMemory(1<<20))
		released := make(chan struct{})
		h.kafka.beforeAck = blockUntil(released)
		var requests sync.WaitGroup
		requests.Go(func() { h.expect(post("/ingestion", tinyEvents(600)), http.StatusMultiStatus) })
		synctest.Wait()
		answer := h.send(post("/ingestion", tinyEvents(600)))
		if answer.Code != http.StatusServiceUnavailable || answer.Header().Get("Retry-After") != "1" {
			t.Errorf("got %d %v", answer.Code, answer.Header())
		}
		requests.Go(func() { h.expect(asProject("other", post("/ingestion", tinyEvents(50))), http.StatusMultiStatus) })
		synctest.Wait()
		close(released)
		requests.Wait()
	})
}

func TestAProjectThatHasAllCoresDelaysOnlyItself(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newHarness(t)
		released := make(chan struct{})
		defer close(released)
		for range 2 * runtime.GOMAXPROCS(0) {
			go func() { _ = h.server.gate.computeSlots.Do(t.Context(), "shop", blockUntil(released)) }()
		}
		synctest.Wait()
		began := time.Now()
		h.expect(asProject("other", samples["score"]()), http.StatusOK)
		if waited := time.Since(began); waited > 0 {
			t.Errorf("another project has waited %v on the fake clock", waited)
		}
		h.expect(samples["score"](), http.StatusServiceUnavailable, "no free core")
		if waited := time.Since(began); waited != maxWait {
			t.Errorf("the refusal came after %v on the fake clock", waited)
		}
	})
}

func TestWhatAProcessorCouldNotTakeIsRefused(t *testing.T) {
	h := newHarness(t, func(config *Config) { config.Limits.PointerWeight = 50_000 })
	var members []string
	for i := range 1000 {
		members = append(members, fmt.Sprintf(`"k%d":0`, i))
	}
	keys := "{" + strings.Join(members, ",") + "}"
	withKeys := func(field string) *http.Request {
		return post("/ingestion", batchOf(event("e", "trace-create", `{"id":"t","`+field+`":`+keys+`}`)))
	}
	h.expect(withKeys("metadata"), http.StatusRequestEntityTooLarge, "too many attributes, keys")
	h.expectNothingStored()
	h.expect(withKeys("input"), http.StatusMultiStatus)
}
