//go:build !quick

package e2e

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

// teapot stands for Langfuse's web container. Its answer is one that Tracefold never gives.
func teapot(t *testing.T) *httptest.Server {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		w.WriteHeader(http.StatusTeapot)
	}))
	t.Cleanup(server.Close)
	return server
}

// langfusesRoutes stay with a Langfuse whose Postgres and tables are shared.
var langfusesRoutes = []string{
	"GET /", "GET " + scoresPath, "GET " + runItemsPath, "OPTIONS " + ingestionPath, "POST /api/public/media",
	"POST /api/public/v2/prompts", "POST /api/public/models", "GET /api/public/traces/t", "DELETE /api/public/traces",
	"DELETE " + scoresPath + "/s", "POST " + projectsPath, "DELETE " + projectsPath + "/p/apiKeys/k",
	"GET " + organizationPath + "/projects",
}

func (c *tenant) wantPassedOn(routes ...string) {
	c.t.Helper()
	for _, route := range routes {
		method, path, _ := strings.Cut(route, " ")
		c.do(method, path, nil).expect(http.StatusTeapot)
	}
}

func TestServeStandsInFrontOfLangfuse(t *testing.T) {
	langfuse := teapot(t)
	n := besideLangfuse(t, []string{"TRACEFOLD_LANGFUSE_URL=" + langfuse.URL})
	n.wantPassedOn(langfusesRoutes...)
	n.awaitMetric(t, float64(len(langfusesRoutes)), "tracefold_langfuse_requests_total", `status="418"`)

	n.do(http.MethodPut, projectsPath+"/p/limits", obj{}).expect(http.StatusMethodNotAllowed, "tracefold tenants")

	// Events that reach a process without the role api are not passed on.
	reader := *n.tenant
	reader.baseURL = n.serve(t, "query").URL
	reader.do(http.MethodPost, ingestionPath, obj{}).expect(http.StatusNotFound)

	langfuse.Close()
	n.do(http.MethodGet, "/", nil).expect(http.StatusBadGateway)
	n.do(http.MethodGet, healthPath, nil).expect(http.StatusOK)
	n.addDataset()
	n.sendSpans(span{trace: traceID(1), id: spanID(1), name: "span"})
	n.sendEvents(event("trace-create", 0, obj{"id": "t"}))
	n.do(http.MethodPost, scoresPath, obj{"traceId": "t", "name": "n", "value": 1}).expect(http.StatusOK)
	n.postRunItem(obj{"traceId": "t"})
	n.do(http.MethodDelete, "/api/public/users/a%2Fb/traces", nil).expect(http.StatusAccepted)
}

func TestUpAnswersForItsOwnTablesAndCatalog(t *testing.T) {
	t.Parallel()
	c := startUp(t, "--langfuse-url", teapot(t).URL).tenant(t)
	c.wantPassedOn("GET /", "GET /api/public/v2/prompts/a%2Fb", "POST /api/public/media", "POST "+runItemsPath)
	c.wantPassedOn("POST "+projectsPath, "GET "+organizationPath+"/apiKeys")
	c.sendSpans(span{trace: traceID(1), id: spanID(1), name: "mine"})
	c.awaitRows("SELECT name FROM events_core WHERE $mine", "mine")
	c.read("/traces/"+traceID(1)).expect(http.StatusOK, "mine")
	c.read("/models").expect(http.StatusOK)
}
