//go:build !quick

package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/client/kafka"
	"github.com/tracefold/tracefold/internal/ops/console"
	"github.com/tracefold/tracefold/testenv"
)

// markup goes into every text that the console takes from outside. tab.look finds it if it becomes an element.
const markup = `<marquee title="x">R&D`

// operator is someone at the console of an `up`, which has a project with markup in its name.
type operator struct {
	*tab
	c *tenant
}

func signIn(t *testing.T, inst *installation) operator {
	t.Helper()
	var project testenv.Project
	noError(t, json.Unmarshal([]byte(inst.Run(t, "projects", "create", "--json", markup)), &project))
	link := regexp.MustCompile(`Console: +(\S+)`).FindStringSubmatch(inst.nodes[0].Log())
	if link == nil {
		t.Fatalf("up printed no link: %s", inst.nodes[0].Log())
	}
	return operator{openTab(t, inst, link[1]), inst.as(t, project)}
}

// wantAudited fails unless each action is in the log exactly once, as one that came over HTTP.
func (o operator) wantAudited(actions ...string) {
	o.t.Helper()
	for _, action := range actions {
		entry := regexp.MustCompile(`msg="operator action" action="?` + action + `"? operator=\S+ via=http`)
		if got := len(entry.FindAllString(o.c.nodes[0].Log(), -1)); got != 1 {
			o.t.Errorf("%q is in the log %d times", action, got)
		}
	}
}

func (o operator) openStage(name string) {
	o.t.Helper()
	o.press("nav a", "Pipeline")
	o.press(fmt.Sprintf(`.flow a[href="#/stage/%s"]`, name), "")
	o.find("h1", name)
}

func (o operator) sendTrace(id string) {
	o.t.Helper()
	o.c.sendEvents(event("trace-create", 0, obj{"id": id}))
}

func (o operator) execute(statement string) {
	o.t.Helper()
	noError(o.t, o.c.DB.Exec(o.t.Context(), statement))
}

const myTraces = "SELECT id FROM traces FINAL WHERE $mine"

// The steps of each test build on each other.

func TestConsoleOperatesStages(t *testing.T) {
	t.Parallel()
	o := signIn(t, startUp(t, brisk...))
	o.find(".notice", "No events have arrived yet", "tracefold demo")
	o.find(".note", "All stages run")
	o.look("empty")
	got := o.eval(`() => [location.href, ...navigation.entries().map(e => e.url)].join()`)
	if strings.Contains(got, "token") {
		t.Errorf("the token stays in the address or the history: %s", got)
	}
	o.sendTrace("a")
	o.c.awaitRows(myTraces, "a")
	o.awaitNone(".notice", "No events")

	o.pauseAndResumeWriter()
	o.tuneAndRestartProcessor()
	o.rewindAndSkip()
	o.seeFailingWriter()

	o.press("nav a", "Partitions")
	o.press("button", "Add partitions")
	o.fill("count", "3")
	o.confirm("Grow", "3 partitions")
	o.find(".note", "spread over 3 partitions")
	o.look("partitions")
	o.wantAudited("grow partitions")

	o.press("nav a", "Pipeline")
	o.find("path.line[d*=L]")
	o.c.nodes[0].Freeze()
	o.find(".notice", "Not live", "What you see is from")
	o.find(".stale .flow")
	o.look("stale")
	o.c.nodes[0].Thaw()
	o.awaitNone(".stale")
	if got := strings.Count(o.c.nodes[0].Log(), o.c.AdminToken); got != 1 {
		t.Errorf("the output has the token %d times, want only in the link", got)
	}
}

func (o operator) pauseAndResumeWriter() {
	o.openStage("writer-traces")
	o.press("main button", "Pause")
	o.press("dialog :focus", "Cancel")
	o.awaitNone("dialog")
	o.press("main button", "Pause")
	o.confirm("Pause", "Paused writer-traces")
	o.find("main td", "Paused")
	o.sendTrace("b")
	o.press("nav a", "Pipeline")
	o.find(".notice", "Stuck at writer-traces", "is paused")
	o.look("paused")
	o.c.wantRows(myTraces, "a")
	o.press(".notice button", "Resume")
	o.c.awaitRows(myTraces, "a", "b")
	o.wantAudited("pause connector", "resume connector")
}

