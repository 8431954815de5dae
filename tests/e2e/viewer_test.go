//go:build !quick

package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"image"
	"image/png"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-rod/rod/lib/input"
	"github.com/go-rod/rod/lib/proto"

	"github.com/tracefold/tracefold/internal/ops/console"
	"github.com/tracefold/tracefold/testenv"
	"github.com/tracefold/tracefold/tests/frameworks"
)

// viewer is someone who reads the traces of a project with markup in its name.
type viewer struct {
	*tab
	c *tenant
}

// The steps share one installation and one tab.
func TestConsoleShowsTraces(t *testing.T) {
	t.Parallel()
	inst := startUp(t, brisk...)
	demoLink := regexp.MustCompile(`http\S+#token=\S+`).FindString(inst.Run(t, "demo"))
	var project testenv.Project
	noError(t, json.Unmarshal([]byte(inst.Run(t, "projects", "create", "--json", markup)), &project))
	fetch(t, http.MethodGet, inst.AdminURL+"/console/api/projects/"+project.ID+"/traces", nil).
		expect(http.StatusUnauthorized)

	page := openTab(t, inst, console.Link(inst.AdminURL, inst.AdminToken)).page
	for _, step := range []struct {
		name string
		run  func(viewer)
	}{
		{"the list", viewer.filterAndPage},
		{"two projects", func(v viewer) { v.switchProjects(demoLink) }},
		{"a recorded agent", viewer.readRecordedAgent},
		{"a call", viewer.readCall},
		{"long chats", viewer.readLongChats},
		{"a wide tree", viewer.searchWideTree},
		{"a deep tree", viewer.descendDeepTree},
		{"an open trace", viewer.leaveTraceOpen},
	} {
		t.Run(step.name, func(t *testing.T) {
			step.run(viewer{&tab{t, page}, inst.as(t, project)})
		})
	}
}

// visit goes to the project's traces. The parameters are names and values in turn.
func (v viewer) visit(parameters ...string) {
	v.t.Helper()
	v.find("nav")
	address := "#/traces/project=" + v.c.project.ID
	for pair := range slices.Chunk(parameters, 2) {
		address += "&" + pair[0] + "=" + url.QueryEscape(pair[1])
	}
	v.eval(`address => { location.hash = address }`, address)
}

// filter sets fields of the list's form, by names and values in turn, and waits for the count of traces.
func (v viewer) filter(count string, fields ...string) {
	v.t.Helper()
	v.visit("since", "ever")
	v.find("main .heading", "31 traces")
	for pair := range slices.Chunk(fields, 2) {
		v.eval(`(name, value) => { document.forms[0].elements[name].value = value }`, pair[0], pair[1])
	}
	v.press("[type=submit]", "Filter")
	v.want(`() => document.querySelector(".heading .note").textContent`, count+", newest first.")
}

func (v viewer) filterAndPage() {
	var events []obj
	for i := range 30 {
		events = append(events, event("trace-create", 0, obj{
			"id": fmt.Sprintf("t%02d", i), "name": "Nightly", "timestamp": iso(-time.Duration(i/10) * 24 * time.Hour),
		}))
	}
	var tags []string
	for i := range 6 {
		tags = append(tags, fmt.Sprintf("Experiment:%s-%d", strings.Repeat("retrieval", 6), i))
	}
	v.c.sendEvents(append(events,
		event("trace-create", 0, obj{
			"id": awkward, "timestamp": iso(time.Minute), "name": "Überweisung " + markup,
			"userId": "Ärztin" + markup, "sessionId": "Visit-1", "environment": "staging",
			"tags": append(tags, markup),
			// Python escapes all but ASCII.
			"input": `[{"role": "user", "content": "\u041f\u0440\u0438\u0432\u0435\u0442, \u6771\u4eac"}]`,
		}),
		event("span-create", 0, obj{
			"id": "s", "traceId": awkward, "startTime": iso(time.Minute), "level": "ERROR", "environment": "staging",
		}))...)
	v.c.settle(v.t)

	day := noon.AddDate(0, 0, -1).Format(time.DateOnly)
	v.filter("10 traces", "since", "dates", "from", day, "to", day)
	v.find("main tr", "t10")
	v.filter("0 traces", "userId", "ärztin")
	v.find("main", "No trace found")
	v.filter("1 trace", "environment", "Staging")
	v.filter("1 trace", "traceId", " T07 ")
	v.filter("1 trace", "name", "üBERW", "userId", strings.ToUpper("Ärztin"+markup), "sessionId", "visit-1",
		"tag", strings.ToLower(tags[5]), "level", "ERROR")
	v.find(".preview", "Привет, 東京")

	v.visit("since", "ever")
	v.find("main .heading", "31 traces")
	v.look("traces")
	v.c.sendEvents(event("trace-create", 0, obj{"id": "new", "timestamp": iso(time.Hour)}))
	v.c.settle(v.t)
	v.press("main a", "Older")
	v.find("main .heading", "6 older traces")
	v.want(`() => [...document.querySelectorAll("main .id")].map(e => e.textContent).join()`, "t25,t24,t23,t22,t21,t20")
	v.press("main a", "Newest")
	v.press("main tr a", markup)
	v.find(".details", markup, "Visit-1", "Привет, 東京")
	v.look("trace-markup")
	v.press("a", "All traces")
	v.find("main .heading", "32 traces")
}

