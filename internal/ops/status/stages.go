package status

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/client/kafka"
	"github.com/tracefold/tracefold/internal/pipeline/stage"
)

// The states that no operator sets, by Kafka Connect's names.
const (
	// Failed is that of a member whose step has kept failing for some seconds. It keeps trying.
	Failed stage.State = "FAILED"
	// Unassigned is that of a stage that should run and has no member.
	Unassigned stage.State = "UNASSIGNED"
)

const (
	failedAfter = 4 * time.Second
	// downAfter leaves time for a few retries.
	downAfter = 500 * time.Millisecond
	// stalledAfter is how long, beyond its batch interval, a stage may commit nothing while records wait.
	stalledAfter = 30 * time.Second
)

// Stage is all members of a stage together.
type Stage struct {
	avro.StageSample
	// State is PAUSED or STOPPED if an operator has set that, else UNASSIGNED, FAILED if any member is, or RUNNING.
	State stage.State `json:"state"`
	// WaitingRecords are those of the lag that wait for their trace's root. Their age counts once their wait is over.
	WaitingRecords int64    `json:"waitingRecords"`
	Members        []Member `json:"members"`
	// LastError is that of a failed member if there is one, and else the latest, which may have been overcome.
	LastError   string    `json:"lastError,omitempty"`
	LastErrorAt time.Time `json:"lastErrorAt,omitzero"`
}

// Member is one process in a stage's group.
type Member struct {
	Worker string `json:"worker"`
	// State is RUNNING, PAUSED or FAILED.
	State            stage.State  `json:"state"`
	Tuning           stage.Tuning `json:"tuning"`
	Partitions       []int32      `json:"partitions"`
	RecordsPerSecond float64      `json:"recordsPerSecond"`
	LastError        string       `json:"lastError,omitempty"`
	LastErrorAt      time.Time    `json:"lastErrorAt,omitzero"`

	// idle is the time since it last committed or changed its state.
	idle time.Duration
}

func tuningOf(s avro.StageReport) stage.Tuning {
	return stage.Tuning{Bytes: s.BatchBytes, Items: s.BatchItems, Interval: s.BatchInterval}
}

func membersOf(live []*avro.Report, name string) []Member {
	members := []Member{}
	for _, report := range live {
		for _, s := range report.Stages {
			// A member that keeps starting over is out of the group between its attempts, and still counts.
			if s.Name != name || (!s.Member && (s.State == "" || stage.State(s.State) == stage.Stopped)) {
				continue
			}
			m := Member{
				Worker:           report.Worker,
				State:            stage.Running,
				Tuning:           tuningOf(s),
				Partitions:       append([]int32{}, s.Partitions...),
				RecordsPerSecond: s.RecordsPerSecond,
				LastError:        s.LastError,
				idle:             report.At.Std().Sub(s.ChangedAt.Std()),
			}
			if s.LastErrorAt != 0 {
				m.LastErrorAt = s.LastErrorAt.Std()
			}
			if s.BlockedSince != 0 && report.At.Std().Sub(s.BlockedSince.Std()) >= failedAfter {
				m.State = Failed
			} else if stage.State(s.State) == stage.Paused {
				m.State = stage.Paused
			}
			members = append(members, m)
		}
	}
	return members
}

// IsDown reports whether a stage is paused or stopped, or has a member whose step has failed for downAfter.
func (t *Tracker) IsDown(name string) bool {
	if connector, _ := t.Catalog.Connectors.Get(name); cmp.Or(connector.State, stage.Running) != stage.Running {
		return true
	}
	for _, worker := range t.liveWorkers() {
		for _, s := range worker.Stages {
			// Each of the two differences is by one clock.
			failingFor := worker.At.Std().Sub(s.BlockedSince.Std()) + time.Since(worker.at)
			if s.Name == name && s.BlockedSince != 0 && failingFor >= downAfter {
				return true
			}
		}
	}
	return false
}

func (t *Tracker) stages(ctx context.Context, live []*avro.Report) (stages []Stage, err error) {
	lags, err := t.Lag.Lags(ctx)
	if err != nil {
		return nil, err
	}
	for _, s := range t.Kafka.Stages() {
		connector, _ := t.Catalog.Connectors.Get(s.Name)
		stages = append(stages, stageOf(s.Name, connector.State, membersOf(live, s.Name), lags[s.Name]))
	}
	return stages, nil
}

func stageOf(name string, wanted stage.State, members []Member, lag kafka.Lag) Stage {
	s := Stage{
		StageSample: avro.StageSample{Name: name, LagRecords: lag.Records, LagSeconds: lag.Age().Seconds()},
		State:       cmp.Or(wanted, stage.Running), Members: members, WaitingRecords: lag.Waiting,
	}
	failed := slices.ContainsFunc(members, func(m Member) bool { return m.State == Failed })
	for _, m := range members {
		s.RecordsPerSecond += m.RecordsPerSecond
		if (m.State == Failed) == failed && m.LastErrorAt.After(s.LastErrorAt) {
			s.LastError, s.LastErrorAt = m.LastError, m.LastErrorAt
		}
	}
	if s.State == stage.Running && len(members) == 0 {
		s.State = Unassigned
	} else if s.State == stage.Running && failed {
		s.State = Failed
	}
	return s
}

// Diagnosis names the stage that keeps records from going on.
type Diagnosis struct {
	Stage string `json:"stage"`
	// Cause is "paused", "stopped", "absent", "failing" or "stalled".
	Cause string `json:"cause"`
	// Message says the same to a person, without the error.
	Message   string `json:"message"`
	LastError string `json:"lastError,omitempty"`
}

// diagnose looks at the writers first, because the processor waits for them, or holds their events. The later stages
// hold up no other stage.
func diagnose(stages []Stage) *Diagnosis {
	processor := stages[0]
	writers := stages[1 : 1+len(kafka.Tables)]
	later := stages[1+len(kafka.Tables):]
	for i, s := range slices.Concat(writers, []Stage{processor}, later) {
		cause, words := s.obstacle()
		awaitsWriter := s.Name == processor.Name && cause == "stalled" &&
			slices.ContainsFunc(writers, func(w Stage) bool { return w.LagSeconds > stalledAfter.Seconds()/2 })
		if s.LagRecords == 0 || cause == "" || awaitsWriter {
			continue
		}
		waited := time.Duration(s.LagSeconds * float64(time.Second)).Round(time.Second)
		message := fmt.Sprintf("%s %s. Its lag is %d, and the oldest record is from %s ago.",
			s.Name, words, s.LagRecords, waited)
		if i < len(writers) && processor.LagRecords > 0 {
			message += " The processor waits for it."
		}
		return &Diagnosis{Stage: s.Name, Cause: cause, Message: message, LastError: s.LastError}
	}
	return nil
}

// obstacle says what would keep the stage from handling a record, if anything.
func (s Stage) obstacle() (cause, words string) {
	active := func(m Member) bool { return m.idle < stalledAfter+m.Tuning.Interval }
	switch {
	case s.State == stage.Paused:
		return "paused", "is paused"
	case s.State == stage.Stopped:
		return "stopped", "is stopped"
	case s.State == Unassigned:
		return "absent", "runs in no process"
	case s.State == Failed:
		return "failing", "keeps failing"
	case s.LagSeconds > (stalledAfter+s.Members[0].Tuning.Interval).Seconds() &&
		!slices.ContainsFunc(s.Members, active):
		return "stalled", "makes no progress"
	default:
		return "", ""
	}
}
