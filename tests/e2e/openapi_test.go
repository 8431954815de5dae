//go:build !quick

package e2e

import (
	"bytes"
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tracefold/tracefold/api"
	"github.com/tracefold/tracefold/internal/client/kafka"
	"github.com/tracefold/tracefold/internal/ops/admin"
	"github.com/tracefold/tracefold/testenv"
	"github.com/tracefold/tracefold/testenv/apispec"
)

var (
	publicSpec = apispec.Load(api.OpenAPI)
	adminSpec  = apispec.Load(admin.OpenAPI)
	// ports has a port for each URL of a node.
	ports sync.Map
)

type port struct {
	node *testenv.Node
	spec *apispec.Spec
}

// holdToSpecs makes fetch check each of the node's answers, in whichever test, against the OpenAPI files.
func holdToSpecs(t testenv.TB, node *testenv.Node) {
	for origin, spec := range map[string]*apispec.Spec{node.URL: publicSpec, node.AdminURL: adminSpec} {
		ports.Store(origin, port{node, spec})
		t.Cleanup(func() { ports.Delete(origin) })
	}
}

func checkAgainstSpec(t *testing.T, response *http.Response, body []byte) {
	t.Helper()
	request := response.Request
	found, isNode := ports.Load(request.URL.Scheme + "://" + request.URL.Host)
	// A teapot stands in for the Langfuse to which a node passes requests on.
	if !isNode || response.StatusCode == http.StatusTeapot {
		return
	}
	asked := found.(port)
	if !asked.node.IsCurrent(t) {
		return
	}
	if err := asked.spec.CheckAnswer(request, response.StatusCode, response.Header, body); err != nil {
		t.Error(err)
	}
}

// tour calls every operation of one file, with requests that the file allows.
type tour struct {
	t                   *testing.T
	spec                *apispec.Spec
	base, authorization string
	left                []string
}

func startTour(t *testing.T, spec *apispec.Spec, base, authorization string) *tour {
	return &tour{t, spec, base, authorization, spec.Operations()}
}

func (v *tour) end() {
	if len(v.left) > 0 {
		v.t.Errorf("no request was for the operations %q", v.left)
	}
}

// call sends a route such as "GET /traces". If the file says that it needs a key, it is first sent without one.
func (v *tour) call(route string, body any, status int, headers ...string) answer {
	v.t.Helper()
	method, path, _ := strings.Cut(route, " ")
	content, isBytes := body.([]byte)
	if body != nil && !isBytes {
		content = []byte(asJSON(body))
	}
	request := httptest.NewRequest(method, v.base+path, bytes.NewReader(content))
	if !isBytes {
		request.Header.Set("Content-Type", "application/json")
	}
	operation, needsKey, err := v.spec.CheckRequest(request)
	if err != nil {
		v.t.Errorf("%s: %.1000v", route, err)
	}
	v.left = slices.DeleteFunc(v.left, func(id string) bool { return id == operation })
	if needsKey {
		fetch(v.t, method, v.base+path, content, headers...).expect(http.StatusUnauthorized)
		headers = append(headers, "Authorization", v.authorization)
	}
	return fetch(v.t, method, v.base+path, content, headers...).expect(status)
}

// ok is call for a route that answers 200.
func (v *tour) ok(route string, body any) answer {
	v.t.Helper()
	return v.call(route, body, http.StatusOK)
}

// get fails at an empty list, whose items no schema would check.
func (v *tour) get(paths ...string) {
	v.t.Helper()
	for _, path := range paths {
		if got := v.ok("GET "+path, nil).body; bytes.Contains(got, []byte(`"data":[]`)) || string(got) == "[]\n" {
			v.t.Errorf("%s lists nothing", path)
		}
	}
}

// await repeats a read until its answer has all the phrases.
func (v *tour) await(path string, phrases ...string) {
	v.t.Helper()
	testenv.Eventually(v.t, patience, func() error {
		body := string(v.ok("GET "+path, nil).body)
		if slices.ContainsFunc(phrases, func(phrase string) bool { return !strings.Contains(body, phrase) }) {
			return errors.New(body)
		}
		return nil
	})
}

