//go:build !quick

package e2e

import (
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/tracefold/tracefold/testenv"
)

func TestProjectsAndKeys(t *testing.T) {
	onBoth(t, func(t *testing.T, c *tenant) {
		name := "Zoë's café " + c.project.ID
		var first testenv.Project
		noError(t, json.Unmarshal([]byte(c.Run(t, "projects", "create", name, "--org", "bakers", "--json")), &first))
		c.as(t, first).do(http.MethodGet, projectsPath, nil).
			expect(http.StatusOK, first.ID, c.project.ID, `"name":"bakers"`)
		wantPhrases(t, c.Run(t, "projects", "list"), first.ID, name, "bakers")

		second := c.newKey(t, name).project
		c.Run(t, "keys", "revoke", first.PublicKey)
		var keys []struct {
			PublicKey, ProjectID string
			RevokedAt            *string
		}
		noError(t, json.Unmarshal([]byte(c.Run(t, "keys", "list", "--json", "--project", first.ID)), &keys))
		if len(keys) != 2 || keys[0].PublicKey != first.PublicKey || keys[0].RevokedAt == nil ||
			keys[1].PublicKey != second.PublicKey || keys[1].RevokedAt != nil || keys[1].ProjectID != first.ID {
			t.Errorf("the keys are %+v, want the first revoked and the second active", keys)
		}
		wantPhrases(t, c.Run(t, "projects", "revoke", name), "Revoked 1")
		awaitRefusal(c.as(t, second))
		c.do(http.MethodGet, projectsPath, nil).expect(http.StatusOK)

		for phrase, args := range map[string][]string{
			"--project":          {"keys", "create"},
			"nowhere":            {"keys", "create", "--project", "nowhere"},
			"no such public key": {"keys", "revoke", "pk-lf-unknown"},
			"already has":        {"projects", "create", name, "--org", "bakers"},
		} {
			_, err := c.Try(t, args...)
			wantError(t, err)
			_, complaint, _ := strings.Cut(err.Error(), "exit status 1")
			wantPhrases(t, complaint, phrase)
		}
	})
}

func TestDemoAndSQL(t *testing.T) {
	onBoth(t, func(t *testing.T, c *tenant) {
		// On `up`, the demo uses the first project whatever the variables say.
		if c.embedded != nil {
			c = c.as(t, c.Project)
		}
		withSDKEnv := *c.Installation
		withSDKEnv.Env = slices.Concat(c.Env, c.sdkEnv())
		shown := withSDKEnv.Run(t, "demo")
		c.settle(t)
		stored := c.sql(`SELECT DISTINCT arrayJoin([name, trace_name, user_id, toString(total_cost)])
			FROM events_full WHERE $mine AND total_cost > 0`)
		if len(stored) < 4 {
			t.Fatalf("the demo stored no priced call: %q", stored)
		}
		wantPhrases(t, shown, append(stored, c.sql("SELECT name FROM scores WHERE $mine")...)...)

		const query = "SELECT 'é' AS word, count() > 0 AS found FROM events_core"
		outputs := map[string]string{
			"":             "é\t1\n",
			"JSONEachRow":  `{"word":"é","found":1}` + "\n",
			"CSVWithNames": "\"word\",\"found\"\n\"é\",1\n",
		}
		for format, want := range outputs {
			if got := c.Run(t, "sql", query, "--format", format); got != want {
				t.Errorf("in the format %q, got %q, want %q", format, got, want)
			}
		}
		_, err := c.Try(t, "sql", "SELECT * FROM missing")
		wantError(t, err, "UNKNOWN_TABLE")
	})
}

func TestMissingSettingsAreNamed(t *testing.T) {
	t.Parallel()
	wantPhrases(t, refusedStart(t, nil, "serve"),
		"TRACEFOLD_KAFKA_BROKERS", "CLICKHOUSE_URL", "LANGFUSE_S3_EVENT_UPLOAD_BUCKET")
	nowhere := testenv.Installation{Env: []string{"TRACEFOLD_DATA_DIR=" + t.TempDir()}}
	commands := [][]string{
		{"migrate"},
		{"projects", "list"},
		{"keys", "list"},
		{"prices", "export"},
		{"sql", "SELECT 1"},
		{"demo"},
	}
	for _, args := range commands {
		_, err := nowhere.Try(t, args...)
		wantError(t, err, "no `tracefold up` is running", "--data-dir")
	}
}

