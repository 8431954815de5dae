//go:build !quick

package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/client/kafka"
	"github.com/tracefold/tracefold/internal/pipeline/raw"
	"github.com/tracefold/tracefold/testenv"
)

const spanNames = "SELECT name FROM events_full WHERE $mine"

// sendNamed sends a span, and a trace of the batch API, that both have the name.
func (c *tenant) sendNamed(n int, name string) {
	c.t.Helper()
	c.sendSpans(span{trace: traceID(n), id: spanID(n), name: name})
	c.sendEvents(event("trace-create", 0, obj{"id": name, "name": name}))
}

// wantNamed checks that the tables hold each of what sendNamed sent under the names once, and nothing else.
func (c *tenant) wantNamed(names ...string) {
	c.t.Helper()
	c.awaitRows(spanNames, slices.Concat(names, names)...)
	c.wantRows("SELECT name FROM traces FINAL WHERE $mine", names...)
}

func (c *tenant) deleteNamed(n int, name string) {
	c.t.Helper()
	c.do(http.MethodDelete, "/api/public/traces", obj{"traceIds": []string{traceID(n), name}}).expect(http.StatusOK)
}

// awaitStatus waits until `tracefold status` has the phrase.
func (inst *installation) awaitStatus(t *testing.T, phrase string) {
	t.Helper()
	testenv.Eventually(t, patience, func() error {
		out, err := inst.Try(t, "status")
		if err == nil && !strings.Contains(out, phrase) {
			err = fmt.Errorf("the status lacks %q:\n%s", phrase, out)
		}
		return err
	})
}

func (inst *installation) wantNoGap(t *testing.T) {
	t.Helper()
	wantPhrases(t, inst.Run(t, "recover"), "There is no gap")
}

// stopStage returns once the stage's members have left their group.
func (inst *installation) stopStage(t *testing.T, name string) {
	t.Helper()
	inst.Run(t, "connectors", "stop", name)
	testenv.Eventually(t, patience, func() error {
		if inst.metric(t, "tracefold_stage_partitions", `stage="`+name+`"`) > 0 {
			return errors.New(name + " still has partitions")
		}
		return nil
	})
}

// expire deletes all records of a topic, as a retention does.
func (inst *installation) expire(t *testing.T, topic func(kafka.Names) string) {
	t.Helper()
	names, client := inst.kafka(t)
	admin := kadm.NewClient(client)
	ends, err := admin.ListEndOffsets(t.Context(), topic(names))
	noError(t, err)
	answers, err := admin.DeleteRecords(t.Context(), ends.Offsets())
	noError(t, errors.Join(err, answers.Error()))
}

// putUnindexed stores a trace as format 1 did, and returns its pointer.
func (c *tenant) putUnindexed(name string) avro.Pointer {
	c.t.Helper()
	store := c.store(c.t)
	p := avro.Pointer{
		ProjectID: c.project.ID, Kind: avro.KindTrace, EntityID: name, Events: 1, Arrival: row.TimeOf(time.Now()),
	}
	object := raw.Object{
		Key: store.Folder(raw.Events) + time.Now().UTC().Format(raw.HourLayout) + "/" + c.project.ID + "/" + name,
	}
	object.Add(&p, fmt.Appendf(nil, `[{"id": "e", "type": "trace-create", "timestamp": %q, "body": {"id": %q}}]`,
		iso(0), name))
	noError(c.t, store.Objects.Put(c.t.Context(), object.Key, object.Data))
	return p
}

