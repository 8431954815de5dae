package stage

import (
	"cmp"
	"time"
)

// State is what the operator wants of a stage.
type State string

// The states, by Kafka Connect's names. A paused stage keeps its partitions and takes no batch.
const (
	Running State = "RUNNING"
	Paused  State = "PAUSED"
	Stopped State = "STOPPED"
)

// Tuning is what the operator can change while a stage runs. A zero field leaves the process's own setting.
type Tuning struct {
	Bytes    int           `json:"bytes,omitempty"`
	Items    int           `json:"items,omitempty"`
	Interval time.Duration `json:"interval,omitempty"`
}

func (t Tuning) withDefaults(defaults Tuning) Tuning {
	return Tuning{
		Bytes:    cmp.Or(t.Bytes, defaults.Bytes),
		Items:    cmp.Or(t.Items, defaults.Items),
		Interval: cmp.Or(t.Interval, defaults.Interval),
	}
}

// Full is the weight at which a batch is handed over at once.
func (t Tuning) Full() Weight { return Weight{Bytes: t.Bytes, Items: t.Items} }

// Control is what the operator wants of one member of a stage.
type Control struct {
	State  State
	Tuning Tuning
	// Restarts makes the member start over whenever it changes.
	Restarts int
}

// Status is how one member of a stage is doing.
type Status struct {
	// State and Tuning are what the member has applied.
	State  State  `json:"state"`
	Tuning Tuning `json:"tuning"`
	// Member says whether it is in the group, and Partitions what it owns there.
	Member     bool    `json:"member"`
	Partitions []int32 `json:"partitions"`
	// Records counts the records that the member has committed since the process started.
	Records int64 `json:"records"`
	// BlockedSince is set while some step keeps failing.
	BlockedSince time.Time `json:"blockedSince,omitzero"`
	// LastError is that of the latest failed attempt, which may have been overcome since.
	LastError   string    `json:"lastError,omitempty"`
	LastErrorAt time.Time `json:"lastErrorAt,omitzero"`
}
