//go:build !quick

package e2e

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/tracefold/tracefold/internal/client/clickhouse"
	"github.com/tracefold/tracefold/testenv"
)

const (
	tracesPath    = "/api/public/otel/v1/traces"
	ingestionPath = "/api/public/ingestion"
	scoresPath    = "/api/public/scores"
	healthPath    = "/api/public/health"
)

// obj is a JSON object, or a set of attributes.
type obj = map[string]any

// tenant is one project's view of an installation.
type tenant struct {
	*installation
	t       *testing.T
	project testenv.Project
	// baseURL and authorization go into every request.
	baseURL, authorization string
}

// tenant creates a project.
func (inst *installation) tenant(t *testing.T) *tenant {
	t.Helper()
	return inst.as(t, inst.NewProject(t))
}

// as acts with the keys of a project that exists.
func (inst *installation) as(t *testing.T, project testenv.Project) *tenant {
	return &tenant{inst, t, project, inst.URL, basicAuth(project.PublicKey, project.SecretKey)}
}

func basicAuth(public, secret string) string {
	return "Basic " + base64.StdEncoding.EncodeToString([]byte(public+":"+secret))
}

// via sends to another node.
func (c tenant) via(node *testenv.Node) *tenant {
	c.baseURL = node.URL
	return &c
}

// authorized sends another Authorization header.
func (c tenant) authorized(header string) *tenant {
	c.authorization = header
	return &c
}

// sdkEnv is what testenv.RunClient needs.
func (c *tenant) sdkEnv() []string {
	return []string{
		"LANGFUSE_BASE_URL=" + c.baseURL,
		"LANGFUSE_PUBLIC_KEY=" + c.project.PublicKey,
		"LANGFUSE_SECRET_KEY=" + c.project.SecretKey,
	}
}

// do sends a request with the tenant's keys. Its arguments are as for fetch.
func (c *tenant) do(method, path string, body any, headers ...string) answer {
	c.t.Helper()
	return fetch(c.t, method, c.baseURL+path, body, append([]string{"Authorization", c.authorization}, headers...)...)
}

// answer is a response that has been read.
type answer struct {
	t      *testing.T
	status int
	header http.Header
	body   []byte
}

var httpClient = &http.Client{Timeout: patience}

// fetch sends a request. A body of bytes or a reader is sent unchanged, and any other body as JSON.
// Headers are names and values in turn. A node's answer must be as the OpenAPI files say.
func fetch(t *testing.T, method, url string, body any, headers ...string) answer {
	t.Helper()
	got, err := tryFetch(t, method, url, body, headers...)
	noError(t, err)
	return got
}

func tryFetch(t *testing.T, method, url string, body any, headers ...string) (answer, error) {
	var content io.Reader
	switch body := body.(type) {
	case nil:
	case io.Reader:
		content = body
	case []byte:
		content = bytes.NewReader(body)
	default:
		data, err := json.Marshal(body)
		if err != nil {
			return answer{}, err
		}
		content = bytes.NewReader(data)
	}
	request, err := http.NewRequestWithContext(t.Context(), method, url, content)
	if err != nil {
		return answer{}, err
	}
	request.Header.Set("Content-Type", "application/json")
	for pair := range slices.Chunk(headers, 2) {
		request.Header.Set(pair[0], pair[1])
	}
	response, err := httpClient.Do(request)
	if err != nil {
		return answer{}, err
	}
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	if err == nil {
		checkAgainstSpec(t, response, data)
	}
	return answer{t, response.StatusCode, response.Header, data}, err
}

// expect fails unless the answer has the status and holds all the phrases.
func (a answer) expect(status int, phrases ...string) answer {
	a.t.Helper()
	if a.status != status {
		a.t.Fatalf("status %d, want %d: %.2000q", a.status, status, a.body)
	}
	wantPhrases(a.t, string(a.body), phrases...)
	return a
}

func (a answer) decode(into any) {
	a.t.Helper()
	if err := json.Unmarshal(a.body, into); err != nil {
		a.t.Fatalf("%v: %.2000q", err, a.body)
	}
}

func wantPhrases(t *testing.T, text string, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(text, phrase) {
			t.Errorf("%q is missing from: %.2000s", phrase, text)
		}
	}
}

// trySQL returns a statement's rows, with "|" between cells and \N for NULL. In it, $mine selects the tenant's project.
func (c *tenant) trySQL(query string) ([]string, error) {
	var out strings.Builder
	query = strings.ReplaceAll(query, "$mine", "project_id = "+clickhouse.Quote(c.project.ID))
	if err := c.DB.Stream(c.t.Context(), query, "TabSeparatedRaw", &out); err != nil {
		return nil, fmt.Errorf("%s: %w", query, err)
	}
	var rows []string
	for line := range strings.Lines(out.String()) {
		rows = append(rows, strings.ReplaceAll(strings.TrimSuffix(line, "\n"), "\t", "|"))
	}
	return rows, nil
}

// sql is trySQL for a statement that must succeed.
func (c *tenant) sql(query string) []string {
	c.t.Helper()
	rows, err := c.trySQL(query)
	noError(c.t, err)
	return rows
}

func (c *tenant) compareRows(query string, want []string) error {
	got, err := c.trySQL(query)
	diff := cmp.Diff(slices.Sorted(slices.Values(want)), slices.Sorted(slices.Values(got)))
	if err == nil && diff != "" {
		return fmt.Errorf("%s (-want +got):\n%.6000s", query, diff)
	}
	return err
}

// awaitRows waits until a query gives exactly these rows, in any order.
func (c *tenant) awaitRows(query string, want ...string) {
	c.t.Helper()
	testenv.Eventually(c.t, patience, func() error { return c.compareRows(query, want) })
}

// wantRows is awaitRows without the wait. To show that something is not stored, call settle first.
func (c *tenant) wantRows(query string, want ...string) {
	c.t.Helper()
	if err := c.compareRows(query, want); err != nil {
		c.t.Error(err)
	}
}

// columns maps SQL expressions to their values as text.
type columns map[string]string

// awaitRow waits until from, such as "traces FINAL WHERE $mine", gives one row, and it has these values.
func (c *tenant) awaitRow(from string, want columns) {
	c.t.Helper()
	var cells, lines []string
	for _, expression := range slices.Sorted(maps.Keys(want)) {
		cells = append(cells, fmt.Sprintf("concat(%s, ifNull(toString(%s), 'NULL'))",
			clickhouse.Quote(expression+" = "), expression))
		lines = append(lines, expression+" = "+want[expression])
	}
	c.awaitRows("SELECT arrayJoin(["+strings.Join(cells, ", ")+"]) FROM "+from, lines...)
}

// eventTables are read without FINAL.
var eventTables = []string{"events_full", "events_core"}
