//go:build !quick

package e2e

import (
	"encoding/json"
	"net/http"
	"regexp"
	"testing"

	"github.com/tracefold/tracefold/testenv"
)

func TestConsoleShowsTraces(t *testing.T) {
	t.Parallel()
	inst := startUp(t, brisk...)
	link := regexp.MustCompile(`http\S+#token=\S+`).FindString(inst.Run(t, "demo"))
	b := openTab(t, inst, link)
	b.find("main", "3 traces")
	b.look("traces")
	b.press("main tr:last-child a", "")
	b.find(".details", "Cost", "$0.0")
	b.press(".waterfall button.model", "")
	b.find(".details", "Model", "Tokens", "Input", "Output")
	b.look("trace")

	var project testenv.Project
	noError(t, json.Unmarshal([]byte(inst.Run(t, "projects", "create", "--json", markup)), &project))
	c := inst.as(t, project)
	token := "@@@langfuseMedia:type=image/png|id=" + c.uploadImage("receipt", awkward) + "|source=bytes@@@"
	c.sendEvents(
		event("trace-create", 0, obj{
			"id":     awkward,
			"name":   markup,
			"userId": markup,
			"tags":   []string{markup},
			"input":  obj{"photo": token},
			"output": markup,
		}),
		// Each is the other's parent.
		event("span-create", 0, obj{
			"id":                  "hen",
			"traceId":             awkward,
			"parentObservationId": "egg",
			"name":                "hen",
			"level":               "ERROR",
			"statusMessage":       markup,
		}),
		event("span-create", 0, obj{
			"id":                  "egg",
			"traceId":             awkward,
			"parentObservationId": "hen",
			"name":                "egg",
			"metadata":            obj{markup: markup},
		}),
		event("score-create", 0, obj{
			"id": "s", "traceId": awkward, "observationId": "hen", "name": "laid", "value": 0.25, "comment": markup,
		}),
		event("trace-create", 0, obj{"id": "other", "name": "other"}))
	c.settle(t)

	b = openTab(t, inst, link)
	b.find("option", markup)
	b.fill("project", project.ID)
	b.fill("since", "ever")
	b.press("[type=submit]", "Filter")
	b.find("main", "2 traces")
	b.fill("userId", "nobody")
	b.press("[type=submit]", "Filter")
	b.find("main", "No trace found")
	b.fill("userId", markup)
	b.fill("level", "ERROR")
	b.press("[type=submit]", "Filter")
	b.find("main", "1 trace,")
	b.look("traces-markup")

	b.press("main tr a", markup)
	b.find(".details img")
	width := b.eval(
		`async () => { const i = document.querySelector(".details img"); await i.decode(); return i.naturalWidth }`,
	)
	if width != "140" {
		t.Errorf("the picture is %s wide", width)
	}
	b.look("trace-markup")
	b.press(".waterfall button", "hen")
	b.find(".details", "Error", "laid", "0.25", markup)
	b.press("a", "All traces")
	b.find("main", "1 trace,")
	fetch(t, http.MethodGet, inst.AdminURL+"/console/api/projects/"+project.ID+"/traces", nil).
		expect(http.StatusUnauthorized)
}
