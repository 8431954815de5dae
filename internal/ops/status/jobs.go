package status

import (
	"encoding/json"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/jobs"
)

// Jobs says who runs the background jobs.
type Jobs struct {
	// Leader is "" if no process leads.
	Leader string `json:"leader"`
	jobs.Assignment
}

// Assignment says which of the live processes may run the jobs. Until the tracker has read the recent reports, it
// names no candidate, because an unread report might exclude any.
func (t *Tracker) Assignment() jobs.Assignment {
	select {
	case <-t.ready:
	default:
		return jobs.Assign(nil)
	}
	var processes []jobs.Process
	for _, worker := range t.liveWorkers() {
		processes = append(processes, jobs.Process{Name: worker.Worker, Roles: worker.Roles, Settings: worker.settings})
	}
	return jobs.Assign(processes)
}

// firstPartitionOwner returns the worker that owns a stage's first partition, or "".
func firstPartitionOwner(live []*avro.Report, stageName string) string {
	for _, member := range membersOf(live, stageName) {
		if slices.Contains(member.Partitions, 0) {
			return member.Worker
		}
	}
	return ""
}

// settingsOf returns nil for the report of an older version.
func settingsOf(record *kgo.Record) *jobs.Settings {
	var settings jobs.Settings
	if json.Unmarshal(headerOf(record, settingsHeader), &settings) != nil {
		return nil
	}
	return &settings
}