func TestMigrate(t *testing.T) {
	t.Parallel()
	inst := deploy(t, withOwnClickHouse(t))
	with := func(env ...string) []string { return slices.Concat(inst.Env, env) }
	const newTables = "CLICKHOUSE_DB=fresh"
	newTopics := "TRACEFOLD_KAFKA_PREFIX=" + inst.deployment.Prefix + "fresh."
	wantPhrases(t, refusedStart(t, with(newTables), "serve"), "ClickHouse", "run `tracefold migrate`")
	wantPhrases(t, refusedStart(t, with(newTopics), "serve"), "topic", "run `tracefold migrate`")
	wantPhrases(t, refusedStart(t, with("CLICKHOUSE_PASSWORD=mistyped"), "serve"), "ClickHouse", "password")
	wantPhrases(t, refusedStart(t, with("LANGFUSE_S3_EVENT_UPLOAD_SECRET_ACCESS_KEY=mistyped"), "serve"), "bucket")

	inst.Env = with(newTables, newTopics)
	inst.deployment.Prefix += "fresh."
	both := []*testenv.Process{
		testenv.StartProcess(t, "migrate", testenv.Command(t, inst.Env, "migrate")),
		testenv.StartProcess(t, "migrate", testenv.Command(t, inst.Env, "migrate")),
	}
	for _, process := range both {
		noError(t, process.Wait(patience))
	}
	inst.serve(t, allRoles, brisk...)
	c := inst.tenant(t)
	c.sendSpans(span{trace: traceID(1), id: spanID(1), name: "kept"})
	c.settle(t)
	wantPhrases(t, inst.Run(t, "migrate"), "up to date")
	c.wantRows("SELECT name FROM fresh.events_core WHERE $mine", "kept")
	c.wantRows("SELECT name FROM events_core WHERE $mine")
	inst.wantReplicas(t, 1, "1")

	_, client := inst.kafka(t)
	groups, err := kadm.NewClient(client).ListGroups(t.Context())
	noError(t, err)
	wantPhrases(t, strings.Join(groups.Groups(), " "), inst.deployment.Prefix+"processor",
		inst.deployment.Prefix+"writer-scores", inst.deployment.Prefix+"propagation")
}

// wantReplicas checks every topic under the deployment's prefix.
func (inst *installation) wantReplicas(t *testing.T, replicas int, inSync string) {
	t.Helper()
	names, client := inst.kafka(t)
	defer client.Close()
	topics := []string{names.Catalog(), names.DeadLetters()}
	for _, stage := range names.Stages() {
		topics = append(topics, stage.Topic)
	}
	details, err := kadm.NewClient(client).ListTopics(t.Context(), topics...)
	noError(t, err)
	configs, err := kadm.NewClient(client).DescribeTopicConfigs(t.Context(), topics...)
	noError(t, err)
	for _, topic := range topics {
		config, err := configs.On(topic, nil)
		noError(t, err)
		values := map[string]string{}
		for _, entry := range config.Configs {
			values[entry.Key] = entry.MaybeValue()
		}
		got := details[topic].Partitions.NumReplicas()
		if got != replicas || values["min.insync.replicas"] != inSync || values["retention.ms"] != "-1" {
			t.Errorf("%s has %d replicas, min.insync.replicas=%s and retention.ms=%s",
				topic, got, values["min.insync.replicas"], values["retention.ms"])
		}
	}
}

func TestSIGTERMDrains(t *testing.T) {
	onOwn(t, nil, func(t *testing.T, c *tenant) {
		traffic := startLoad(c)
		traffic.awaitMore(30)
		noError(t, c.nodes[0].Stop())
		if log := c.nodes[0].Log(); !strings.Contains(log, "draining") || strings.Contains(log, "level=ERROR") {
			t.Errorf("the log is:\n%s", log)
		}
		c.nodes[0].Start()
		traffic.awaitMore(10)
		traffic.stopAndCheck()
	})
}