func TestRecoverFillsWhatARetentionHasTaken(t *testing.T) {
	onOwnUp(t, nil, func(t *testing.T, c *tenant) {
		paused := c.tenant(t)
		c.Run(t, "tenants", "pause", paused.project.ID)
		paused.sendNamed(1, "held")
		c.sendNamed(1, "stored")
		c.wantNamed("stored")
		c.settle(t)
		c.wantNoGap(t)

		c.stopStage(t, kafka.Processor)
		c.sendNamed(2, "lost")
		c.putUnindexed("old")
		for _, topic := range []func(kafka.Names) string{kafka.Names.Pointers, kafka.Names.Held, kafka.Names.Catalog} {
			c.expire(t, topic)
		}
		c.Run(t, "connectors", "resume", kafka.Processor)
		c.sendNamed(3, "later")
		c.wantNamed("stored", "later")
		c.awaitStatus(t, "GAP: tracefold.pointers, partition")
		c.awaitStatus(t, "GAP: tracefold.pointers.held, partition 0, lost offsets 0 to 1 before they were handled")
		c.awaitMetric(t, 1, "tracefold_gaps_open", `store="tracefold.pointers"`)
		wantPhrases(t, c.embedded.Node.Log(), "level=ERROR", "there is a gap")

		// The object without an index cannot be recovered, so the gaps stay open until the operator accepts that.
		c.wantComplaint("no gap was closed", "recover")
		c.wantNamed("stored", "lost", "later")
		c.awaitStatus(t, "GAP: tracefold.pointers, partition")
		c.Run(t, "recover", "--accept-loss")
		c.wantNoGap(t)
		paused.wantRows(spanNames)
		c.Run(t, "tenants", "resume", paused.project.ID)
		paused.wantNamed("held")
	})
}

// awaitCheckpoint waits until the bucket's checkpoint knows of every pointer in the main lane.
func (c *tenant) awaitCheckpoint(t *testing.T) {
	t.Helper()
	store := c.store(t)
	want := len(c.pointersIn(kafka.Names.Pointers))
	testenv.Eventually(t, patience, func() error {
		data, err := store.Objects.Get(t.Context(), store.Folder("recovery")+"checkpoint.json", 0, -1)
		if err != nil {
			return err
		}
		var checkpoint struct {
			Topics map[string]struct{ Partitions map[int32]struct{ End int } }
		}
		noError(t, json.Unmarshal(data, &checkpoint))
		known := 0
		for _, partition := range checkpoint.Topics["pointers"].Partitions {
			known += partition.End
		}
		if known < want {
			return fmt.Errorf("the checkpoint knows of %d of %d pointers", known, want)
		}
		return nil
	})
}

func TestRecoverAfterUpHasLostAFolder(t *testing.T) {
	onOwnUp(t, nil, func(t *testing.T, c *tenant) {
		up := c.embedded
		backup := t.TempDir()
		c.sendNamed(1, "backed-up")
		c.wantNamed("backed-up")
		noError(t, up.Node.Stop())
		noError(t, os.CopyFS(backup, os.DirFS(up.Dir.Kafka())))
		up.Node.Start()
		c.stopStage(t, kafka.Processor)
		c.sendNamed(2, "queued")
		newer := c.tenant(t)
		c.awaitCheckpoint(t)
		noError(t, up.Node.Stop())

		noError(t, errors.Join(os.RemoveAll(up.Dir.Kafka()), os.CopyFS(up.Dir.Kafka(), os.DirFS(backup))))
		up.Node.Start()
		c.awaitStatus(t, "has gone back in time")
		newer.sendNamed(1, "queued too")
		noError(t, up.Node.Stop())

		noError(t, errors.Join(os.RemoveAll(up.Dir.Kafka()), os.RemoveAll(up.Dir.ClickHouse())))
		up.Node.Start()
		c.awaitStatus(t, "GAP: ClickHouse has gone back in time")
		// The processor is still stopped, so the recovery is killed while it waits.
		recovery := testenv.StartProcess(t, "recover", testenv.Command(t, c.Env, "recover"))
		testenv.Eventually(t, patience, func() error {
			if !strings.Contains(recovery.Log(), "storing") {
				return errors.New(recovery.Log())
			}
			return nil
		})
		recovery.Kill()
		c.Run(t, "connectors", "resume", kafka.Processor)
		wantPhrases(t, c.Run(t, "recover"), "Recovered 6 events")
		c.wantNamed("backed-up", "queued")
		newer.wantNamed("queued too")
		c.wantNoGap(t)
	})
}

