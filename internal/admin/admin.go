// Package admin serves the operator's port: metrics and probes for anyone, and the rest for the admin token.
package admin

import (
	"crypto/sha256"
	"crypto/subtle"
	"net/http"
	"net/http/pprof"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/tracefold/tracefold/internal/health"
)

// Handler returns the port's routes. With an empty token, all that needs one is refused.
func Handler(token string, metrics prometheus.Gatherer, probes *health.Checker) http.Handler {
	// pprof's cmdline is left out: flags may hold passwords.
	private := http.NewServeMux()
	private.HandleFunc("/debug/pprof/", pprof.Index)
	private.HandleFunc("/debug/pprof/profile", pprof.Profile)
	private.HandleFunc("/debug/pprof/symbol", pprof.Symbol)
	private.HandleFunc("/debug/pprof/trace", pprof.Trace)

	public := http.NewServeMux()
	public.Handle("GET /metrics", promhttp.HandlerFor(metrics, promhttp.HandlerOpts{}))
	public.HandleFunc("GET /health", probes.Health)
	public.HandleFunc("GET /ready", probes.Ready)
	public.Handle("/", requireToken(token, private))
	return public
}

func requireToken(token string, next http.Handler) http.Handler {
	want := sha256.Sum256([]byte(token))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		scheme, sent, _ := strings.Cut(r.Header.Get("Authorization"), " ")
		got := sha256.Sum256([]byte(strings.TrimSpace(sent)))
		if token == "" || !strings.EqualFold(scheme, "Bearer") || subtle.ConstantTimeCompare(got[:], want[:]) != 1 {
			w.Header().Set("WWW-Authenticate", "Bearer")
			w.Header().Set("Content-Type", "application/json")
			w.WriteHeader(http.StatusUnauthorized)
			_, _ = w.Write([]byte(`{"error_code":401,"message":"This needs the header Authorization: Bearer <admin token>."}` + "\n"))
			return
		}
		next.ServeHTTP(w, r)
	})
}