func TestEveryOperationOfThePublicPort(t *testing.T) {
	t.Parallel()
	c := sharedUp().tenant(t)
	v := startTour(t, publicSpec, c.baseURL+"/api/public", c.authorization)
	if !bytes.Equal(v.ok("GET /openapi.yaml", nil).body, api.OpenAPI) {
		t.Error("the port serves another file")
	}
	v.get("/health?failIfDatabaseUnavailable=true", "/ready", "/projects")
	v.tourSending()
	c.sendShop()
	v.tourReads()
	v.tourCatalog()
	v.tourMedia()
	v.tourDeletion()
	v.authorization = c.newOrganization(t).authorization
	v.tourProvisioning()
	v.end()
}

func (v *tour) tourSending() {
	for _, signal := range []string{"traces", "logs", "metrics"} {
		v.ok("POST /otel/v1/"+signal, obj{})
	}
	score := obj{"traceId": traceID(1), "name": "stars", "value": 4, "dataType": "NUMERIC", "comment": "Good."}
	unattached := obj{"name": "stars", "value": 4}
	v.call("POST /ingestion", obj{"batch": []obj{
		event("trace-create", 0, obj{"id": "tour", "tags": []string{"a"}, "public": false}),
		event("generation-create", 0, obj{
			"id": "call", "traceId": "tour", "model": "gpt-4o", "modelParameters": obj{"seed": 1},
			"startTime": iso(0), "completionStartTime": iso(time.Second), "usageDetails": obj{"input": 1},
			"promptName": "greeting", "promptVersion": 2, "statusMessage": "Fine.",
		}),
		event("score-create", 0, unattached),
	}}, http.StatusMultiStatus)
	v.ok("POST /scores", score)
	v.call("POST /scores", []obj{score}, http.StatusAccepted)
	v.call("POST /scores", []obj{score, unattached}, http.StatusMultiStatus)
	v.call("POST /scores", unattached, http.StatusBadRequest)
	// The tests beside a Langfuse get the success.
	v.call("POST /dataset-run-items", obj{"runName": "r", "datasetItemId": "i", "traceId": "t"}, http.StatusNotFound)
}

func (v *tour) tourReads() {
	report := obj{
		"view": "observations", "fromTimestamp": iso(0), "toTimestamp": iso(time.Hour),
		"metrics": measures("sum_totalCost"), "dimensions": []obj{{"field": "metadata", "key": "zip"}},
		"timeDimension": obj{"granularity": "day"}, "config": obj{"row_limit": 1},
		"orderBy": []obj{{"field": "metadata.zip", "direction": "asc"}},
	}
	v.get("/v2/metrics?query="+url.QueryEscape(asJSON(report)), "/metrics/daily?userId=ann&tags=web&limit=1",
		"/v2/observations?limit=1&type=SPAN&filter="+url.QueryEscape(where("string", "name", "contains", "o")),
		"/v2/observations?fields=basic,time,io,metadata,model,usage,prompt,metrics,trace_context",
		"/observations", "/observations/"+spanID(2), "/traces?orderBy=name.asc", "/traces/"+traceID(1),
		"/sessions", "/sessions/visit", "/v3/scores?limit=1", "/v3/scores?fields=details,subject,annotation",
		"/v2/scores", "/v2/scores/remark", "/scores?value=1&operator=%3C", "/scores/helpful")
	v.call("GET /traces/none", nil, http.StatusNotFound)
	v.call("GET /traces?fromTimestamp=soon", nil, http.StatusBadRequest)
}

func (v *tour) tourCatalog() {
	model := "/models/" + v.ok("POST /models", obj{
		"modelName": "m", "matchPattern": "^m$", "startDate": iso(0), "unit": "TOKENS", "pricingTiers": []obj{
			{"name": "Plain", "isDefault": true, "priority": 0, "conditions": []obj{}, "prices": obj{"input": 0.1}},
			{"name": "Long", "priority": 1, "prices": obj{"input": 0.2}, "conditions": []obj{
				{"usageDetailPattern": "^input", "operator": "gt", "value": 9},
				{"source": "metadata", "key": "plan", "operator": "in", "values": []string{"pro"}},
			}},
		},
	}).at("id")
	config := "/score-configs/" + v.ok("POST /score-configs", obj{
		"name": "tone", "dataType": "CATEGORICAL", "categories": []obj{{"label": "warm", "value": 1}},
	}).at("id")
	v.ok("PATCH "+config, obj{"isArchived": true, "description": "How it sounds."})
	v.get("/models", model, "/score-configs", config)
	v.ok("DELETE "+model, nil)
}

var tourPicture = medium{"image/png", []byte("a picture")}

