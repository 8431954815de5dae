package console

import (
	"slices"
	"testing"

	"github.com/tracefold/tracefold/internal/ops/admin"
	"github.com/tracefold/tracefold/internal/ops/connect"
	"github.com/tracefold/tracefold/testenv/apispec"
)

func TestTheOpenAPIFileHasEveryRouteOfTheAdminPort(t *testing.T) {
	routes := admin.Handler("", nil, nil)
	new(connect.Service).Mount(routes.Private, "")
	new(Console).Mount(routes)
	patterns := slices.Concat(routes.Public.Patterns, routes.Private.Patterns)
	if err := apispec.Load(admin.OpenAPI).CheckRoutes(patterns); err != nil {
		t.Error(err)
	}
}
