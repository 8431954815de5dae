//go:build !quick

package e2e

import (
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tracefold/tracefold/testenv"
)

const stallTime = 3 * time.Second

// The stall of Kafka is part of TestThreeBrokersAndTheirOutage.
func TestSDKsLoseNoSpanWhenS3Stalls(t *testing.T) {
	t.Parallel()
	servers := sharedServers()
	s3 := testenv.S3Proxy(t, servers.S3)
	inst := deploy(t, servers, "LANGFUSE_S3_EVENT_UPLOAD_ENDPOINT=http://"+s3.Addr)
	inst.serve(t, allRoles, brisk...)
	c := inst.as(t, inst.Project)
	c.insist(span{trace: traceID(1), id: spanID(1), name: "before"})

	resume := func() { s3.Set(testenv.NoFault) }
	c.wantSDKsToOutlast(func() { s3.Set(testenv.Stall) }, resume)
	c.wantSDKsToOutlast(func() { s3.Set(testenv.HangOnce) }, resume)
	c.wantDeadLetters(0)
}

// wantSDKsToOutlast runs the current SDKs with their default settings, each through a stall that begins with its
// export, and checks that all their spans are stored.
//
// A busy machine alone can use up an SDK's 5 s, so each gets several runs. A fault of the API would fail them all.
func (c *tenant) wantSDKsToOutlast(stall, resume func()) {
	c.t.Helper()
	for _, client := range []string{"python", "js"} {
		var printed []byte
		var err error
		for range 4 {
			printed, err = c.runThroughStall(client, stall, resume)
			if err == nil {
				break
			}
			c.t.Logf("the client %s has failed: %v\n%s", client, err, printed)
		}
		if err != nil {
			c.t.Fatalf("the client %s has lost its spans in every run", client)
		}
		id := printedTraceID.FindSubmatch(printed)[1]
		c.awaitRows("SELECT name FROM events_full FINAL WHERE $mine AND trace_id = '"+string(id)+"'",
			"handle-order", "draft-reply", "look-up-stock")
	}
}

var printedTraceID = regexp.MustCompile(`"trace_id": ?"(\w+)"`)

// runThroughStall returns what the client has printed, once the stall is over.
func (c *tenant) runThroughStall(client string, stall, resume func()) ([]byte, error) {
	target, err := url.Parse(c.baseURL)
	if err != nil {
		return nil, err
	}
	api := httputil.NewSingleHostReverseProxy(target)
	var stalled sync.WaitGroup
	defer stalled.Wait()
	beginStall := sync.OnceFunc(func() {
		stall()
		stalled.Go(func() {
			time.Sleep(stallTime)
			resume()
		})
	})
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.URL.Path, "/v1/traces") {
			beginStall()
		}
		api.ServeHTTP(w, r)
	}))
	defer front.Close()
	// The last value of a variable counts.
	env := append(c.sdkEnv(), "LANGFUSE_BASE_URL="+front.URL)
	return testenv.ClientCommand(c.t, client, env).CombinedOutput()
}
