package api

import (
	"strings"

	"github.com/tracefold/tracefold/api/query"
)

// ownRoutes lists what Tracefold answers when it stands in front of a Langfuse. The list does not depend on the
// process's roles, so that events which reach the wrong process are refused, and not passed on without masking.
func ownRoutes(sharesPostgres, sharesTables bool) []string {
	routes := []string{
		"POST /otel/v1/traces", "POST /otel/v1/logs", "POST /otel/v1/metrics", "POST /ingestion", "POST /scores",
		// A load balancer must go on sending events while Langfuse is down.
		"GET /health", "GET /ready",
		// Langfuse has no such routes.
		"DELETE /users/:id/traces", "GET /deletions/:id", "GET /projects/:id/limits", "PUT /projects/:id/limits",
		"GET /openapi.yaml",
	}
	if sharesPostgres {
		routes = append(routes, "POST /dataset-run-items")
	} else {
		// Events are priced and checked by Tracefold's own catalog.
		routes = append(routes,
			"GET /models", "POST /models", "GET /models/:id", "DELETE /models/:id",
			"GET /score-configs", "POST /score-configs", "GET /score-configs/:id", "PATCH /score-configs/:id")
	}
	if !sharesTables {
		// Langfuse would look for the rows in another ClickHouse.
		routes = append(routes, "DELETE /traces", "DELETE /traces/:id", "DELETE /scores/:id")
		for path := range query.Routes {
			routes = append(routes, "GET "+path)
		}
	}
	asPattern := strings.NewReplacer(" ", " "+publicPath, ":id", "*")
	for i, route := range routes {
		routes[i] = asPattern.Replace(route)
	}
	return routes
}
