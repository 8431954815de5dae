package kafka

import (
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tracefold/tracefold/internal/base/row"
)

// The stages that consume, apart from the writers.
const (
	Processor   = "processor"
	Propagation = "propagation"
	Evaluators  = "evaluators"
)

// Tables are the tables that have a row topic and a writer group.
var Tables = []string{row.EventsFull, row.Traces, row.Observations, row.Scores, row.RunItems}

// Writer names the stage that writes table.
func Writer(table string) string { return "writer-" + table }

// Names derives the names of topics and groups from one prefix.
type Names string

// Pointers is the main lane from the API to the processors.
func (n Names) Pointers() string { return string(n) + "pointers" }

// Overflow is the lane for what must not delay other tenants. It has the main lane's partitions.
func (n Names) Overflow() string { return string(n) + "pointers.overflow" }

// Held is where pointers wait while their tenant is paused or throttled, or their table cannot be written.
func (n Names) Held() string { return string(n) + "pointers.held" }

// Status is the topic in which each process reports how it is doing.
func (n Names) Status() string { return string(n) + "status" }

// Rows is the topic of finished rows for table.
func (n Names) Rows(table string) string { return string(n) + "rows." + table }

// Notices is the topic that propagation reads.
func (n Names) Notices() string { return string(n) + "notices" }

// Evaluations is the topic of what Langfuse's evaluators may have to see.
func (n Names) Evaluations() string { return string(n) + "evaluations" }

// DeadLetters is the topic of the rows and records that could not be stored.
func (n Names) DeadLetters() string { return string(n) + "dead-letters" }

// Catalog is the topic of projects, keys and prices.
func (n Names) Catalog() string { return string(n) + "catalog" }

// Deletions is the topic in which the first release kept its deletions. They are in the bucket now.
func (n Names) Deletions() string { return string(n) + "deletions" }

// Stage is a consumer group and the topic that it reads.
type Stage struct {
	Name, Group, Topic string
	// Overflow is a second topic, whose partitions go with the first's. Only the processor has one.
	Overflow string
}

// Lanes returns the stage once for each of its topics, the main one first.
func (s Stage) Lanes() []Stage {
	lanes := []Stage{{Name: s.Name, Group: s.Group, Topic: s.Topic}}
	if s.Overflow != "" {
		lanes = append(lanes, Stage{Name: s.Name, Group: s.Group, Topic: s.Overflow})
	}
	return lanes
}

// Release is the group that takes pointers out of the held topic. It has no members.
func (n Names) Release() Stage {
	return Stage{Name: "release", Group: string(n) + "release", Topic: n.Held()}
}

// Deletion is the group whose owner of the only partition carries out deletions. It has the name under which the
// first release committed a deletion once it was erased, so it begins with those that are not.
func (n Names) Deletion() Stage {
	return Stage{Name: "deletion", Group: string(n) + "erasure", Topic: n.Deletions()}
}

// Resolution is the group whose offset is that of the first open dead letter. It has no members.
func (n Names) Resolution() Stage {
	return Stage{Name: "resolution", Group: string(n) + "resolution", Topic: n.DeadLetters()}
}

// Stages lists the consuming stages in the order of the pipeline.
func (n Names) Stages() []Stage {
	reading := func(name, topic string) Stage { return Stage{Name: name, Group: string(n) + name, Topic: topic} }
	processor := reading(Processor, n.Pointers())
	processor.Overflow = n.Overflow()
	stages := []Stage{processor}
	for _, table := range Tables {
		stages = append(stages, reading(Writer(table), n.Rows(table)))
	}
	return append(stages, reading(Propagation, n.Notices()), reading(Evaluators, n.Evaluations()))
}

// Groups returns the names of all groups.
func (n Names) Groups() (groups []string) {
	for _, stage := range append(n.Stages(), n.Release(), n.Deletion(), n.Resolution()) {
		groups = append(groups, stage.Group)
	}
	return groups
}

// Stage returns the stage of that name, or the zero Stage.
func (n Names) Stage(name string) Stage { return stageNamed(n.Stages(), name) }

func stageNamed(stages []Stage, name string) Stage {
	for _, stage := range stages {
		if stage.Name == name {
			return stage
		}
	}
	return Stage{}
}

// RecordKey routes an entity to its partition. It does nothing else: two entities may share one.
func RecordKey(projectID, entityID string) []byte { return []byte(projectID + "-" + entityID) }

// Home returns the partition that a record with key belongs in, in a topic with that many partitions.
func Home(key []byte, partitions int32) int32 {
	return int32(keyHash.Partition(&kgo.Record{Key: key}, int(partitions)))
}

// keyHash partitions as Kafka's own client does. For records with a key it keeps no state.
var keyHash = kgo.StickyKeyPartitioner(nil).ForTopic("")
