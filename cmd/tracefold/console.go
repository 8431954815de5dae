package main

import (
	"github.com/tracefold/tracefold/internal/ops/admin"
	"github.com/tracefold/tracefold/internal/ops/console"
)

// mountConsole adds the web console to the admin port. Its replays end with the process.
func (n *node) mountConsole(routes *admin.Routes) {
	web := console.New(n.board, n.connectors, n.reads, n.raw, n.media)
	web.Mount(routes)
	n.metrics.MustRegister(web.Collectors()...)
	n.stops = append(n.stops, web.Close)
}
