package admin

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/tracefold/tracefold/internal/pipeline/health"
)

func TestWhatNeedsTheToken(t *testing.T) {
	for _, c := range []struct {
		token, method, path, authorization, fetchSite string
		want                                          int
	}{
		{"t", "GET", "/metrics", "", "", http.StatusOK},
		{"", "GET", "/ready", "", "", http.StatusOK},
		{"t", "POST", "/act", "", "", http.StatusUnauthorized},
		{"t", "POST", "/act", "Bearer other", "", http.StatusUnauthorized},
		{"", "POST", "/act", "Bearer ", "", http.StatusUnauthorized},
		{"t", "POST", "/act", "bearer t ", "", http.StatusOK},
		{"t", "POST", "/act", "Basic dTp0", "same-origin", http.StatusOK},
		{"t", "POST", "/act", "Basic dTp0", "cross-site", http.StatusForbidden},
		{"t", "GET", "/act", "Bearer t", "", http.StatusMethodNotAllowed},
	} {
		routes := Handler(c.token, prometheus.NewRegistry(), new(health.Checker))
		routes.Private.HandleFunc("POST /act", func(http.ResponseWriter, *http.Request) {})
		request := httptest.NewRequest(c.method, c.path, nil)
		request.Header.Set("Authorization", c.authorization)
		request.Header.Set("Sec-Fetch-Site", c.fetchSite)
		response := httptest.NewRecorder()
		routes.ServeHTTP(response, request)
		if response.Code != c.want {
			t.Errorf("%+v gets %d", c, response.Code)
		}
	}
}
