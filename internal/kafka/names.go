package kafka

import "github.com/tracefold/tracefold/internal/row"

// The stages that consume, apart from the writers.
const (
	Processor   = "processor"
	Propagation = "propagation"
)

// Tables are those with a row topic and a writer group.
var Tables = []string{row.EventsFull, row.Traces, row.Observations, row.Scores}

// Writer names the stage that writes table.
func Writer(table string) string { return "writer-" + table }

// Names derives the names of topics and groups from one prefix.
type Names string

// Pointers is the topic that the API writes.
func (n Names) Pointers() string { return string(n) + "pointers" }

// Rows is the topic of finished rows for table.
func (n Names) Rows(table string) string { return string(n) + "rows." + table }

// Notices is the topic that propagation reads.
func (n Names) Notices() string { return string(n) + "notices" }

// DeadLetters is the topic of all that could not be stored.
func (n Names) DeadLetters() string { return string(n) + "dead-letters" }

// Catalog is the topic of projects, keys and prices.
func (n Names) Catalog() string { return string(n) + "catalog" }

// Stage is a consumer group and the topic that it reads.
type Stage struct{ Name, Group, Topic string }

// Stages lists the consuming stages in the order of the pipeline.
func (n Names) Stages() []Stage {
	stages := []Stage{{Processor, string(n) + Processor, n.Pointers()}}
	for _, table := range Tables {
		stages = append(stages, Stage{Writer(table), string(n) + Writer(table), n.Rows(table)})
	}
	return append(stages, Stage{Propagation, string(n) + Propagation, n.Notices()})
}

// Stage returns the stage of that name, or the zero Stage.
func (n Names) Stage(name string) Stage {
	for _, stage := range n.Stages() {
		if stage.Name == name {
			return stage
		}
	}
	return Stage{}
}

// RecordKey routes an entity to its partition. It does nothing else: two entities may share one.
func RecordKey(projectID, entityID string) []byte { return []byte(projectID + "-" + entityID) }
