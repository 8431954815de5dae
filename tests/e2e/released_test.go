//go:build !quick

package e2e

import (
	"net/http"
	"testing"

	"github.com/tracefold/tracefold/testenv"
)

func TestWhatFormatVersion1StoredOpensWhole(t *testing.T) {
	t.Parallel()
	released := testenv.Released(t, testenv.FormatVersion1)
	t.Run("up", func(t *testing.T) {
		t.Parallel()
		up := testenv.UpWith(t, []string{released}, brisk...)
		nodes := []*testenv.Node{up.Node}
		checkUpgrade(t, &installation{Installation: &up.Installation, embedded: up, nodes: nodes, apis: nodes})
	})
	t.Run("serve", func(t *testing.T) {
		t.Parallel()
		inst := deploy(t, withOwnClickHouse(t), released)
		inst.serve(t, "api,processor,writer,propagation,query", brisk...)
		// This process is not upgraded.
		inst.serve(t, "api")
		checkUpgrade(t, inst)
	})
}

// checkUpgrade leaves rows, deletions and a queue before each stage with the released program,
// and goes on with today's.
func checkUpgrade(t *testing.T, inst *installation) {
	c := inst.as(t, inst.Project)
	held := inst.tenant(t)
	call := func(trace, id int) span {
		attributes := obj{"gen_ai.request.model": "house", "gen_ai.usage.input_tokens": 4}
		return span{trace: traceID(trace), id: spanID(id), parent: spanID(9), name: "call", attributes: attributes}
	}
	const spans = `SELECT span_id, user_id, total_cost
		FROM events_full WHERE $mine AND span_id LIKE '5a%' ORDER BY span_id`

	c.create(modelsPath, obj{"modelName": "house", "matchPattern": "^house$", "unit": "TOKENS", "inputPrice": 0.5})
	c.sendSpans(call(1, 1), call(2, 2))
	c.sendEvents(event("span-create", 0, obj{"id": "step", "traceId": "order", "input": "asked"}))
	c.awaitRows(spans, spanID(1)+"||2", spanID(2)+"||2")
	c.do(http.MethodDelete, "/api/public/traces/"+traceID(2), nil).expect(http.StatusOK)
	c.awaitRows(spans, spanID(1)+"||2")

	inst.Run(t, "tenants", "pause", held.project.ID)
	held.sendSpans(call(3, 3))
	inst.Run(t, "connectors", "pause", "propagation")
	c.sendEvents(event("trace-create", 0, obj{"id": "order", "userId": "bo"}))
	c.awaitRows("SELECT user_id FROM traces WHERE $mine", "bo")
	inst.Run(t, "connectors", "pause", "writer-events_full")
	c.awaitTasks("writer-events_full", "PAUSED", 1)
	c.sendSpans(call(1, 4))
	inst.Run(t, "connectors", "pause", "processor")
	c.awaitTasks("processor", "PAUSED", 1)
	c.sendSpans(call(1, 5), call(2, 6))
	c.sendEvents(event("span-update", 0, obj{"id": "step", "output": "answered"}))

	node := inst.nodes[0]
	noError(t, node.Stop())
	inst.Upgrade(t, node)
	if inst.deployment != nil {
		inst.Run(t, "migrate")
	}
	node.Start()
	for _, stage := range []string{"processor", "writer-events_full", "propagation"} {
		inst.Run(t, "connectors", "resume", stage)
	}
	inst.Run(t, "tenants", "resume", held.project.ID)
	c.sendSpans(span{trace: traceID(1), id: spanID(9), name: "root", attributes: obj{"user.id": "ann"}})

	check := func() {
		t.Helper()
		c.awaitRows(spans, spanID(1)+"|ann|2", spanID(4)+"|ann|2", spanID(5)+"|ann|2", spanID(9)+"|ann|0")
		c.awaitRows("SELECT input, output, user_id FROM events_full WHERE $mine AND span_id = 'step'",
			"asked|answered|bo")
		held.awaitRows("SELECT span_id FROM events_full WHERE $mine", spanID(3))
	}
	check()
	inst.Run(t, "replay", "--project", c.project.ID, "--from", "2h", "--to", "now")
	check()

	// An organisation of the released program manages the projects and the keys that it had.
	admin := inst.organization(t, "default")
	admin.do(http.MethodGet, organizationPath+"/projects", nil).expect(http.StatusOK, c.project.ID, held.project.ID)
	admin.do(http.MethodDelete, held.path()+"/apiKeys/"+held.project.PublicKey, nil).expect(http.StatusOK)
	held.do(http.MethodGet, projectsPath, nil).expect(http.StatusUnauthorized)
	if inst.deployment == nil {
		return
	}

	// A process of the released program takes the new keys of projects, and no key of an organisation.
	customer := admin.newCustomer(obj{"name": "customer", "metadata": obj{"plan": "gold"}})
	customer.elsewhere().do(http.MethodGet, projectsPath, nil).expect(http.StatusOK, `"name":"customer"`)
	admin.elsewhere().do(http.MethodGet, projectsPath, nil).expect(http.StatusUnauthorized)
	held.elsewhere().do(http.MethodGet, projectsPath, nil).expect(http.StatusUnauthorized)
}
