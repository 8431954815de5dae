package api

import (
	"net/http"
	"strings"
	"testing"

	"github.com/gin-gonic/gin"

	"github.com/tracefold/tracefold/api/query"
	"github.com/tracefold/tracefold/testenv/apispec"
)

// spec checks every answer that a harness gets.
var spec = apispec.Load(OpenAPI)

func TestTheOpenAPIFileHasEveryRoute(t *testing.T) {
	h := newHarness(t, func(config *Config) { config.Reads = new(query.Service) })
	var routes []string
	for _, route := range h.http.(*gin.Engine).Routes() {
		routes = append(routes, route.Method+" "+route.Path)
	}
	if err := spec.CheckRoutes(routes); err != nil {
		t.Error(err)
	}
	if spec.CheckRoutes(routes[1:]) == nil || spec.CheckRoutes(append(routes, "GET /api/public/new")) == nil {
		t.Error("a route that only one side has goes unnoticed")
	}
}

func TestAnAnswerThatDepartsFromTheOpenAPIFileIsNoticed(t *testing.T) {
	const session = `{"id":"s","projectId":"p","environment":"e","createdAt":"2026-01-31T09:00:00.000Z","traces":[]}`
	check := func(status int, contentType, body string) error {
		return spec.CheckAnswer(get("/sessions/s"), status, http.Header{"Content-Type": {contentType}}, []byte(body))
	}
	if err := check(http.StatusOK, jsonType, session); err != nil {
		t.Fatal(err)
	}
	for departure, err := range map[string]error{
		"a new field":     check(http.StatusOK, jsonType, strings.Replace(session, "{", `{"new":1,`, 1)),
		"a missing field": check(http.StatusOK, jsonType, strings.Replace(session, `"id":"s",`, "", 1)),
		"a null":          check(http.StatusOK, jsonType, strings.Replace(session, "[]", "null", 1)),
		"a wrong time":    check(http.StatusOK, jsonType, strings.Replace(session, "T09", " 09", 1)),
		"no body":         check(http.StatusOK, jsonType, ""),
		"another type":    check(http.StatusOK, "text/plain", session),
		"another status":  check(http.StatusCreated, jsonType, `{"message":"m","error":"e"}`),
		"a bare refusal":  check(http.StatusForbidden, jsonType, `{"message":"m"}`),
	} {
		if err == nil {
			t.Errorf("%s goes unnoticed", departure)
		}
	}
}
