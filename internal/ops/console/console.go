// Package console is the operator's web page, and the JSON routes behind it.
//
// Its files are open to anyone and hold no data. The routes under /console/api/ need the admin token, and do nothing
// that a command cannot do: they call the same operations, which write the audit log.
package console

import (
	"embed"
	"log/slog"
	"net/http"
	"net/url"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/tracefold/tracefold/api/query"
	"github.com/tracefold/tracefold/internal/ops/admin"
	"github.com/tracefold/tracefold/internal/ops/connect"
	"github.com/tracefold/tracefold/internal/ops/replay"
	"github.com/tracefold/tracefold/internal/ops/status"
	"github.com/tracefold/tracefold/internal/ops/tenants"
	"github.com/tracefold/tracefold/internal/pipeline/catalog"
	"github.com/tracefold/tracefold/internal/pipeline/deadletter"
	"github.com/tracefold/tracefold/internal/pipeline/media"
	"github.com/tracefold/tracefold/internal/pipeline/raw"
)

const root = "/console/"

// policy allows the console's own files and nothing else. With Trusted Types, no script can turn text into markup.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' blob:; media-src blob:; " +
	"connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; " +
	"require-trusted-types-for 'script'; trusted-types 'none'"

//go:embed assets
var files embed.FS

// Console is one process's console. It answers for the whole cluster.
type Console struct {
	tracker    *status.Tracker
	catalog    *catalog.Catalog
	admin      *kadm.Client
	log        *slog.Logger
	connectors *connect.Service
	tenants    tenants.Service
	topics     connect.Topics
	letters    deadletter.Queue
	counter    *deadletter.Counter
	replays    replay.Service
	jobs       jobs
	reads      *query.Service
	media      *media.Store
}

// New returns a console that uses the tracker's Kafka, catalog and log. The caller closes its arguments.
func New(
	tracker *status.Tracker, connectors *connect.Service, reads *query.Service, store raw.Store, files *media.Store,
) *Console {
	cluster, client := tracker.Kafka, tracker.Client
	current, log := tracker.Catalog, tracker.Log
	return &Console{
		tracker:    tracker,
		catalog:    current,
		admin:      kadm.NewClient(client),
		log:        log,
		connectors: connectors,
		tenants:    tenants.Service{Catalog: current, Log: log},
		topics:     connect.Topics{Names: cluster.Names, Client: client, Catalog: current, Log: log},
		letters:    deadletter.Queue{Kafka: cluster, Client: client, Raw: store, Log: log},
		counter:    deadletter.NewCounter(cluster, client),
		replays: replay.Service{
			Kafka: cluster, Client: client, Catalog: current, ClickHouse: reads.ClickHouse, Log: log,
		},
		reads: reads,
		media: files,
	}
}

// Close interrupts the replays and repricings that run, and waits for them.
func (c *Console) Close() { c.jobs.close() }

// Link returns the address that signs in. A browser sends a fragment to no server.
func Link(adminURL, token string) string {
	return adminURL + root + "#token=" + url.QueryEscape(token)
}

// TracesLink is Link for a project's traces.
func TracesLink(adminURL, token, projectID string) string {
	return Link(adminURL, token) + "&page=" + url.QueryEscape("traces/project="+projectID)
}

// Mount adds the console to the admin port.
func (c *Console) Mount(routes *admin.Routes) {
	mountFiles(routes.Public)
	for path, read := range map[string]operation{
		"overview":          c.overview,
		"history":           c.history,
		"connectors/{name}": c.connector,
		"tenants":           c.listTenants,
		"dead-letters":      c.listLetters,
		"jobs":              c.listJobs,

		"projects/{project}/traces":        c.read(query.BrowseTraces),
		"projects/{project}/trace":         c.read(query.ViewTrace),
		"projects/{project}/trace/spans":   c.read(query.ViewSpans),
		"projects/{project}/trace/span":    c.read(query.ViewSpan),
		"projects/{project}/trace/content": c.content,
		"projects/{project}/media/{id}":    c.medium,
	} {
		routes.Private.Handle("GET "+root+"api/"+path, read)
	}
	for path, action := range map[string]operation{
		"connectors/{name}/pause":    changeState(c.connectors.Pause),
		"connectors/{name}/resume":   changeState(c.connectors.Resume),
		"connectors/{name}/stop":     changeState(c.connectors.Stop),
		"connectors/{name}/restart":  c.restart,
		"connectors/{name}/config":   withBody(c.configure),
		"connectors/{name}/plan":     withBody(c.planReset),
		"connectors/{name}/reset":    withBody(c.reset),
		"tenants/{project}/pause":    c.pauseTenant,
		"tenants/{project}/resume":   c.resumeTenant,
		"tenants/{project}/pin":      withBody(c.pinTenant),
		"tenants/{project}/unpin":    c.unpinTenant,
		"tenants/{project}/throttle": withBody(c.throttleTenant),
		"tenants/{project}/quota":    withBody(c.limitTenant),
		"partitions":                 withBody(c.grow),
		"dead-letters/replay":        withBody(c.replayLetters),
		"dead-letters/discard":       withBody(c.discardLetters),
		"replays/plan":               withBody(c.planReplay),
		"replays":                    withBody(c.startReplay),
		"replays/{id}/resume":        c.resumeReplay,
		"repricings":                 withBody(c.startRepricing),
		"jobs/{id}/cancel":           c.cancelJob,
	} {
		routes.Private.Handle("POST "+root+"api/"+path, action)
	}
}

func mountFiles(public *admin.Mux) {
	serve := func(w http.ResponseWriter, r *http.Request, name string) {
		w.Header().Set("Content-Security-Policy", policy)
		w.Header().Set("Referrer-Policy", "no-referrer")
		w.Header().Set("Cache-Control", "no-cache")
		http.ServeFileFS(w, r, files, "assets/"+name)
	}
	public.HandleFunc("GET "+root+"{$}", func(w http.ResponseWriter, r *http.Request) { serve(w, r, "index.html") })
	public.HandleFunc("GET "+root+"assets/{file...}", func(w http.ResponseWriter, r *http.Request) {
		serve(w, r, r.PathValue("file"))
	})

	// The location is relative, so that it holds behind a proxy that adds a prefix.
	redirect := func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Location", "."+root)
		w.WriteHeader(http.StatusFound)
	}
	public.HandleFunc("GET /console", redirect)
	guarded, _ := public.Handler(&http.Request{Method: http.MethodGet, URL: &url.URL{Path: "/"}})
	public.HandleFunc("GET /{$}", func(w http.ResponseWriter, r *http.Request) {
		// Accept does not tell a browser: Java's client asks for text/html by default.
		if r.Header.Get("Sec-Fetch-Mode") == "navigate" || r.Header.Get("Upgrade-Insecure-Requests") == "1" {
			redirect(w, r)
		} else {
			guarded.ServeHTTP(w, r)
		}
	})
}
