//go:build !quick

package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/tracefold/tracefold/internal/client/kafka"
	"github.com/tracefold/tracefold/internal/ops/connect"
	"github.com/tracefold/tracefold/testenv"
)

const eventsWriter = "writer-events_full"

// onOwnCluster is onOwn with two nodes on real Kafka, each of which has every role.
func onOwnCluster(t *testing.T, test func(t *testing.T, c *tenant)) {
	onOwn(t, nil, func(t *testing.T, c *tenant) {
		if c.deployment != nil {
			c.serve(t, allRoles, brisk...)
		}
		c.awaitBalanced()
		test(t, c)
	})
}

// awaitBalanced waits until every node has partitions in every stage.
func (c *tenant) awaitBalanced() {
	c.t.Helper()
	c.awaitOverview(func(o *overview) error {
		for _, s := range o.Stages {
			if len(s.Members) != len(c.nodes) ||
				slices.ContainsFunc(s.Members, func(m member) bool { return len(m.Partitions) == 0 }) {
				return fmt.Errorf("%s has the members %+v", s.Name, s.Members)
			}
		}
		return nil
	})
}

// rest calls the Connect API of the last node, as Connect's clients sign in.
func (c *tenant) rest(method, path string, body any, headers ...string) answer {
	c.t.Helper()
	return fetch(c.t, method, c.nodes[len(c.nodes)-1].AdminURL+path, body,
		append([]string{"Authorization", basicAuth("ada", c.AdminToken)}, headers...)...)
}

// awaitTasks waits until a connector is in a state, with so many tasks in the same.
func (c *tenant) awaitTasks(name, state string, tasks int) {
	c.t.Helper()
	testenv.Eventually(c.t, patience, func() error {
		var got connect.Status
		c.rest(http.MethodGet, "/connectors/"+name+"/status", nil).expect(http.StatusOK).decode(&got)
		if string(got.Connector.State) != state || len(got.Tasks) != tasks ||
			slices.ContainsFunc(got.Tasks, func(task connect.Task) bool { return string(task.State.State) != state }) {
			return fmt.Errorf("got %+v, want %d tasks %s", got, tasks, state)
		}
		return nil
	})
}

func (c *tenant) runJSON(into any, args ...string) {
	c.t.Helper()
	noError(c.t, json.Unmarshal([]byte(c.Run(c.t, append(args, "--json")...)), into))
}

func (c *tenant) wantCommandError(phrase string, args ...string) {
	c.t.Helper()
	if _, err := c.Try(c.t, args...); err == nil || !strings.Contains(err.Error(), phrase) {
		c.t.Errorf("%q gave the error %v, want one with %q", args, err, phrase)
	}
}

func (c *tenant) group(name string) kadm.DescribedGroup {
	c.t.Helper()
	names, client := c.kafka(c.t)
	defer client.Close()
	groups, err := kadm.NewClient(client).DescribeGroups(c.t.Context(), names.Stage(name).Group)
	noError(c.t, err)
	return groups[names.Stage(name).Group]
}

// awaitRejoined runs act, and waits until so many members of a connector's group have been replaced.
func (c *tenant) awaitRejoined(name string, want int, act func()) {
	c.t.Helper()
	c.awaitBalanced()
	before := c.group(name).Members
	act()
	testenv.Eventually(c.t, patience, func() error {
		now := c.group(name).Members
		fresh := slices.DeleteFunc(slices.Clone(now), func(m kadm.DescribedGroupMember) bool {
			return slices.ContainsFunc(before, func(old kadm.DescribedGroupMember) bool {
				return old.MemberID == m.MemberID
			})
		})
		if len(now) != len(before) || len(fresh) != want {
			return fmt.Errorf("%d of %d members are new, want %d of %d", len(fresh), len(now), want, len(before))
		}
		return nil
	})
}

func combinedOutput(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, out)
	}
	return string(out)
}

