package api

import (
	"bytes"
	"io"
	"net/http"
	"os"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
)

const testLimit = 4096

func smallLimits(config *Config) {
	config.Limits.RequestBytes = testLimit
	config.Limits.InFlightBytes = 3 * testLimit
	config.Limits.Nesting = 8
}

// paddedBatch returns a valid body of exactly that size.
func paddedBatch(size int) string { return batchOf() + strings.Repeat(" ", size-len(batchOf())) }

// streaming gives a request a body of unknown length.
func streaming(r *http.Request, body io.Reader) *http.Request {
	r.Body = io.NopCloser(body)
	r.ContentLength = -1
	return r
}

func TestRefusalsStoreNothingAndHoldNothing(t *testing.T) {
	empty := func() *http.Request { return post("/ingestion", batchOf()) }
	traces := func() *http.Request { return post("/otel/v1/traces", spans("aa", imageURI)) }
	h := newHarness(t, smallLimits)
	for _, test := range []struct {
		request *http.Request
		status  int
		message string
	}{
		{with(empty(), "Authorization", ""), 401, "No authorization header"},
		{with(empty(), "Authorization", "Digest x"), 401, "use Basic"},
		{with(empty(), "Authorization", "Bearer sk-shop"), 401, "Invalid credentials"},
		{asProject("blocked", empty()), 403, "suspended"},
		{withPublicKey(traces()), 403, "may only send scores"},
		{withPublicKey(request(http.MethodDelete, "/traces/t", "")), 403, "may only send scores"},
		{post("/nowhere", ""), 404, "no such route"},
		{request(http.MethodGet, "/ingestion", ""), 405, "MethodNotAllowedError"},

		{post("/ingestion", `{"batch":`), 400, "Invalid JSON"},
		{post("/ingestion", `{"batch":{}}`), 400, "batch is an array"},
		{post("/ingestion", strings.Repeat("[", 9)+strings.Repeat("]", 9)), 400, "more than 8 levels"},
		{post("/ingestion", paddedBatch(testLimit+1)), 413, "limit of 4096 bytes."},
		{streaming(empty(), strings.NewReader(paddedBatch(testLimit+1))), 413, "limit of 4096 bytes."},
		{streaming(empty(), iotest.ErrReader(os.ErrDeadlineExceeded)), 408, "limit of 1m0s"},
		{streaming(empty(), iotest.ErrReader(io.ErrUnexpectedEOF)), 400, "Failed to read"},
		{with(empty(), "Content-Encoding", "br"), 415, "must be gzip"},
		{with(empty(), "Content-Encoding", "gzip"), 400, "Failed to decompress"},

		{with(traces(), "Content-Type", "text/plain"), 400, "Invalid content type"},
		{with(traces(), "Content-Type", protobufType), 400, "not an OTLP export"},
		{with(traces(), "x_langfuse_ingestion_version", "5"), 400, "the newest is 4"},
		{post("/otel/v1/traces", spans("", "text")), 400, "traceId:absent"},
		{post("/otel/v1/traces", logs("aa", "text")), 400, "Send it to /api/public/otel/v1/logs"},
		{post("/otel/v1/metrics", spans("aa", "text")), 400, "Send it to /api/public/otel/v1/traces"},
	} {
		h.expect(test.request, test.status, test.message)
	}
	h.expectNothingStored()
	if held := h.server.gate.secretAllowance.budget.total(); held != 0 {
		t.Errorf("%d bytes are still held", held)
	}
}

func TestPastedKeysMayHaveLineEnds(t *testing.T) {
	r := request(http.MethodGet, "/projects", "")
	r.SetBasicAuth(" pk-shop\n", "sk-shop\r\n")
	newHarness(t).expect(r, http.StatusOK, `"id":"shop"`)
}

