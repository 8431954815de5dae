//go:build !quick

package e2e

import (
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tracefold/tracefold/testenv"
)

const (
	modelsPath       = "/api/public/models"
	scoreConfigsPath = "/api/public/score-configs"
)

// elsewhere sends to another node, if the installation has one.
func (c *tenant) elsewhere() *tenant { return c.via(c.apis[len(c.apis)-1]) }

// create posts an item and returns its id.
func (c *tenant) create(path string, item obj) string {
	c.t.Helper()
	var created struct{ ID string }
	c.do(http.MethodPost, path, item).expect(http.StatusOK).decode(&created)
	return created.ID
}

// callModel sends one generation of 1,000 and 100 tokens by each protocol. Both have the name.
func (c *tenant) callModel(n int, name, model string) {
	c.t.Helper()
	c.sendEvents(event("generation-create", 0, obj{
		"id": name, "traceId": "t", "name": name, "model": model, "usageDetails": obj{"input": 1000, "output": 100},
	}))
	c.sendSpans(span{trace: traceID(n), id: spanID(n), name: name, attributes: obj{
		"gen_ai.request.model": model, "gen_ai.usage.input_tokens": 1000, "gen_ai.usage.output_tokens": 100,
	}})
}

const costsByName = "SELECT name, total_cost, count() FROM events_full WHERE $mine GROUP BY ALL"

func TestAProjectsOwnModel(t *testing.T) {
	onBoth(t, func(t *testing.T, c *tenant) {
		neighbour := c.tenant(t)
		model := obj{
			"modelName":    "discount",
			"matchPattern": "(?i)^gpt-4o-mini$",
			"unit":         "TOKENS",
			"inputPrice":   0.00000001,
			"outputPrice":  0.00000003,
		}
		id := c.create(modelsPath, model)
		c.elsewhere().callModel(1, "own", "GPT-4o-mini")
		neighbour.callModel(1, "shipped", "gpt-4o-mini")

		c.elsewhere().do(http.MethodGet, modelsPath+"/"+id, nil).
			expect(http.StatusOK, `"modelName":"discount"`, `"isLangfuseManaged":false`)
		c.elsewhere().do(http.MethodPost, modelsPath, model).expect(http.StatusBadRequest, "discount")
		c.do(http.MethodPost, modelsPath, obj{
			"modelName": "broken", "matchPattern": "(", "unit": "TOKENS", "totalPrice": 1,
		}).expect(http.StatusBadRequest, "matchPattern")
		neighbour.do(http.MethodGet, modelsPath+"/"+id, nil).expect(http.StatusNotFound)
		neighbour.do(http.MethodDelete, modelsPath+"/"+id, nil).expect(http.StatusNotFound)
		own := c.elsewhere().count(modelsPath)
		other := neighbour.count(modelsPath)
		if own != other+1 {
			t.Errorf("the project lists %d models and its neighbour %d, want one more", own, other)
		}
		c.settle(t)
		c.wantRows("SELECT DISTINCT model_id FROM events_full WHERE $mine", id)

		c.elsewhere().do(http.MethodDelete, modelsPath+"/"+id, nil).expect(http.StatusOK)
		c.do(http.MethodGet, modelsPath+"/"+id, nil).expect(http.StatusNotFound)
		c.callModel(2, "after", "gpt-4o-mini")
		c.awaitRows(costsByName, "own|0.000013|2", "after|0.00021|2")
		neighbour.wantRows(costsByName, "shipped|0.00021|2")
	})
}

// count returns the number of items in a list.
func (c *tenant) count(path string) int {
	c.t.Helper()
	var page struct{ Meta struct{ TotalItems int } }
	c.do(http.MethodGet, path+"?limit=1", nil).expect(http.StatusOK).decode(&page)
	return page.Meta.TotalItems
}

