package avro

import (
	_ "embed"

	"github.com/tracefold/tracefold/internal/base/row"
)

// FeedNotice tells the feed's stage that rows of a table may have been written or removed.
type FeedNotice struct {
	// Table is events_full or scores.
	Table  string  `col:"table"`
	Places []Place `col:"places"`
}

// Place is where a row of a span or a score is, or was.
type Place struct {
	ProjectID string `col:"project_id"`
	// TraceID is empty for a score that has no trace.
	TraceID string `col:"trace_id"`
	ID      string `col:"id"`
	// Time is a span's start or a score's timestamp.
	Time row.Time `col:"time"`
}

// SpanPlace returns the place at a sort key of events_full.
func SpanPlace(key row.SpanKey) Place {
	return Place{ProjectID: key.ProjectID, TraceID: key.TraceID, ID: key.SpanID, Time: key.StartTime}
}

// ScorePlace returns the place of a score's row.
func ScorePlace(score *row.Score) Place {
	return Place{ProjectID: score.ProjectID, TraceID: row.Text(score.TraceID), ID: score.ID, Time: score.Timestamp}
}

//go:embed feed_notice.avsc
var feedNoticeSchema string

// FeedNotices is the codec of FeedNotice.
var FeedNotices = MustCodec[FeedNotice](feedNoticeSchema)
