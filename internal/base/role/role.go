// Package role names what a process can be told to do with `serve --roles`.
package role

// The roles.
const (
	API         = "api"
	Processor   = "processor"
	Writer      = "writer"
	Propagation = "propagation"
	Feed        = "feed"
	Query       = "query"
	Jobs        = "jobs"
)

// All returns every role.
func All() []string { return []string{API, Processor, Writer, Propagation, Feed, Query, Jobs} }