func (o operator) tuneAndRestartProcessor() {
	o.openStage("processor")
	o.press("button", "Change config")
	o.fill("batch.rows", "<marquee>")
	o.press("dialog [type=submit]", "Apply")
	o.find("dialog .failure", "must be a whole number", "<marquee>")
	o.look("config")
	o.fill("batch.rows", "777")
	o.confirm("Apply", "Applied")
	o.find("main tr", "batch.rows", "777")
	o.press("main button", "Restart")
	o.confirm("Restart", "Restarted processor")
	o.wantAudited("configure connector", "restart connector")
}

func (o operator) rewindAndSkip() {
	o.c.settle(o.t)
	o.execute("TRUNCATE TABLE traces")
	o.press("button", "Reset offsets")
	o.fill("value", "1h")
	o.press("dialog [type=submit]", "Show the plan")
	o.find("dialog", fmt.Sprint(o.c.pointerCount(), " records will be handled again, and 0 skipped"))
	o.c.wantRows(myTraces)
	o.confirm("Execute", "Moved the offsets")
	o.c.awaitRows(myTraces, "a", "b")
	o.c.settle(o.t)
	o.wantAudited("alter offsets")

	o.press("main button", "Stop")
	o.confirm("Stop", "Stopped processor")
	o.find(".note", "No process is in this stage")
	o.sendTrace("skipped")
	o.press("button", "Reset offsets")
	o.fill("to", "shift")
	o.fill("value", "100")
	o.press("dialog [type=submit]", "Show the plan")
	o.find("dialog", "1 skipped", "will be missing")
	o.look("plan")
	// What arrives after the plan was shown is not given up with it.
	o.sendTrace("c")
	o.find("dialog form:invalid")
	o.eval(`() => document.querySelector("[name=skip]").click()`)
	o.confirm("Execute", "Moved the offsets")
	o.press("main button", "Resume")
	o.c.awaitRows(myTraces, "a", "b", "c")
	o.wantAudited("skip unprocessed records")
}

// seeFailingWriter has ClickHouse name a missing table, with markup in that name, in the writer's error.
func (o operator) seeFailingWriter() {
	o.execute("CREATE TABLE `<marquee>` (id String) ENGINE = Null")
	o.execute("CREATE MATERIALIZED VIEW broken TO `<marquee>` AS SELECT id FROM traces")
	o.execute("DROP TABLE `<marquee>`")
	o.sendTrace("d")
	o.press("nav a", "Pipeline")
	o.find(".notice.bad", "Stuck at writer-traces", "keeps failing", "<marquee>")
	o.look("failing")
	o.press(".notice a", "Open the stage")
	o.find(".notice.bad", "keeps trying", "<marquee>")
	o.find("h2", "Offsets")
	o.look("stage")
	o.execute("DROP VIEW broken")
	o.awaitNone(".notice.bad")
}

func TestConsoleRepairs(t *testing.T) {
	t.Parallel()
	o := signIn(t, startUp(t, brisk...))
	o.orderTenant()
	o.replayProject()
	o.repriceModel()
	o.resolveLetters()
}

func (o operator) orderTenant() {
	o.press("nav a", "Tenants")
	o.pressIn(markup, "Pause")
	o.confirm("Pause", "Paused "+markup)
	o.sendTrace("a")
	o.find("main tr", markup, "Paused")
	o.c.awaitMetric(o.t, 1, "tracefold_tenants_paused")
	o.c.settle(o.t)
	o.c.wantRows(myTraces)
	o.pressIn(markup, "Resume")
	o.c.awaitRows(myTraces, "a")

	o.pressIn(markup, "Pin")
	o.fill("lane", "overflow")
	o.confirm("Apply", "Pinned")
	o.pressIn(markup, "Quota")
	o.fill("quota", "2500")
	o.confirm("Apply", "Set the quota")
	o.find("main tr", markup, "Overflow", "pinned", "2500/s")
	o.look("tenants")
	o.pressIn(markup, "Pin")
	o.fill("lane", "")
	o.confirm("Apply", "Unpinned")

	o.fill("search", "r&d")
	o.awaitNone("main tr", "default")
	o.find("main tr", markup, "Main")
	o.find("[name=search]:focus")
	o.wantAudited("pause tenant", "resume tenant", "pin tenant", "unpin tenant", "set quota")
}

