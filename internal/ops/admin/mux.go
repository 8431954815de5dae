package admin

import "net/http"

// Mux is a ServeMux that lists its routes, so that a test can hold them against the OpenAPI file.
type Mux struct {
	http.ServeMux
	Patterns []string
}

// Handle adds a route.
func (m *Mux) Handle(pattern string, handler http.Handler) {
	m.Patterns = append(m.Patterns, pattern)
	m.ServeMux.Handle(pattern, handler)
}

// HandleFunc adds a route.
func (m *Mux) HandleFunc(pattern string, handler http.HandlerFunc) { m.Handle(pattern, handler) }
