package sim

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/client/kafka"
	"github.com/tracefold/tracefold/internal/pipeline/catalog"
	"github.com/tracefold/tracefold/internal/pipeline/deletion"
	"github.com/tracefold/tracefold/internal/pipeline/held"
	"github.com/tracefold/tracefold/processor"
)

// clients is the state of those who use and operate the pipeline.
type clients struct {
	// busyClients counts the actions that have been drawn and are not over.
	busyClients int
	texts       int
	// partitions is the count with which the schedule began.
	partitions int
	// deleting holds the projects in which a deletion has been requested and not answered, and paused those on hold.
	deleting, paused map[string]bool
	// limits are those that the operator has given the processors.
	limits processor.Limits
}

func (w *world) startClients() {
	w.deleting = map[string]bool{}
	w.paused = map[string]bool{}
	w.drawTraces()
	migration := avro.CatalogEntry{Kind: "layout", ID: fmt.Sprint(w.partitions), Value: fmt.Sprint(w.partitions)}
	w.catalogLog.append(&kgo.Record{Value: avro.CatalogEntries.Append(nil, &migration)})

	// Requests that come close together meet in batches, and those far apart find their rows stored.
	for range 8 + w.random.IntN(25) {
		w.asClient(w.upTo(pick(w.scheduler, trafficTime/4, trafficTime)), w.sendRequest)
	}
	w.sometimes(2, w.deleteSomething)
	w.sometimes(2, w.deleteSomething)
	if w.besideLangfuse {
		w.sometimes(6, w.editSomething)
	}
	w.every(time.Second, w.releaseHeld)
}

func (w *world) startDisruptions() {
	w.sometimes(12, func() { pick(w.scheduler, w.groups...).moveOne() })
	w.sometimes(3, w.groups[0].moveOne)
	w.sometimes(2, func() { w.crash(pick(w.scheduler, w.processes...)) })
	w.sometimes(2, func() { pick(w.scheduler, w.processes...).terminate() })
	w.sometimes(2, w.growPartitions)
	w.sometimes(2, w.rewind)
	w.sometimes(3, w.replay)
	w.sometimes(1, w.pauseTenant)
	w.sometimes(1, w.sendGarbage)
	w.sometimes(8, w.mergeParts)
	w.sometimes(4, w.expireStaging)
}

// sometimes leaves an action out of half of the schedules, and takes it up to limit times in the others.
func (w *world) sometimes(limit int, action func()) {
	if w.chance(0.5) {
		return
	}
	for range 1 + w.random.IntN(limit) {
		w.asClient(w.upTo(trafficTime), action)
	}
}

func (w *world) asClient(delay time.Duration, action func()) {
	w.busyClients++
	w.after(delay, func() {
		w.busyClients--
		action()
	})
}

// command runs a process that tries something until it succeeds, and then takes the step done.
func (w *world) command(name string, try func(context.Context, *deletion.Service) error, done func()) {
	w.busyClients++
	p := w.newProcess(name)
	p.start(func(ctx context.Context, deletions *deletion.Service) error {
		err := p.monitor.Retry(ctx, name, func() error { return try(ctx, deletions) })
		p.report(func() {
			w.busyClients--
			done()
		})
		return err
	})
}

func (w *world) deleteSomething() {
	t := pick(w.scheduler, w.traces...)
	// The events that have just been sent are still on their way.
	if len(w.deliveries) > 0 && w.chance(0.7) {
		t = w.deliveries[len(w.deliveries)-1].trace
	}
	d := &deleted{project: t.project}
	switch draw := w.random.IntN(20); {
	case draw < 10:
		d.kind, d.id = avro.KindTrace, t.id
	case draw < 15:
		d.kind, d.id = avro.KindScore, t.scoreID()
	case draw < 19:
		d.kind, d.id = avro.KindUser, t.user
	default:
		d.kind = avro.KindProject
	}
	w.requestDeletion(d)
}

func (w *world) deleteTrace(id rowID) {
	isIt := func(t *trace) bool { return t.project == id.project && t.id == id.id && w.fateOf(t) != gone }
	if slices.ContainsFunc(w.traces, isIt) {
		w.requestDeletion(&deleted{project: id.project, kind: avro.KindTrace, id: id.id})
	}
}