func (v *tour) tourMedia() {
	underBase := func(address string) string { return strings.TrimPrefix(address, v.base) }
	var links struct{ UploadURL, URL string }
	v.call("POST /media", tourPicture.request(), http.StatusCreated).decode(&links)
	v.call("PUT "+underBase(links.UploadURL), tourPicture.data, http.StatusOK, "Content-Type", tourPicture.contentType)
	v.ok("PATCH /media/"+tourPicture.id(), obj{"uploadedAt": iso(0), "uploadHttpStatus": 200})
	v.ok("GET /media/"+tourPicture.id(), nil).decode(&links)
	v.ok("GET "+underBase(links.URL), nil)
	v.ok("HEAD "+underBase(links.URL), nil)
	v.call("GET "+underBase(links.URL), nil, http.StatusPartialContent, "Range", "bytes=0-1")
	v.call("GET "+underBase(links.URL), nil, http.StatusRequestedRangeNotSatisfiable, "Range", "bytes=99-")
}

func (v *tour) tourDeletion() {
	v.ok("DELETE /traces", obj{"traceIds": []string{"a", "b"}})
	v.call("DELETE /scores/helpful", nil, http.StatusAccepted)
	v.call("DELETE /users/bob/traces", nil, http.StatusAccepted)
	v.get("/deletions/" + v.ok("DELETE /traces/tour", nil).at("deletionId"))
}

func (v *tour) tourProvisioning() {
	project := "/projects/" + v.ok("POST /projects", obj{"name": "shop", "metadata": obj{"plan": "gold"}}).at("id")
	v.call("POST /projects", obj{"name": "shop"}, http.StatusConflict)
	v.ok("PUT "+project, obj{"retention": 30})
	v.ok("PUT "+project+"/limits", obj{"throttle": 0.5, "quota": nil})
	key := v.ok("POST "+project+"/apiKeys", obj{"note": "web", "expiresAt": time.Now().Add(time.Hour)}).at("id")
	v.get(project+"/limits", project+"/apiKeys", "/organizations/projects", "/organizations/apiKeys")
	v.ok("DELETE "+project+"/apiKeys/"+key, nil)
	v.call("DELETE "+project, nil, http.StatusAccepted)
}

func TestEveryOperationOfTheAdminPort(t *testing.T) {
	onOwnUp(t, nil, func(t *testing.T, c *tenant) {
		v := startTour(t, adminSpec, c.AdminURL, "Bearer "+c.AdminToken)
		if !bytes.Equal(v.ok("GET /openapi.yaml", nil).body, admin.OpenAPI) {
			t.Error("the port serves another file")
		}
		v.get("/metrics", "/health", "/ready", "/console", "/console/", "/console/assets/main.js",
			"/debug/pprof/", "/debug/pprof/heap", "/debug/pprof/profile?seconds=1", "/debug/pprof/trace?seconds=0.01",
			"/debug/pprof/symbol")
		v.ok("POST /debug/pprof/symbol", []byte("0x1"))
		v.call("GET /debug/pprof/none", nil, http.StatusNotFound)
		c.sendShop()
		v.tourViewer(c)
		v.tourJobs(c)
		v.tourLetters(c)
		v.tourTenants(c)
		v.tourConnect(c)
		v.tourStages(c)
		v.end()
	})
}

func (v *tour) tourViewer(c *tenant) {
	upload := c.announce(tourPicture)
	fetch(v.t, http.MethodPut, upload, tourPicture.data, "Content-Type", tourPicture.contentType).expect(http.StatusOK)
	project := "/console/api/projects/" + c.project.ID
	trace, span := "?id="+traceID(1), "&span="+spanID(2)
	v.get(project+"/traces", project+"/trace"+trace, project+"/trace/spans"+trace, project+"/trace/span"+trace+span,
		project+"/trace/content"+trace, project+"/trace/content"+trace+span, project+"/media/"+tourPicture.id())
}

func (v *tour) tourJobs(c *tenant) {
	// A replay cannot end while the processor is paused.
	v.ok("POST /console/api/connectors/processor/pause", nil)
	c.awaitTasks(kafka.Processor, "PAUSED", 1)
	replay := obj{"project": c.project.ID, "from": "1h", "to": "now"}
	v.ok("POST /console/api/replays/plan", replay)
	id := v.ok("POST /console/api/replays", replay).at("id")
	v.await("/console/api/overview", `"cause":"paused"`)
	v.ok("POST /console/api/jobs/"+id+"/cancel", nil)
	v.await("/console/api/jobs", `"state":"stopped"`)
	v.ok("POST /console/api/connectors/processor/resume", nil)
	v.ok("POST /console/api/replays/"+id+"/resume", nil)
	v.ok("POST /console/api/repricings", obj{"all": true, "unpriced": true})
}

