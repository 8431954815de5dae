package status

import (
	"encoding/json"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/jobs"
)

// settingsHeader carries a process's jobs.Settings on each of its reports. It is a header and no field, so that an
// older version can still read the report.
const settingsHeader = "job-settings"

// Jobs says who runs the background jobs.
type Jobs struct {
	// Leader is "" if no process leads.
	Leader string `json:"leader"`
	jobs.Assignment
}

// Assignment says which of the live processes may run the jobs. Until the tracker has read the recent reports, it
// names no candidate, because an unread report might exclude any.
func (b *Tracker) Assignment() jobs.Assignment {
	select {
	case <-b.ready:
	default:
		return jobs.Assign(nil)
	}
	var processes []jobs.Process
	for _, worker := range b.liveWorkers() {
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
	for _, header := range record.Headers {
		var settings jobs.Settings
		if header.Key == settingsHeader && json.Unmarshal(header.Value, &settings) == nil {
			return &settings
		}
	}
	return nil
}
