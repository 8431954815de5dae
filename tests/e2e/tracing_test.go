//go:build !quick

package e2e

import (
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"
)

// The pipeline's traces of itself go to a project of another installation, where SQL can check them.
func TestThePipelineTracesItsFailedSteps(t *testing.T) {
	t.Parallel()
	sink := startUp(t)
	observer := sink.as(t, sink.Project)
	target, err := url.Parse(sink.URL + "/api/public/otel")
	noError(t, err)
	signer := httptest.NewServer(&httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		r.SetURL(target)
		r.Out.Header.Set("Authorization", observer.authorization)
	}})
	t.Cleanup(signer.Close)

	traced := startUp(t, "--trace-to", signer.URL)
	c := traced.as(t, traced.Project)
	c.sql("ALTER TABLE events_full ADD CONSTRAINT picky CHECK name != 'refused'")
	c.sendSpans(span{trace: traceID(1), id: spanID(1), name: "refused", attributes: obj{"input": "private words"}})

	attribute := func(name string) string {
		return "metadata_values[indexOf(metadata_names, 'attributes.tracefold." + name + "')]"
	}
	observer.awaitRow("events_full WHERE $mine AND level = 'ERROR'", columns{
		"name":               "insert",
		"service_name":       "tracefold",
		attribute("project"): c.project.ID,
		attribute("entity"):  traceID(1),
		"startsWith(" + attribute("object") + ", 'tracefold/events/')": "1",
	})
	observer.awaitRows(`SELECT DISTINCT name FROM events_full
		WHERE $mine AND name IN ('POST `+tracesPath+`', 'processor', 'writer-events_full')`,
		"POST "+tracesPath, "processor", "writer-events_full")
	observer.wantRows("SELECT count() FROM events_full WHERE position(toString(tuple(*)), 'private words') > 0", "0")
}

func TestNestingIsASetting(t *testing.T) {
	t.Parallel()
	inst := startUp(t, "--max-nesting", "10")
	c := inst.as(t, inst.Project)
	batch := func(levels int) []byte {
		return []byte(`{"batch":[{"id":"1","type":"trace-create","timestamp":"` + iso(0) + `","body":{"input":` +
			strings.Repeat("[", levels-4) + strings.Repeat("]", levels-4) + `}}]}`)
	}
	spans := func(levels int) []byte {
		return []byte(`{"resourceSpans":[{"scopeSpans":[{"spans":[{"traceId":"t","spanId":"s",` +
			`"attributes":[{"key":"k","value":` +
			strings.Repeat(`{"arrayValue":{"values":[`, levels) + strings.Repeat(`]}}`, levels) + `}]}]}]}]}`)
	}
	c.do(http.MethodPost, ingestionPath, batch(10)).expect(http.StatusMultiStatus, `"errors":[]`)
	c.do(http.MethodPost, ingestionPath, batch(11)).expect(http.StatusBadRequest, "10 levels")
	c.do(http.MethodPost, tracesPath, spans(10)).expect(http.StatusOK)
	c.do(http.MethodPost, tracesPath, spans(11)).expect(http.StatusBadRequest, "10 levels")
}