func (v viewer) switchProjects(demoLink string) {
	const box = `() => document.querySelector("[name=project]")?.selectedOptions[0].textContent`
	v.eval(`link => { location.href = link }`, demoLink)
	for range 2 {
		v.find("main tr", "support-chat")
		v.want(box, "default")
		v.reload()
	}
	v.find("main tr", "support-chat")
	v.fill("name", "support")
	v.press("[type=submit]", "Filter")
	v.find("main .heading", "1 trace,")

	v.fill("project", v.c.project.ID)
	v.find("main", "No trace found")
	v.reload()
	v.find("main", "No trace found")
	v.want(box, markup)

	// Back closes a dialog of the page that it leaves.
	v.press("nav a", "Partitions")
	v.press("button", "Add partitions")
	v.find("dialog")
	v.eval(`() => history.back()`)
	v.find("h1", "Traces")
	v.awaitNone("dialog")
}

func (v viewer) readRecordedAgent() {
	recordings, err := frameworks.Load()
	noError(v.t, err)
	named := func(r frameworks.Recording) bool { return r.Name == "openinference-langchain" }
	recording := recordings[slices.IndexFunc(recordings, named)]
	v.c.do(http.MethodPost, tracesPath, recording.Traces).expect(http.StatusOK)
	v.c.settle(v.t)

	v.visit("trace", strings.ToUpper(recording.Scenarios[0].TraceID))
	v.find(".details", "trace", "Usage", "$0.0")
	v.fill("spans", "chatopenai")
	v.press("button", "Found 2")
	v.find(".input .user", "What is the weather in Paris?")
	v.find(".output .assistant .call", "get_weather", `"city": "Paris"`)
	v.press("button", "Found 1/2")
	v.awaitInView(".input .tool", "Result of", "get_weather", "Paris: 18 C, clear")
	v.awaitInView(".output .assistant", "It is 18 degrees")
	v.awaitNone(".input .user")
	v.look("agent")
	v.press(".input summary", "2 repeated messages")
	v.find(".input .user", "What is the weather in Paris?")
}

func picture(t *testing.T, width int) medium {
	var data bytes.Buffer
	noError(t, png.Encode(&data, image.NewGray(image.Rect(0, 0, width, 40))))
	return medium{"image/png", data.Bytes()}
}