// This follows docs/operate/backup.md.
func TestRecoverFromTheBucketAndABackup(t *testing.T) {
	t.Parallel()
	servers := sharedServers()
	database, operator := testenv.ClickHouseWithBackups(t)
	servers.ClickHouse = database
	inst := deploy(t, servers)
	inst.serve(t, "api", brisk...)
	stages := inst.serve(t, "processor,writer,propagation", brisk...)
	c := inst.as(t, inst.Project)
	revoked := inst.tenant(t)
	deleted := inst.tenant(t)
	operated := testenv.OpenClickHouse(t, operator)
	exec := func(statement string) { noError(t, operated.Exec(t.Context(), statement)) }

	c.sendNamed(1, "kept")
	c.sendNamed(2, "deleted")
	deleted.sendNamed(1, "gone")
	c.wantNamed("kept", "deleted")
	deleted.wantNamed("gone")
	exec("BACKUP DATABASE tracefold TO File('nightly')")
	c.sendNamed(3, "newer")
	c.sendEvents(event("trace-create", time.Second, obj{"id": "kept", "userId": "updated"}))
	c.deleteNamed(2, "deleted")
	inst.Run(t, "keys", "revoke", revoked.project.PublicKey)
	inst.Run(t, "projects", "delete", deleted.project.ID, "--yes")
	c.wantNamed("kept", "newer")
	wantAll := func(names ...string) {
		t.Helper()
		c.wantNamed(names...)
		c.wantRows("SELECT user_id FROM traces FINAL WHERE $mine AND id = 'kept'", "updated")
		deleted.awaitRows(spanNames)
		inst.wantNoGap(t)
	}

	// ClickHouse is restored, while the API goes on.
	noError(t, stages.Stop())
	exec("DROP DATABASE tracefold SYNC")
	c.sendNamed(4, "meanwhile")
	exec("RESTORE DATABASE tracefold FROM File('nightly')")
	inst.Run(t, "migrate")
	stages.Start()
	inst.awaitStatus(t, "GAP: ClickHouse has gone back in time")
	inst.Run(t, "recover")
	wantAll("kept", "newer", "meanwhile")

	// Kafka is lost under the running processes, with queued events and a dead letter.
	exec("ALTER TABLE tracefold.scores ADD CONSTRAINT refused CHECK name != 'refused'")
	c.sendEvents(event("score-create", 0, obj{"id": "s", "traceId": "kept", "name": "refused", "value": 1}))
	c.wantOpenLetters(1)
	exec("ALTER TABLE tracefold.scores DROP CONSTRAINT refused")
	inst.stopStage(t, kafka.Processor)
	c.sendNamed(5, "queued")
	admin := inst.newOrganization(t)
	customer := admin.newCustomer(obj{"name": "customer", "metadata": obj{"plan": "gold"}, "retention": 30})
	admin.do(http.MethodPut, customer.path()+"/limits", obj{"quota": 900}).expect(http.StatusOK)
	names, client := inst.kafka(t)
	answers, err := kadm.NewClient(client).DeleteTopics(t.Context(), names.Topics()...)
	noError(t, errors.Join(err, answers.Error()))
	c.wantComplaint("tracefold recover", "projects", "list")
	inst.Run(t, "migrate")
	inst.Run(t, "connectors", "resume", kafka.Processor)
	wantPhrases(t, inst.Run(t, "recover"), "1 dead letters")
	c.sendNamed(6, "after")
	wantAll("kept", "newer", "meanwhile", "queued", "after")
	c.wantRows("SELECT name FROM scores FINAL WHERE $mine", "refused")
	noError(t, inst.apis[0].Stop())
	inst.apis[0].Start()
	customer.do(http.MethodGet, projectsPath, nil).expect(http.StatusOK, `"plan":"gold"`, `"retentionDays":30`)
	admin.do(http.MethodGet, customer.path()+"/limits", nil).expect(http.StatusOK, `"quota":900`)
	for _, refused := range []*tenant{revoked, deleted} {
		refused.do(http.MethodPost, "/api/public/ingestion", obj{"batch": []obj{}}).expect(http.StatusUnauthorized)
	}
}