func TestConnectAnswersAndRefusesAsConnectDoes(t *testing.T) {
	onBoth(t, func(t *testing.T, c *tenant) {
		const processor = "/connectors/processor"
		const validate = "/connector-plugins/WriterConnector/config/validate"
		offset := func(partition, offset any) obj {
			return obj{
				"offsets": []obj{{
					"partition": obj{"kafka_topic": "t", "kafka_partition": partition},
					"offset":    obj{"kafka_offset": offset},
				}},
			}
		}
		for _, call := range []struct {
			method, path string
			body         any
			status       int
			phrase       string
		}{
			{"GET", "/", nil, 200, `"version":"3.9.0"`},
			{"GET", "/health", nil, 200, `"message":`},
			{"GET", "/health", nil, 200, `"status":"OK"`},
			{"GET", "/connectors/", nil, 200, `["processor","writer-events_full",`},
			{"GET", "/connectors?expand=info&expand=status&expand=other", nil, 200,
				`"propagation":{"info":{"name":"propagation"`},
			{"GET", processor + "/config", nil, 200, `"consumer.override.group.id":`},
			{"GET", processor + "/topics", nil, 200, `pointers.overflow"]}}`},
			{"GET", processor + "/offsets", nil, 200,
				`pointers.overflow","kafka_partition":1},"offset":{"kafka_offset":`},
			{"GET", processor + "/tasks/9/status", nil, 404, "no task 9"},
			{"POST", processor + "/tasks/first/restart", nil, 404, "number"},
			{"PUT", "/connectors/writer/pause", nil, 404, "writer-scores"},
			{"GET", "/nothing", nil, 404, `"error_code":404`},
			{"GET", processor + "/pause", nil, 405, `"error_code":405`},
			{"POST", "/connectors", obj{"name": "mine", "config": obj{}}, 405, "cannot be created"},
			{"PUT", "/connectors/mine/config", obj{}, 404, "cannot be created"},
			{"DELETE", processor, nil, 405, "or deleted"},
			{"PATCH", processor + "/config", obj{"batch.rows": "0"}, 400, "from 1 to"},
			{"PATCH", processor + "/config", obj{"batch.bytes": "8MB"}, 400, "whole number"},
			{"PATCH", processor + "/config", obj{"batch.rows": 50, "topics": "other"}, 400, "topics is fixed"},
			{"PATCH", processor + "/config", obj{"batch.size": 50}, 400, "no key"},
			{"PUT", processor + "/config", []byte("null"), 400, "object"},
			{"PUT", processor + "/config", []byte(`{"a":"` + strings.Repeat("x", 1<<20) + `"}`), 400, "too large"},
			{"PATCH", processor + "/offsets", obj{"offsets": []obj{}}, 400, "no offsets"},
			{"PATCH", processor + "/offsets", offset(0, 1.5), 400, "whole"},
			{"PATCH", processor + "/offsets", offset("0", "1"), 400, "must be STOPPED"},
			{"DELETE", processor + "/offsets", nil, 400, "must be STOPPED"},
			{"PUT", validate, obj{"connector.class": "tracefold.WriterConnector", "topics": "made-up"}, 200,
				`"error_count":0`},
			{"PUT", validate, obj{"name": eventsWriter, "topics": "made-up", "batch.rows": "-1"}, 200,
				`"error_count":2`},
			{"GET", "/connector-plugins/tracefold.WriterConnector/config", nil, 200, `"batch.interval.ms"`},
		} {
			got := c.rest(call.method, call.path, call.body)
			if got.status != call.status || !strings.Contains(string(got.body), call.phrase) {
				t.Errorf("%s %s: %d %.500s, want %d with %s",
					call.method, call.path, got.status, got.body, call.status, call.phrase)
			}
		}
		config := c.rest("GET", processor+"/config", nil).body
		if strings.Contains(string(config), `"batch.rows":"50"`) {
			t.Errorf("a part of a refused change was kept: %s", config)
		}

		c.rest("GET", "/connectors", nil, "Authorization", "Bearer "+c.AdminToken).expect(http.StatusOK)
		c.rest("GET", "/connectors", nil, "Authorization", basicAuth("ada", "wrong")).
			expect(http.StatusUnauthorized, `"message":`)
		fetch(t, "GET", c.AdminURL+"/connectors", nil).expect(http.StatusUnauthorized)
		c.rest("POST", processor+"/restart", nil, "Sec-Fetch-Site", "cross-site").expect(http.StatusForbidden)
		c.rest("POST", processor+"/restart", nil, "Origin", "https://shop.example").expect(http.StatusForbidden)
		c.rest("PUT", processor+"/topics/reset", nil, "Sec-Fetch-Site", "same-origin").expect(http.StatusAccepted)
	})
}

func TestOperatingConnectors(t *testing.T) {
	onOwnCluster(t, func(t *testing.T, c *tenant) {
		operateWithClient(t, c)
		operateConfig(t, c)
		operateAtOnce(t, c)
		operateAcrossRestart(t, c)
	})
}

func operateWithClient(t *testing.T, c *tenant) {
	client := func(args ...string) string {
		return combinedOutput(t, testenv.ConnectClient(t, c.AdminURL, c.AdminToken, args...))
	}
	wantPhrases(t, client("info"), `"kafka_cluster_id": "`)
	wantPhrases(t, client("list-plugins"), "tracefold.ProcessorConnector")
	wantPhrases(t, client("list-topics", eventsWriter), "rows.events_full")
	wantPhrases(t, client("list-tasks", eventsWriter), fmt.Sprintf(`"task": %d`, len(c.nodes)-1))
	wantPhrases(t, client("delete", eventsWriter), "405")

	client("pause", "--all", "--pattern", "writer-events.*")
	c.awaitTasks(eventsWriter, "PAUSED", len(c.nodes))
	if paused := client("list", "--state", "paused"); strings.TrimSpace(paused) != `["writer-events_full"]` {
		t.Errorf("the client lists as paused: %s", paused)
	}
	client("resume", eventsWriter)
	c.awaitTasks(eventsWriter, "RUNNING", len(c.nodes))
	wantPhrases(t, client("task-status", eventsWriter, "0"), `"state": "RUNNING"`)

	config := strings.Replace(client("config", eventsWriter), `"batch.rows": "100000"`, `"batch.rows": "777"`, 1)
	wantPhrases(t, client("update", eventsWriter, "--config-data", config), `"batch.rows": "777"`)
	c.awaitRejoined(eventsWriter, 1, func() { client("restart-task", eventsWriter, "0") })
	c.awaitRejoined(kafka.Processor, len(c.nodes), func() { client("restart", kafka.Processor, "--include-tasks") })
	c.rest(http.MethodPost, "/connectors/propagation/restart?includeTasks=true", nil).
		expect(http.StatusAccepted, "RESTARTING")
	wantPhrases(t, c.nodes[0].Log(), `action="pause connector" operator=operator@127.0.0.1:`, `action="restart task"`,
		"batch.rows=777")
	if strings.Contains(c.nodes[0].Log(), "operator="+c.AdminToken) {
		t.Error("the token is in the log")
	}
}