// replayProject stops a replay that waits for the processor, and resumes it.
func (o operator) replayProject() {
	o.c.settle(o.t)
	o.execute("TRUNCATE TABLE traces")
	o.consoleAPI("connectors/processor/pause", obj{}).expect(http.StatusOK)
	o.pressIn(markup, "Replay")
	o.fill("from", "1h")
	o.press("dialog [type=submit]", "Show the plan")
	o.find("dialog h2", markup)
	o.confirm("Replay", "Started")
	o.find("main tr", markup, "Running", "storing")
	o.wantAudited("replay")
	o.consoleAPI("replays", obj{"project": markup, "from": "1h", "to": "now"}).
		expect(http.StatusConflict, "running already")
	o.pressIn(markup, "Stop")
	o.confirm("Stop", "Stopped")
	o.find("main tr", markup, "Stopped")
	o.consoleAPI("connectors/processor/resume", obj{}).expect(http.StatusOK)
	o.pressIn(markup, "Resume")
	o.find("main tr", markup, "Done", "1 event stored")
	o.c.wantRows(myTraces, "a")
	o.wantAudited("stop job")
}

func (o operator) repriceModel() {
	const cost = "SELECT ifNull(total_cost, 0) FROM observations FINAL WHERE $mine"
	o.c.sendEvents(event("generation-create", 0, obj{
		"id": "g", "traceId": "a", "startTime": iso(0), "model": "house", "usageDetails": obj{"input": 10},
	}))
	o.c.awaitRows(cost, "0")
	o.c.do(http.MethodPost, "/api/public/models", obj{
		"modelName": "house", "matchPattern": "^house$", "unit": "TOKENS", "inputPrice": 0.5,
	}).expect(http.StatusOK)
	o.press("button", "Reprice a model")
	o.fill("model", "house")
	o.fill("from", "<marquee>")
	o.press("dialog [type=submit]", "Reprice")
	o.find("dialog .failure", `"<marquee>" is not a time`)
	o.fill("from", "3d")
	o.confirm("Reprice", "Started")
	o.find("main tr", "Reprice house", "Done", "1 row stored")
	o.c.wantRows(cost, "5")
	o.look("replays")
	o.wantAudited("reprice")
}

func (o operator) resolveLetters() {
	o.press("nav a", "Dead letters")
	o.find(".empty", "No dead letters")
	o.execute("ALTER TABLE traces ADD CONSTRAINT picky CHECK id != 'refused'")
	o.sendTrace("refused")
	o.find("main tr", "writer-traces", markup, "refused a value")
	o.loseObject("<marquee>first")
	o.find("main tr", "processor", "<marquee>first is missing")
	o.find("nav .count", "2")
	o.look("dead-letters")

	o.execute("ALTER TABLE traces DROP CONSTRAINT picky")
	o.pressIn("writer-traces", "Replay")
	o.confirm("Replay", "Replayed 1 dead letter.")
	o.c.awaitRows(myTraces, "a", "refused")
	o.wantAudited("replay dead letters")
	o.pressIn("first", "Replay")
	o.press("dialog [type=submit]", "Replay")
	o.find("dialog .failure", "Still open: 1", "restore it")
	o.press("dialog button", "Cancel")
	o.awaitNone("dialog")

	// A letter that comes while the question is open is not part of the answer.
	o.press("button", "Discard all")
	o.loseObject("second")
	o.find("main tr", "second is missing")
	o.confirm("Discard", "Discarded 1 dead letter.")
	o.awaitNone("main tr", "first")
	o.find("main tr", "second is missing")
	o.wantAudited("discard dead letters")
}