func TestScoreConfigs(t *testing.T) {
	onBoth(t, func(t *testing.T, c *tenant) {
		neighbour := c.tenant(t)
		stars := c.create(scoreConfigsPath, obj{"name": "stars", "dataType": "NUMERIC", "minValue": 1, "maxValue": 5})
		crust := c.create(scoreConfigsPath, obj{
			"name":       "crust",
			"dataType":   "CATEGORICAL",
			"categories": []obj{{"label": "pale", "value": 1}, {"label": "dark", "value": 7}},
		})
		score := func(from *tenant, config string, value any) answer {
			return from.elsewhere().
				do(http.MethodPost, scoresPath, obj{"traceId": "t", "name": "any", "configId": config, "value": value})
		}
		score(c, stars, 5).expect(http.StatusOK)
		score(c, crust, "dark").expect(http.StatusOK)
		score(c, stars, 6).expect(http.StatusBadRequest, "value")
		score(c, crust, "burnt").expect(http.StatusBadRequest, "value")
		reply := c.postBatch(event("score-create", 0, obj{
			"traceId": "t", "name": "stars", "configId": stars, "value": 0,
		}))
		if len(reply.Errors) != 1 {
			t.Errorf("a score below the minimum got %+v", reply)
		}

		score(neighbour, stars, 3).expect(http.StatusBadRequest, "configId")
		neighbour.do(http.MethodGet, scoreConfigsPath+"/"+stars, nil).expect(http.StatusNotFound)
		neighbour.do(http.MethodPatch, scoreConfigsPath+"/"+stars, obj{"isArchived": true}).expect(http.StatusNotFound)
		own := c.elsewhere().count(scoreConfigsPath)
		other := neighbour.count(scoreConfigsPath)
		if own != 2 || other != 0 {
			t.Errorf("the project lists %d configs and its neighbour %d, want 2 and 0", own, other)
		}

		c.do(http.MethodPatch, scoreConfigsPath+"/"+stars, obj{"isArchived": true}).expect(http.StatusOK)
		score(c, stars, 2).expect(http.StatusBadRequest, "archived")
		c.settle(t)
		c.wantRows("SELECT name, data_type, value, string_value, config_id FROM scores FINAL WHERE $mine",
			`stars|NUMERIC|5|\N|`+stars, "crust|CATEGORICAL|7|dark|"+crust)
		neighbour.wantRows("SELECT name FROM scores WHERE $mine")
	})
}

func TestPricesImportAndExport(t *testing.T) {
	onOwnUp(t, nil, func(t *testing.T, c *tenant) {
		file := func(content string) string {
			return testenv.WriteFile(t, filepath.Join(t.TempDir(), "prices"), content)
		}
		c.callModel(1, "before", "kiln-2")
		c.settle(t)
		kilnPrices := file("model kiln\n  match ^kiln-\\d$\n  price 2 input\n  price 30 output\n")
		wantPhrases(t, c.Run(t, "prices", "import", kilnPrices), "1 are new")
		c.callModel(2, "after", "kiln-2")
		c.awaitRows(costsByName, "before|0|2", "after|0.005|2")

		exported := c.Run(t, "prices", "export")
		wantPhrases(t, exported, "model kiln\n", "price 30 output\n", "model gpt-4o-mini\n")
		wantPhrases(t, c.Run(t, "prices", "import", file(exported)), " 0 are new")
		edited := file(strings.Replace(exported, `^kiln-\d$`, "^kiln-9$", 1))
		wantPhrases(t, c.Run(t, "prices", "import", edited), " 1 are new")
		_, err := c.Try(t, "prices", "import", file("model half\n  match ^half$\n  price much input\n"))
		wantError(t, err, "line 3")
	})
}

func TestTokensAreCountedWhereNoneWereSent(t *testing.T) {
	onBoth(t, func(_ *testing.T, c *tenant) {
		call := func(name string, body obj) obj {
			body["id"] = name
			body["name"] = name
			body["traceId"] = "t"
			body["model"] = "gpt-4o-mini"
			body["input"] = "one two three"
			return event("generation-create", 0, body)
		}
		c.sendEvents(
			call("counted", obj{}),
			call("failed", obj{"level": "ERROR"}),
			call("given", obj{"usageDetails": obj{"input": 10}}),
		)
		c.sendEvents(event("generation-update", 0, obj{"id": "counted", "output": "four five"}))
		c.sendSpans(span{trace: traceID(1), id: spanID(1), name: "span", attributes: obj{
			"langfuse.observation.model.name": "gpt-4o-mini",
			"langfuse.observation.input":      "one two three",
			"langfuse.observation.output":     "four five",
		}})
		c.awaitRows(`SELECT name, length(provided_usage_details) > 0, mapSort(usage_details), total_cost
			FROM events_full WHERE $mine`,
			"counted|0|{'input':3,'output':2,'total':5}|0.00000165",
			"span|0|{'input':3,'output':2,'total':5}|0.00000165",
			"failed|0|{}|0", "given|1|{'input':10,'total':10}|0.0000015")
	})
}