func (w *world) requestDeletion(d *deleted) {
	if w.deleting[d.project] {
		return
	}
	d.at = row.TimeOf(time.Now())
	w.note("client", fmt.Sprint("DELETES ", d))
	w.deletions = append(w.deletions, d)
	// A trace or a project is deleted for ever, so events for it may go on while that is being requested.
	holdsEvents := d.kind == avro.KindScore || d.kind == avro.KindUser
	w.deleting[d.project] = holdsEvents

	var requestID string
	request := func(ctx context.Context, deletions *deletion.Service) (err error) {
		switch d.kind {
		case avro.KindTrace:
			requestID, err = deletions.DeleteTraces(ctx, d.project, d.id)
		case avro.KindScore:
			requestID, err = deletions.DeleteScores(ctx, d.project, d.id)
		case avro.KindUser:
			requestID, err = deletions.DeleteUsers(ctx, d.project, d.id)
		default:
			requestID, err = deletions.DeleteProject(ctx, d.project)
		}
		return err
	}
	w.command("delete", request, func() {
		d.requestID = requestID
		if holdsEvents {
			delete(w.deleting, d.project)
		}
	})
}

// terminate asks a consumer to stop, as SIGTERM does.
func (p *process) terminate() {
	if p.member != nil && !p.member.hasLateWork() {
		p.world.note(p.name, "IS TOLD TO STOP")
		p.cancel()
	}
}

func (w *world) growPartitions() {
	count := len(w.broker[names.Pointers()]) + 1
	w.note("operator", fmt.Sprint("GROWS to ", count, " partitions"))
	for _, topic := range growingTopics() {
		w.broker.grow(topic, count)
	}
	for _, g := range w.groups {
		g.rebalanceSoon()
	}
	grow := func(ctx context.Context, deletions *deletion.Service) error {
		return deletions.Catalog.GrowPartitionCount(ctx, int32(count))
	}
	w.command("grow", grow, func() {})
}

// rewind stops a stage and moves its offsets back, as another tool would: without the metadata of our commits.
func (w *world) rewind() {
	g := pick(w.scheduler, w.groups[0], pick(w.scheduler, w.groups...))
	if slices.ContainsFunc(g.members, (*member).hasLateWork) {
		return
	}
	for _, m := range slices.Clone(g.members) {
		w.crash(m.process)
	}
	for _, lane := range g.stage.Lanes() {
		for _, log := range w.broker[lane.Topic] {
			offset := log.start + w.random.Int64N(max(log.commit.Offset-log.start, 0)+1)
			log.commit = kafka.Commit{Offset: offset}
			w.note("operator", fmt.Sprint("REWINDS ", log, " to ", offset))
		}
	}
}

func (w *world) replay() {
	if len(w.deliveries) == 0 {
		return
	}
	if d := pick(w.scheduler, w.deliveries...); d.produced {
		w.note("operator", fmt.Sprint("REPLAYS ", d))
		w.produce(names.ForcedRecord(d.pointer))
	}
}

func (w *world) pauseTenant() {
	project := pick(w.scheduler, w.traces...).project
	set := func(paused bool) func(context.Context, *deletion.Service) error {
		return func(ctx context.Context, deletions *deletion.Service) error {
			return deletions.Catalog.Tenants.Put(ctx, project, catalog.Tenant{Paused: paused})
		}
	}
	w.note("operator", "PAUSES "+project)
	w.paused[project] = true
	w.command("pause", set(true), func() {
		w.asClient(w.upTo(10*time.Second), func() {
			w.note("operator", "RESUMES "+project)
			w.command("resume", set(false), func() { delete(w.paused, project) })
		})
	})
}

// releaseHeld stands for the job that moves held pointers to the overflow lane.
func (w *world) releaseHeld() {
	log := w.broker[names.Held()][0]
	if len(w.paused) > 0 {
		return
	}
	for _, record := range log.records[log.commit.Offset:] {
		moved := held.Release(names, record)
		w.appendRecord("release", w.broker.partitionFor(moved), moved)
	}
	log.commit.Offset = log.end()
}

// sendGarbage adds a record that cannot be decoded to a topic.
func (w *world) sendGarbage() {
	log := pick(w.scheduler, w.broker[pick(w.scheduler, w.groups...).stage.Topic]...)
	record := &kgo.Record{Topic: log.topic, Value: []byte("garbage")}
	w.appendRecord("stranger", log, record)
	w.garbage = append(w.garbage, record)
}

func (w *world) mergeParts() {
	name := pick(w.scheduler, tableNames...)
	first := w.random.Uint64N(w.blocks + 1)
	last := first + w.random.Uint64N(w.blocks+1)
	if name != row.Staging {
		w.note("ClickHouse", fmt.Sprint("merges the blocks ", first, " to ", last, " of ", name))
		w.tables[name] = w.tables[name].merge(first, last)
	}
}

// expireStaging stands for hours that pass between two batches of propagation.
func (w *world) expireStaging() {
	propagation := w.groups[len(w.groups)-1]
	if !slices.ContainsFunc(propagation.members, func(m *member) bool { return len(m.unfinished) > 0 }) {
		w.note("ClickHouse", "drops all of staging")
		delete(w.tables, row.Staging)
	}
}