// loseObject sends the processor a pointer to an object that does not exist.
func (o operator) loseObject(key string) {
	names, client := o.c.kafka(o.t)
	pointer := avro.Pointer{
		ProjectID: o.c.project.ID,
		Kind:      avro.KindTrace,
		EntityID:  key,
		Object:    key,
		Length:    10,
		Size:      10,
		Events:    1,
		Arrival:   row.TimeOf(time.Now()),
	}
	noError(o.t, client.ProduceSync(o.t.Context(), &kgo.Record{
		Topic:     names.Pointers(),
		Partition: kafka.ByKey,
		Key:       kafka.RecordKey(pointer.ProjectID, key),
		Value:     avro.Pointers.Append(nil, &pointer),
	}).FirstErr())
}

func (o operator) consoleAPI(path string, body any) answer {
	o.t.Helper()
	return fetch(o.t, http.MethodPost, o.c.AdminURL+"/console/api/"+path, body,
		"Authorization", "Bearer "+o.c.AdminToken)
}

func TestConsoleNeedsTheToken(t *testing.T) {
	t.Parallel()
	inst := sharedUp()
	fetch(t, http.MethodGet, inst.AdminURL+"/", nil, "Accept", "text/html").expect(http.StatusUnauthorized)
	fetch(t, http.MethodGet, inst.AdminURL+"/console/api/overview?token="+inst.AdminToken, nil).
		expect(http.StatusUnauthorized)
	fetch(t, http.MethodPost, inst.AdminURL+"/console/api/connectors/processor/stop", obj{}).
		expect(http.StatusUnauthorized)
	page := fetch(t, http.MethodGet, inst.AdminURL+"/console", nil).expect(http.StatusOK, "<title>Tracefold")
	wantPhrases(t, page.header.Get("Content-Security-Policy"), "default-src 'none'", "frame-ancestors 'none'")

	o := operator{openTab(t, inst, inst.AdminURL), inst.as(t, inst.Project)}
	o.fill("token", "wröng ✓")
	o.press("button", "Sign in")
	o.find(".failure", "not this installation")
	o.look("sign-in")
	o.fill("token", " "+inst.AdminToken+" ")
	o.press("button", "Sign in")
	o.find("h1", "Pipeline")
	o.press("button", "Sign out")
	o.find("[name=token]")
	o.eval(`link => { location.href = link }`, console.Link(inst.AdminURL, inst.AdminToken))
	o.find("h1", "Pipeline")
	if got := o.eval(`() => location.hash`); got != "" {
		t.Errorf("the address still ends in %s", got)
	}

	o.consoleAPI("dead-letters/discard", obj{}).expect(http.StatusBadRequest, "Name the last")
	o.consoleAPI("dead-letters/discard", obj{"to": 5, "project": "x"}).expect(http.StatusBadRequest, "unknown field")
	o.consoleAPI("connectors/processor/reset", obj{}).expect(http.StatusBadRequest, "exactly one target")
	o.consoleAPI("connectors/nobody/pause", obj{}).expect(http.StatusNotFound)
	o.consoleAPI("tenants/nobody/pause", obj{}).expect(http.StatusBadRequest)
	o.consoleAPI("partitions", obj{"count": 1}).expect(http.StatusBadRequest, "only grow")
}

func TestConsoleSaysWhenKafkaIsUnavailable(t *testing.T) {
	t.Parallel()
	inst := deploy(t, testenv.Servers{Kafka: testenv.Kafka(t), S3: sharedS3(), ClickHouse: sharedClickHouse()})
	inst.serve(t, "api")
	inst.as(t, inst.Project).sendEvents(event("trace-create", 0, obj{"id": "a"}))
	b := openTab(t, inst, console.Link(inst.AdminURL, inst.AdminToken))
	b.find(".notice", "Stuck at processor", "runs in no process")
	inst.deployment.Kafka.Node(0).Freeze()
	b.find(".notice", "Not live", "ask Kafka", "What you see is from")
	b.look("kafka-unavailable")
	inst.deployment.Kafka.Node(0).Thaw()
	b.awaitNone(".stale")
}
