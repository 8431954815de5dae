package raw

import (
	"crypto/sha256"
	"fmt"
	"time"
)

// Snapshots is the area of the spans that Langfuse's evaluators read, by hour.
const Snapshots = "evals"

// SnapshotKey returns the key of a span's snapshot. The ids are the client's text, so it holds their hashes.
func (s Store) SnapshotKey(projectID, traceID, spanID string, at time.Time) string {
	name := IDSegment(traceID) + "/" + IDSegment(spanID) + ".json"
	return s.Folder(Snapshots) + at.UTC().Format(HourLayout) + "/" + projectID + "/" + name
}

// IDSegment is what stands for an id in a key.
func IDSegment(id string) string { return fmt.Sprintf("%.16x", sha256.Sum256([]byte(id))) }