func (v viewer) readCall() {
	inline, late := picture(v.t, 60), picture(v.t, 140)
	drawing := medium{"image/svg+xml", []byte(`<svg xmlns="http://www.w3.org/2000/svg"/>`)}
	overflowed := medium{"text/plain", []byte(`{"order": 12345678901234567890}`)}
	v.c.uploadMedium(overflowed)
	imageAt := func(url string) obj { return obj{"type": "image_url", "image_url": obj{"url": url}} }
	question := asJSON([]obj{{"role": "user", "content": []obj{
		{"type": "text", "text": markup + " שלום"},
		imageAt(inline.uri()), imageAt(late.token("bytes")), imageAt(drawing.uri()),
		imageAt("https://pictures.invalid/cat.png"),
	}}})
	score := func(id, spanID string) obj {
		return event("score-create", 0, obj{
			"id": id, "traceId": "call", "observationId": spanID, "name": id, "value": 0.25, "comment": markup,
		})
	}
	v.c.sendEvents(
		event("trace-create", 0, obj{"id": "call", "name": "call"}),
		event("generation-create", 0, obj{
			"id": awkward, "traceId": "call", "name": markup, "startTime": iso(0), "endTime": iso(time.Second),
			"model": "house", "modelParameters": obj{"temperature": 0.7}, "promptName": "greeter", "promptVersion": 3,
			"usageDetails": obj{"input": 1200, "input_cached": 300},
			"costDetails":  obj{"input": 0.5, "input_cached": 0.01},
			"input":        question, "output": overflowed.token("field_size_limit"), "metadata": obj{markup: markup},
		}),
		score("politeness", awkward), score("overall", "absent"))
	v.c.settle(v.t)

	v.visit("trace", "call")
	v.find(".details", "overall", "input_cached")
	v.awaitNone(".details", "politeness")
	v.click(".span", markup)
	v.find(".details", "politeness", "0.25", "temperature", "0.7", "greeter, version 3")
	v.find(".details", "שלום", "12345678901234567890")
	v.awaitNone(".details", "overall")
	v.find(".usage [role=row]", "input_cached", "300", "$0.01")

	v.find(".medium", "Not loaded", "https://pictures.invalid/cat.png")
	v.find(".medium a", "Download image/svg+xml")
	v.find(".medium", late.id(), "keeps asking")
	v.c.uploadMedium(late)
	v.want(`() => [...document.querySelectorAll(".message img")].map(image => image.naturalWidth).join()`, "60,140")
	v.look("call")

	v.press(".input button", "Raw")
	v.want(`() => document.querySelector(".input .whole:not([hidden])")?.textContent`, question)
	noError(v.t, proto.BrowserGrantPermissions{
		Permissions: []proto.BrowserPermissionType{
			proto.BrowserPermissionTypeClipboardReadWrite, proto.BrowserPermissionTypeClipboardSanitizedWrite,
		},
		BrowserContextID: v.page.Browser().BrowserContextID,
	}.Call(v.page.Browser()))
	v.press(".input button", "Copy")
	v.find("#toast", "Copied the input")
	v.want(`() => navigator.clipboard.readText()`, question)
	if got := v.download(func() { v.press(".input button", "Download") }); got != question {
		v.t.Errorf("the download is %.300q", got)
	}

	// The link names the span.
	v.reload()
	v.find(".details", "politeness")
	v.find(".span[aria-selected=true]", markup)
	wantPhrases(v.t, v.c.nodes[0].Log(), `action="read a trace"`)
}

// insertSpans writes the spans 0 to count - 1 of a trace straight into the tables, which is much faster than sending
// them. Unless the columns say otherwise, span n is s<n>, starts n seconds after noon, and lasts a second.
func (v viewer) insertSpans(trace string, count int, given columns) {
	v.t.Helper()
	all := columns{
		"project_id": "'" + v.c.project.ID + "'", "trace_id": "'" + trace + "'", "span_id": "concat('s', n)",
		"start_time": "toDateTime64('" + millis(0) + "', 6, 'UTC') + n", "end_time": "start_time + 1",
		"type": "'SPAN'", "level": "'DEFAULT'", "source": "'otel'", "event_ts": "now64(6)",
	}
	maps.Copy(all, given)
	names := slices.Sorted(maps.Keys(all))
	var values []string
	for _, name := range names {
		values = append(values, all[name]+" AS "+name)
	}
	noError(v.t, v.c.DB.Exec(v.t.Context(), fmt.Sprintf(`
		INSERT INTO events_full (%s) SELECT %s FROM (SELECT number AS n FROM numbers(%d))
		SETTINGS materialize_skip_indexes_on_insert = 0`,
		strings.Join(names, ", "), strings.Join(values, ", "), count)))
}

