// Package admin serves the operator's port: metrics and probes for anyone, and the rest for the admin token.
package admin

import (
	"bytes"
	"crypto/sha256"
	"crypto/subtle"
	_ "embed"
	"encoding/json"
	"net/http"
	"net/http/pprof"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/tracefold/tracefold/internal/pipeline/health"
	"github.com/tracefold/tracefold/internal/pipeline/telemetry"
)

// OpenAPI describes the routes of the port, also those that other packages add. Tests hold the routes and their answers
// against it.
//
//go:embed openapi.yaml
var OpenAPI []byte

// Routes is the port's handler. More routes may be added to either mux.
type Routes struct {
	// Public is open to anyone. What it does not match goes to Private, which needs the token and refuses any
	// action that a page of another origin asks for.
	Public, Private *Mux
}

func (routes *Routes) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("X-Content-Type-Options", "nosniff")
	routes.Public.ServeHTTP(w, r)
}

// Handler returns the port's routes. With an empty token, all that needs one is refused.
func Handler(token string, metrics prometheus.Gatherer, probes *health.Checker) *Routes {
	// pprof's cmdline is left out: flags may hold passwords.
	private := new(Mux)
	private.HandleFunc("GET /debug/pprof/{$}", pprof.Index)
	private.HandleFunc("GET /debug/pprof/{profile}", pprof.Index)
	private.HandleFunc("GET /debug/pprof/profile", pprof.Profile)
	private.HandleFunc("GET /debug/pprof/symbol", pprof.Symbol)
	private.HandleFunc("POST /debug/pprof/symbol", pprof.Symbol)
	private.HandleFunc("GET /debug/pprof/trace", pprof.Trace)

	// A browser that has once been given Basic credentials sends them along with any page's requests.
	sameOrigin := http.NewCrossOriginProtection()
	sameOrigin.SetDenyHandler(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		Fail(w, http.StatusForbidden, "A page of another origin may not act on this port.")
	}))

	public := new(Mux)
	public.Handle("GET /metrics", promhttp.HandlerFor(metrics, promhttp.HandlerOpts{}))
	public.Handle("GET /health", withMessage(probes.Health))
	public.HandleFunc("GET /ready", probes.Ready)
	public.HandleFunc("GET /openapi.yaml", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/yaml")
		_, _ = w.Write(OpenAPI)
	})
	// This is no route of its own, so it is not listed.
	public.ServeMux.Handle("/", sameOrigin.Handler(requireToken(token, withJSONErrors(private))))
	return &Routes{public, private}
}

// Reply answers with JSON.
func Reply(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Cache-Control", "no-store")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body)
}

// Fail answers with an error in Kafka Connect's form.
func Fail(w http.ResponseWriter, status int, message string) {
	Reply(w, status, map[string]any{"error_code": status, "message": message})
}

func requireToken(token string, next http.Handler) http.Handler {
	want := sha256.Sum256([]byte(token))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		user, sent, _ := r.BasicAuth()
		scheme, rest, _ := strings.Cut(r.Header.Get("Authorization"), " ")
		if strings.EqualFold(scheme, "Bearer") {
			sent = rest
		}
		got := sha256.Sum256([]byte(strings.TrimSpace(sent)))
		if token == "" || subtle.ConstantTimeCompare(got[:], want[:]) != 1 {
			// Some clients send a password only when challenged for one. A browser would open a dialog instead.
			if r.Header.Get("Authorization") == "" && r.Header.Get("Sec-Fetch-Mode") == "" {
				w.Header().Add("WWW-Authenticate", `Basic realm="tracefold"`)
			}
			w.Header().Add("WWW-Authenticate", "Bearer")
			Fail(w, http.StatusUnauthorized,
				"This needs the admin token, as a Bearer token or as the password of Basic authentication.")
			return
		}
		// Some clients take a token in the place of the user's name too.
		next.ServeHTTP(w, telemetry.WithOperator(r, strings.ReplaceAll(user, token, "")))
	})
}

// recorder keeps an answer's status and body, and passes its headers on.
type recorder struct {
	http.ResponseWriter
	status int
	body   bytes.Buffer
}

func (r *recorder) WriteHeader(status int)      { r.status = status }
func (r *recorder) Write(p []byte) (int, error) { return r.body.Write(p) }

// withJSONErrors rewords the mux's own 404 and 405, because Connect clients parse every error.
func withJSONErrors(mux *Mux) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, pattern := mux.Handler(r); pattern != "" {
			mux.ServeHTTP(w, r)
			return
		}
		answer := &recorder{ResponseWriter: w}
		mux.ServeHTTP(answer, r)
		Fail(w, answer.status, http.StatusText(answer.status))
	})
}

// withMessage adds the field that Kafka Connect's health check has beside ours.
func withMessage(probe http.HandlerFunc) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		answer := &recorder{ResponseWriter: w}
		fields := map[string]any{}
		probe(answer, r)
		_ = json.Unmarshal(answer.body.Bytes(), &fields)
		fields["message"] = fields["status"]
		if answer.status == http.StatusOK {
			fields["message"] = "The worker is ready to handle requests."
		}
		Reply(w, answer.status, fields)
	})
}
