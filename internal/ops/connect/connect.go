// Package connect operates the stages as Kafka Connect operates connectors. The REST API, the commands and the
// console share its operations, each of which logs itself. Its types marshal to Connect's JSON.
package connect

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/tracefold/tracefold/internal/client/kafka"
	"github.com/tracefold/tracefold/internal/ops/status"
	"github.com/tracefold/tracefold/internal/pipeline/stage"
	"github.com/tracefold/tracefold/internal/pipeline/telemetry"
)

const (
	// connectorType is sink for all, since each consumes a topic.
	connectorType = "sink"
	// kafkaTimeout is how long one step waits for Kafka.
	kafkaTimeout = 10 * time.Second
)

// Refusal is an error in the request. Any other error means that Kafka could not be reached.
type Refusal struct {
	// Status is the HTTP status that Connect gives.
	Status  int
	Message string
}

func (r *Refusal) Error() string { return r.Message }

func refuse(status int, format string, args ...any) error {
	return &Refusal{status, fmt.Sprintf(format, args...)}
}

// Service answers for the whole cluster. It is safe for concurrent use.
type Service struct {
	tracker *status.Tracker
	admin   *kadm.Client
	// worker is shown as the worker of every connector, since their states are kept in the catalog and by no process.
	worker string
}

// New returns a service that uses the tracker's Kafka, catalog and log. The caller runs the tracker.
func New(tracker *status.Tracker, worker string) *Service {
	return &Service{tracker, kadm.NewClient(tracker.Client), worker}
}

// Names lists the connectors in the order of the pipeline.
func (s *Service) Names() (names []string) {
	for _, connector := range s.tracker.Kafka.Stages() {
		names = append(names, connector.Name)
	}
	return names
}

func (s *Service) find(name string) (kafka.Stage, error) {
	connector := s.tracker.Kafka.Stage(name)
	if connector.Name == "" {
		return connector, refuse(http.StatusNotFound, "There is no connector %q. There are %s.",
			name, strings.Join(s.Names(), ", "))
	}
	return connector, nil
}

// current is find, after which the catalog has all changes that were made before, through any process.
func (s *Service) current(ctx context.Context, name string) (kafka.Stage, error) {
	connector, err := s.find(name)
	if err != nil {
		return connector, err
	}
	ctx, cancel := context.WithTimeout(ctx, kafkaTimeout)
	defer cancel()
	return connector, s.tracker.Catalog.Sync(ctx)
}

// Status is the state that is set for a connector, and how its tasks are doing.
type Status struct {
	Name      string `json:"name"`
	Connector State  `json:"connector"`
	Tasks     []Task `json:"tasks"`
	Type      string `json:"type"`
}

// State is that of a connector or task.
type State struct {
	State  stage.State `json:"state"`
	Worker string      `json:"worker_id"`
	// Trace is the error of a task that is FAILED.
	Trace string `json:"trace,omitempty"`
}

// Task is a live member of the connector's group. Tasks are numbered in the order of their workers' names.
type Task struct {
	ID int `json:"id"`
	State
}

// Status returns a connector's state and tasks.
func (s *Service) Status(ctx context.Context, name string) (Status, error) {
	if _, err := s.current(ctx, name); err != nil {
		return Status{}, err
	}
	members, err := s.tracker.Members(ctx, name)
	current := Status{
		Name: name, Connector: State{State: s.state(name), Worker: s.worker}, Tasks: []Task{}, Type: connectorType,
	}
	for id, member := range members {
		task := Task{id, State{State: member.State, Worker: member.Worker}}
		if member.State == status.Failed {
			task.Trace = member.LastError
		}
		current.Tasks = append(current.Tasks, task)
	}
	return current, err
}

// Task returns one task.
func (s *Service) Task(ctx context.Context, name string, id int) (Task, error) {
	current, err := s.Status(ctx, name)
	if err != nil {
		return Task{}, err
	}
	if id < 0 || id >= len(current.Tasks) {
		return Task{}, refuse(http.StatusNotFound, "%s has no task %d: it has %d, counted from 0.",
			name, id, len(current.Tasks))
	}
	return current.Tasks[id], nil
}

// Topics returns the topics that a connector consumes.
func (s *Service) Topics(name string) ([]string, error) {
	connector, err := s.find(name)
	return topicsOf(connector), err
}

func topicsOf(connector kafka.Stage) (topics []string) {
	for _, lane := range connector.Lanes() {
		topics = append(topics, lane.Topic)
	}
	return topics
}

// Pause makes the tasks finish their batches and take no more. They keep their partitions.
func (s *Service) Pause(ctx context.Context, name string) error {
	return s.setState(ctx, name, stage.Paused)
}

// Resume ends a pause or a stop.
func (s *Service) Resume(ctx context.Context, name string) error {
	return s.setState(ctx, name, stage.Running)
}

// Stop makes the tasks leave their group, after which its offsets can be altered.
func (s *Service) Stop(ctx context.Context, name string) error {
	return s.setState(ctx, name, stage.Stopped)
}

func (s *Service) setState(ctx context.Context, name string, state stage.State) error {
	if _, err := s.find(name); err != nil {
		return err
	}
	if err := s.putState(ctx, name, state); err != nil {
		return err
	}
	verb := map[stage.State]string{stage.Running: "resume", stage.Paused: "pause", stage.Stopped: "stop"}[state]
	telemetry.Audit(ctx, s.tracker.Log, verb+" connector", "connector", name)
	return nil
}

// Restart makes all tasks, or only the failed ones, start over from their commits with nothing cached.
// In the status that it returns, those tasks are RESTARTING.
func (s *Service) Restart(ctx context.Context, name string, onlyFailed bool) (Status, error) {
	current, err := s.Status(ctx, name)
	if err != nil {
		return current, err
	}
	var workers []string
	for i, task := range current.Tasks {
		if !onlyFailed || task.State.State == status.Failed {
			workers = append(workers, task.Worker)
			current.Tasks[i].State = State{State: "RESTARTING", Worker: task.Worker}
		}
	}
	if onlyFailed {
		err = s.putTaskRestarts(ctx, name, workers)
	} else {
		err = RequestRestart(ctx, s.tracker.Catalog, name)
	}
	if err == nil {
		telemetry.Audit(ctx, s.tracker.Log, "restart connector", "connector", name, "workers", workers)
	}
	return current, err
}

// RestartTask makes one task start over.
func (s *Service) RestartTask(ctx context.Context, name string, id int) error {
	task, err := s.Task(ctx, name, id)
	if err == nil {
		err = s.putTaskRestarts(ctx, name, []string{task.Worker})
	}
	if err == nil {
		telemetry.Audit(ctx, s.tracker.Log, "restart task", "connector", name, "task", id, "worker", task.Worker)
	}
	return err
}

func isWriter(name string) bool {
	return slices.ContainsFunc(kafka.Tables, func(table string) bool { return kafka.Writer(table) == name })
}
