package propagation

import (
	_ "embed"
	"strconv"
	"strings"

	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/rules/entity"
)

//go:embed copy.sql
var copySQL string

// Owner says where the row of a trace is, for the spans that take its fields.
type Owner struct {
	ProjectID string   `col:"project_id"`
	ID        string   `col:"id"`
	Time      row.Time `col:"time"`
	// Revision is added, in microseconds, to the version of each span.
	Revision int64 `col:"revision"`
}

// CopyStatement returns the INSERT that maps observations to rows of events_full. spans is a query with the columns of
// staging, and way ends each row's source. The statement reads the external table owners, which holds Owners,
// and ends in its SETTINGS.
func CopyStatement(spans, way string) string {
	return strings.NewReplacer("{spans}", spans, "{way}", way,
		"{field bytes}", strconv.Itoa(entity.MaxInheritedBytes), "{metadata bytes}", strconv.Itoa(entity.MaxInheritedMetadata)).Replace(copySQL)
}
