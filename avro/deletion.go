package avro

import (
	_ "embed"

	"github.com/tracefold/tracefold/internal/base/row"
)

// What a deletion can name, beside the kinds of entity. KindTrace stands for a trace with all that belongs to it.
const (
	KindUser    = "user"    // the traces of a user
	KindProject = "project" // all that a project has up to a time. It has no id
)

// Deletion is a request to delete, as the first release wrote it to Kafka.
type Deletion struct {
	ProjectID string   `col:"project_id"`
	Targets   []Target `col:"targets"`
}

// Target is one thing to delete.
type Target struct {
	Kind string `col:"kind"`
	ID   string `col:"id"`
	// Through is the last moment that is deleted. What arrives later under the same id is new.
	Through row.Time `col:"through"`
}

//go:embed deletion.avsc
var deletionSchema string

// Deletions is the codec of the topic of that name.
var Deletions = MustCodec[Deletion](deletionSchema)
