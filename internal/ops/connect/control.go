package connect

import (
	"context"
	"slices"

	"github.com/tracefold/tracefold/internal/ops/status"
	"github.com/tracefold/tracefold/internal/pipeline/catalog"
	"github.com/tracefold/tracefold/internal/pipeline/stage"
)

// Of two writes to one entry of the catalog, the later wins whole. So each thing that can be set has an entry of
// its own, and operators who change different things at once never undo each other. The state is filed under the
// connector's name, and the rest under these ids.

func settingID(name, key string) string         { return name + "/" + key }
func restartsID(name string) string             { return name + "/restarts" }
func taskRestartsID(name, worker string) string { return name + "/restarts/" + worker }

// Control returns what operators have set for a connector's task on one worker.
func Control(current *catalog.Catalog, name, worker string) stage.Control {
	entry := func(id string) catalog.Connector {
		found, _ := current.Connectors.Get(id)
		return found
	}
	all := catalog.Connector{
		State:        entry(name).State,
		Restarts:     entry(restartsID(name)).Restarts,
		TaskRestarts: entry(taskRestartsID(name, worker)).TaskRestarts,
	}
	for _, s := range settings {
		s.set(&all.Tuning, s.get(entry(settingID(name, s.key)).Tuning))
	}
	return all.Control(worker)
}

func (s *Service) state(name string) stage.State { return Control(s.tracker.Catalog, name, "").State }

func (s *Service) putState(ctx context.Context, name string, state stage.State) error {
	return s.tracker.Catalog.Connectors.Put(ctx, name, catalog.Connector{State: state})
}

// RequestRestart makes every task of a connector start over.
func RequestRestart(ctx context.Context, current *catalog.Catalog, name string) error {
	table := current.Connectors
	before, _ := table.Get(restartsID(name))
	return table.Put(ctx, restartsID(name), catalog.Connector{Restarts: before.Restarts + 1})
}

// putTaskRestarts also removes the counts of workers that are gone. A worker that was only silent restarts once for
// that.
func (s *Service) putTaskRestarts(ctx context.Context, name string, workers []string) error {
	table := s.tracker.Catalog.Connectors
	members, err := s.tracker.Members(ctx, name)
	if err != nil || len(workers) == 0 {
		return err
	}
	for _, entry := range table.All() {
		for worker := range entry.TaskRestarts {
			_, ours := table.Get(taskRestartsID(name, worker))
			if !ours || slices.ContainsFunc(members, func(m status.Member) bool { return m.Worker == worker }) {
				continue
			}
			if err := table.Delete(ctx, taskRestartsID(name, worker)); err != nil {
				return err
			}
		}
	}
	entries := map[string]catalog.Connector{}
	for _, worker := range workers {
		before, _ := table.Get(taskRestartsID(name, worker))
		restarts := map[string]int{worker: before.TaskRestarts[worker] + 1}
		entries[taskRestartsID(name, worker)] = catalog.Connector{TaskRestarts: restarts}
	}
	return table.PutAll(ctx, entries)
}