func TestEveryEncodingIsReadUpToTheLimit(t *testing.T) {
	through := func(open func(io.Writer) io.WriteCloser) func(string) string {
		return func(body string) string {
			var compressed bytes.Buffer
			writer := open(&compressed)
			must(io.WriteString(writer, body))
			must(0, writer.Close())
			return compressed.String()
		}
	}
	for encoding, compress := range map[string]func(string) string{
		"identity":        func(body string) string { return body },
		"GZIP":            through(func(w io.Writer) io.WriteCloser { return gzip.NewWriter(w) }),
		"deflate":         through(func(w io.Writer) io.WriteCloser { return zlib.NewWriter(w) }),
		"lz4":             through(func(w io.Writer) io.WriteCloser { return lz4.NewWriter(w) }),
		"zstd":            through(func(w io.Writer) io.WriteCloser { return must(zstd.NewWriter(w)) }),
		"x-snappy-framed": through(func(w io.Writer) io.WriteCloser { return snappy.NewBufferedWriter(w) }),
		"snappy":          func(body string) string { return string(snappy.Encode(nil, []byte(body))) },
	} {
		t.Run(encoding, func(t *testing.T) {
			h := newHarness(t, smallLimits)
			ofSize := func(size int) *http.Request {
				return with(post("/ingestion", compress(paddedBatch(size))), "Content-Encoding", encoding)
			}
			h.expect(ofSize(testLimit), http.StatusMultiStatus)
			h.expect(ofSize(testLimit+1), http.StatusRequestEntityTooLarge, "limit of 4096 bytes")
		})
	}
}

func TestAPublicKeyHasASmallerLimit(t *testing.T) {
	h := newHarness(t)
	body := paddedBatch(publicRequestBytes + 1)
	h.expect(post("/ingestion", body), http.StatusMultiStatus)
	h.expect(withPublicKey(post("/ingestion", body)), http.StatusRequestEntityTooLarge)
}

func TestOneProjectCannotTakeAllBytesInFlight(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newHarness(t, smallLimits)
		large := func() *http.Request { return post("/ingestion", paddedBatch(testLimit)) }
		var slowClients []*io.PipeWriter
		for range 2 {
			body, client := io.Pipe()
			slowClients = append(slowClients, client)
			go h.send(streaming(large(), body))
		}
		synctest.Wait()
		h.expect(large(), http.StatusServiceUnavailable, "bytes in flight")
		h.expect(asProject("other", post("/ingestion", paddedBatch(1000))), http.StatusMultiStatus)
		for _, client := range slowClients {
			must(0, client.Close())
		}
		synctest.Wait()
		h.expect(large(), http.StatusMultiStatus)
	})
}

func TestAProjectOverItsQuotaIsToldHowLongToWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newHarness(t)
		h.catalog.tenant.Quota = 0.25
		h.expect(samples["score"](), http.StatusOK)
		answer := h.send(samples["score"]())
		if answer.Code != http.StatusTooManyRequests || answer.Header().Get("Retry-After") != "4" {
			t.Errorf("got %d %v", answer.Code, answer.Header())
		}
		time.Sleep(4 * time.Second)
		h.expect(samples["score"](), http.StatusOK)
	})
}

func TestAFullDiskRefusesEventsButNotDeletions(t *testing.T) {
	h := newHarness(t, func(config *Config) { config.DiskFull = func() bool { return true } })
	for _, sample := range samples {
		h.expectRetryable(h.send(sample()))
	}
	h.expectNothingStored()
	h.expect(request(http.MethodDelete, "/traces/t", ""), http.StatusOK)
}

func TestGRPCRefusals(t *testing.T) {
	cut := grpcExport(protoSpans("aa", "text"))
	cut.Body = io.NopCloser(io.LimitReader(cut.Body, 10))
	h := newHarness(t, smallLimits)
	for want, r := range map[string]*http.Request{
		"3":  cut,
		"7":  withPublicKey(grpcExport("")),
		"8":  grpcExport(strings.Repeat("x", testLimit+1)),
		"16": with(grpcExport(""), "Authorization", ""),
	} {
		if answer := h.send(r); answer.Code != http.StatusOK || answer.Header().Get("Grpc-Status") != want {
			t.Errorf("got %d %v, want the gRPC status %s", answer.Code, answer.Header(), want)
		}
	}
}