func operateConfig(t *testing.T, c *tenant) {
	awaitInterval := func(want time.Duration) {
		c.awaitOverview(func(o *overview) error {
			members := stageIn(o, kafka.Propagation).Members
			if slices.ContainsFunc(members, func(m member) bool { return m.Tuning.Interval != want }) {
				return fmt.Errorf("the members are %+v", members)
			}
			return nil
		})
	}
	c.Run(t, "connectors", "set", kafka.Propagation, "batch.interval.ms=600000")
	awaitInterval(10 * time.Minute)
	c.sendEvents(event("trace-create", 0, obj{"id": "slow"}))
	c.awaitOverview(func(o *overview) error {
		if s := stageIn(o, kafka.Propagation); s.LagSeconds < 2 {
			return fmt.Errorf("propagation does not wait: %+v", s)
		}
		return nil
	})
	c.wantRows("SELECT span_id FROM events_full WHERE $mine")
	c.rest(http.MethodPatch, "/connectors/propagation/config", obj{"batch.rows": 1}).
		expect(http.StatusOK, `"batch.interval.ms":"600000"`)
	c.awaitRows("SELECT span_id FROM events_full WHERE $mine", "t-slow")
	c.rest(http.MethodPut, "/connectors/propagation/config", obj{}).expect(http.StatusOK)
	awaitInterval(200 * time.Millisecond)
	c.wantCommandError("KEY=VALUE", "connectors", "set", kafka.Propagation, "batch.rows")
}

func operateAtOnce(t *testing.T, c *tenant) {
	const path = "/connectors/writer-scores"
	var operators sync.WaitGroup
	for i, call := range []struct {
		method, path string
		body         any
	}{
		{"PUT", "/pause", nil},
		{"PATCH", "/config", obj{"batch.rows": 11}},
		{"PATCH", "/config", obj{"batch.bytes": 222222}},
		{"PATCH", "/config", obj{"batch.interval.ms": 33}},
		{"POST", "/restart", nil},
	} {
		operators.Go(func() {
			got, err := tryFetch(t, call.method, c.nodes[i%len(c.nodes)].AdminURL+path+call.path, call.body,
				"Authorization", "Bearer "+c.AdminToken)
			if err != nil || got.status >= 300 {
				t.Errorf("%+v: %v %s", call, err, got.body)
			}
		})
	}
	operators.Wait()
	c.awaitTasks("writer-scores", "PAUSED", len(c.nodes))
	c.rest("GET", path+"/config", nil).
		expect(http.StatusOK, `"batch.rows":"11"`, `"batch.bytes":"222222"`, `"batch.interval.ms":"33"`)
	c.Run(t, "connectors", "resume", "writer-scores")
}

func operateAcrossRestart(t *testing.T, c *tenant) {
	if protocol := c.group(kafka.Processor).Protocol; !strings.Contains(protocol, "cooperative") {
		t.Errorf("the processors rebalance by %q", protocol)
	}
	wantPhrases(t, c.Run(t, "connectors", "pause", kafka.Processor), "processor is PAUSED")
	for _, node := range c.nodes {
		noError(t, node.Stop())
	}
	for _, node := range c.nodes {
		node.Start()
	}
	c.awaitTasks(kafka.Processor, "PAUSED", len(c.nodes))
	c.sendSpans(span{trace: traceID(1), id: spanID(1), name: "kept"})
	c.awaitOverview(func(o *overview) error {
		if s := stageIn(o, kafka.Processor); s.LagRecords != 1 || s.LagSeconds < 2 {
			return fmt.Errorf("the processor does not wait: %+v", s)
		}
		return nil
	})
	c.wantRows("SELECT name FROM events_full WHERE $mine AND name = 'kept'")
	c.rest(http.MethodPut, "/connectors/processor/resume", nil).expect(http.StatusAccepted)
	c.awaitRows("SELECT name FROM events_full WHERE $mine AND name = 'kept'", "kept")
}
