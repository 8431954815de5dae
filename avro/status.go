package avro

import (
	_ "embed"
	"time"

	"github.com/tracefold/tracefold/internal/base/row"
)

// Report is a record of the status topic: how one process is doing. Its times are by that process's clock.
type Report struct {
	Worker  string   `col:"worker"`
	Version string   `col:"version"`
	Roles   []string `col:"roles"`
	At      row.Time `col:"at"`
	// Leaving marks the last report of a process that shuts down.
	Leaving bool          `col:"leaving"`
	Stages  []StageReport `col:"stages"`
	API     *APIReport    `col:"api"`
	// Sample is added now and then by the one process that leads.
	Sample *Sample `col:"sample"`
}

// StageReport is how a process is doing in one stage.
type StageReport struct {
	Name          string        `col:"name"`
	State         string        `col:"state"`
	BatchBytes    int           `col:"batch_bytes"`
	BatchItems    int           `col:"batch_items"`
	BatchInterval time.Duration `col:"batch_interval_nanos"`
	Member        bool          `col:"member"`
	Partitions    []int32       `col:"partitions"`
	// Records counts those committed since the process started.
	Records          int64   `col:"records"`
	RecordsPerSecond float64 `col:"records_per_second"`
	// ChangedAt is when it last committed, or took up another state or other partitions.
	ChangedAt row.Time `col:"changed_at"`
	// BlockedSince is 0 unless a step keeps failing, and LastErrorAt is 0 if none ever has.
	BlockedSince row.Time `col:"blocked_since"`
	LastError    string   `col:"last_error"`
	LastErrorAt  row.Time `col:"last_error_at"`
}

// APIReport is what an API process has taken since it started, and is taking now.
type APIReport struct {
	Accepted        int64          `col:"accepted"`
	Refused         int64          `col:"refused"`
	RefusedRequests int64          `col:"refused_requests"`
	Rates           APIRates       `col:"rates"`
	Tenants         []TenantReport `col:"tenants"`
}

// APIRates count events a second, and the requests a second that were refused whole.
type APIRates struct {
	Accepted        float64 `col:"accepted" json:"acceptedPerSecond"`
	Refused         float64 `col:"refused" json:"refusedPerSecond"`
	RefusedRequests float64 `col:"refused_requests" json:"refusedRequestsPerSecond"`
}

// TenantReport is what an API process sees of one of its busiest tenants.
type TenantReport struct {
	ProjectID        string  `col:"project_id" json:"projectId"`
	EventsPerSecond  float64 `col:"events_per_second" json:"eventsPerSecond"`
	BytesPerSecond   float64 `col:"bytes_per_second" json:"bytesPerSecond"`
	RefusedPerSecond float64 `col:"refused_per_second" json:"refusedPerSecond"`
	BacklogBytes     int     `col:"backlog_bytes" json:"backlogBytes"`
	Lane             string  `col:"lane" json:"lane"`
	Reason           string  `col:"reason" json:"reason,omitempty"`
}

// Sample is the whole cluster's rates and lags at one moment.
type Sample struct {
	API    APIRates      `col:"api" json:"api"`
	Stages []StageSample `col:"stages" json:"stages"`
}

// StageSample is one stage's part of a Sample.
type StageSample struct {
	Name             string  `col:"name" json:"name"`
	RecordsPerSecond float64 `col:"records_per_second" json:"recordsPerSecond"`
	LagRecords       int64   `col:"lag_records" json:"lagRecords"`
	LagSeconds       float64 `col:"lag_seconds" json:"lagSeconds"`
}

//go:embed status.avsc
var reportSchema string

// Reports is the codec of the status topic.
var Reports = MustCodec[Report](reportSchema)