// readLongChats opens a trace that is larger than one answer of the read API may be. No span has a parent.
func (v viewer) readLongChats() {
	v.insertSpans("chats", 42, columns{
		"name": "concat('turn ', n)", "type": "'GENERATION'", "output": "concat('Answer ', n)",
		"input": `concat('[{"role":"system","content":"', repeat('All work and no play. ', 95000), 'The end."}',
			arrayStringConcat(arrayMap(i -> concat(',{"role":"user","content":"Question ', i, '"}',
				if(i < n, concat(',{"role":"assistant","content":"Answer ', i, '"}'), '')), range(n + 1))), ']')`,
	})
	v.visit("trace", "chats")
	v.find(".details", "42 spans", "Question 0")
	v.press(".system button", "Show all 2,090,008 characters")
	v.find(".system .piece:last-child", "The end.")
	v.visit("trace", "chats", "span", "s41")
	v.awaitInView(".input .user", "Question 41")
	v.awaitInView(".output .assistant", "Answer 41")
	v.find(".input summary", "83 repeated messages")
	v.look("long-chat")
}

// searchWideTree has more spans than the tree's first page.
func (v viewer) searchWideTree() {
	v.insertSpans("wide", 3000, columns{
		"name":           "concat(multiIf(n = 0, 'Run ', n % 100 = 1, 'Task ', 'Step '), n)",
		"parent_span_id": "multiIf(n = 0, '', n % 100 = 1, 's0', concat('s', n - (n - 1) % 100))",
		"end_time":       "start_time + multiIf(n = 0, 3000, n % 100 = 1, 100, n = 1234, 60, 1)",
		"level":          "if(n IN (777, 2950), 'ERROR', 'DEFAULT')",
		"status_message": "if(level = 'ERROR', concat('Timeout in ', n), '')",
	})
	v.visit("trace", "wide")
	v.find("button", "Failed 2")
	for _, width := range []int{390, 1280} {
		v.resize(width)
		v.press("button", "Collapse")
		v.find(".span", "Task 101", "+99")
		v.press("button", "Failed")
		v.awaitInView(".span.failed[aria-selected=true]", "Step 777", "Error")
		v.find(".details", "Timeout in 777")
		v.press("button", "Failed 1/2")
		v.awaitInView(".span.failed[aria-selected=true]", "Step 2950")
		v.press("button", "Slowest")
		v.awaitInView(".span[aria-selected=true]", "Step 1234")
		v.press("button", "Expand")
	}
	v.press("button", "Failed")
	v.find(".details", "Timeout in 777")
	v.look("wide-tree")

	v.fill("spans", "STEP 2950")
	v.want(`() => [...document.querySelectorAll(".span bdi")].map(e => e.textContent).join()`,
		"Run 0,Run 0,Task 2901,Step 2950")
	v.click(".span[aria-level='3'] .twist")
	v.find(".span", "Task 2901", "1 failed")
	noError(v.t, v.page.Keyboard.Type(input.End, input.ArrowRight, input.ArrowDown, input.Enter))
	v.find(".details", "Timeout in 2950")
}

func (v viewer) descendDeepTree() {
	v.insertSpans("deep", 1000, columns{
		"name": "concat('Level ', n + 1)", "parent_span_id": "if(n = 0, '', concat('s', n - 1))",
	})
	v.resize(390)
	v.visit("trace", "deep", "span", "s999")
	v.awaitInView(".span[aria-selected=true] bdi", "Level 1000")
	v.want(`() => [...document.querySelectorAll(".span bdi")].some(e => e.scrollWidth > e.clientWidth)`, "false")
	v.click(".span[aria-level='999'] .twist")
	v.awaitNone(".span", "Level 1000")
	v.look("deep-tree")
}

func (v viewer) leaveTraceOpen() {
	// Each is the other's parent.
	send := func(id, parent, output string) {
		v.c.sendEvents(event("span-create", 0, obj{
			"id": id, "traceId": "live", "parentObservationId": parent, "name": id, "output": output,
		}))
	}
	v.visit("trace", "live", "span", "hen")
	v.find("main", "No such trace")
	send("hen", "egg", "Sitting")
	v.find(".output", "Sitting")

	noError(v.t, proto.NetworkSetBlockedURLs{Urls: []string{"*/trace?*"}}.Call(v.page))
	v.find(".notice", "Not live", "keeps trying")
	send("egg", "hen", "")
	send("hen", "egg", "Done")
	noError(v.t, proto.NetworkSetBlockedURLs{Urls: []string{}}.Call(v.page))
	v.find(".span", "egg")
	v.find(".output", "Done")
	v.find(".session .good", "Live")
}