func (v *tour) tourLetters(c *tenant) {
	noError(v.t, c.DB.Exec(v.t.Context(), "ALTER TABLE scores ADD CONSTRAINT picky CHECK name != 'refused'"))
	for _, id := range []string{"a", "b"} {
		c.sendEvents(event("score-create", 0, obj{"id": id, "traceId": "t", "name": "refused", "value": 1}))
	}
	v.await("/console/api/dead-letters", `"total":2`)
	noError(v.t, c.DB.Exec(v.t.Context(), "ALTER TABLE scores DROP CONSTRAINT picky"))
	ids := strings.Split(v.ok("GET /console/api/dead-letters", nil).at("letters.*.id"), "|")
	for i, action := range []string{"replay", "discard"} {
		id, _ := strconv.Atoi(ids[i])
		v.ok("POST /console/api/dead-letters/"+action, obj{"from": id, "to": id})
	}
}

func (v *tour) tourTenants(c *tenant) {
	tenant := "POST /console/api/tenants/" + c.project.ID
	v.ok(tenant+"/pin", obj{"lane": "overflow"})
	v.ok(tenant+"/throttle", obj{"throttle": 1000})
	v.ok(tenant+"/quota", obj{"quota": 1000})
	v.ok(tenant+"/pause", nil)
	v.await("/console/api/overview", `"orders":{"lane"`)
	v.ok(tenant+"/resume", nil)
	v.ok(tenant+"/unpin", nil)
	v.await("/console/api/tenants?search="+c.project.ID, `"total":1`)
	v.await("/console/api/history", `"lagRecords"`)
}

func (v *tour) tourConnect(c *tenant) {
	const connector, plugin = "/connectors/propagation", "/connector-plugins/WriterConnector/config"
	v.get("/", "/connectors", "/connectors?expand=status&expand=info", "/connector-plugins", plugin)
	for _, part := range []string{"", "/status", "/config", "/tasks", "/tasks-config", "/tasks/0/status", "/topics"} {
		v.get(connector + part)
	}
	v.call("POST /connectors", nil, http.StatusMethodNotAllowed)
	v.call("DELETE "+connector, nil, http.StatusMethodNotAllowed)
	v.ok("PUT "+plugin+"/validate", obj{"batch.rows": "0"})
	v.ok("PATCH "+connector+"/config", obj{"batch.rows": 50})
	v.ok("PUT "+connector+"/config", obj{})
	v.call("PUT "+connector+"/topics/reset", nil, http.StatusAccepted)
	v.call("POST "+connector+"/tasks/0/restart", nil, http.StatusNoContent)
	v.call("POST "+connector+"/restart", nil, http.StatusNoContent)
	v.call("POST "+connector+"/restart?includeTasks=true", nil, http.StatusAccepted)
	v.call("PUT "+connector+"/pause", nil, http.StatusAccepted)
	v.call("PUT "+connector+"/stop", nil, http.StatusNoContent)
	c.awaitTasks(kafka.Propagation, "STOPPED", 0)
	v.ok("PATCH "+connector+"/offsets", json.RawMessage(v.ok("GET "+connector+"/offsets", nil).body))
	v.ok("DELETE "+connector+"/offsets", nil)
	v.call("PUT "+connector+"/resume", nil, http.StatusAccepted)
}

func (v *tour) tourStages(c *tenant) {
	const stage = "/console/api/connectors/propagation"
	v.get(stage)
	v.ok("POST "+stage+"/config", obj{"batch.rows": "50", "batch.bytes": nil})
	v.ok("POST "+stage+"/restart", nil)
	v.ok("POST "+stage+"/stop", nil)
	c.awaitTasks(kafka.Propagation, "STOPPED", 0)
	moves := v.ok("POST "+stage+"/plan", obj{"to": "earliest"}).at("moves")
	v.ok("POST "+stage+"/reset", obj{"moves": json.RawMessage(moves)})
	v.ok("POST /console/api/partitions", obj{"count": 3})
}
