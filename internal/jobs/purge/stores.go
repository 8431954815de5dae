package purge

import (
	"context"
	"log/slog"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/client/clickhouse"
	"github.com/tracefold/tracefold/internal/client/kafka"
	"github.com/tracefold/tracefold/internal/pipeline/deadletter"
	"github.com/tracefold/tracefold/internal/pipeline/media"
	"github.com/tracefold/tracefold/internal/pipeline/raw"
	"github.com/tracefold/tracefold/internal/rules/entity"
)

// Stores are what a purger reads and changes, apart from the bucket, the markers and the catalog.
// All are used from several goroutines. A change may be repeated, and may have happened although it has failed.
type Stores struct {
	Names  kafka.Names
	Topics Topics
	// Producer sends the notices for the feed.
	Producer kafka.Producer
	Letters  Letters
	Matcher  Matcher
	Tables   Tables
}

// StoresOn returns the stores of an installation. The clients stay the caller's.
func StoresOn(
	cluster *kafka.Cluster, client *kgo.Client, db *clickhouse.Client, store raw.Store, log *slog.Logger,
) Stores {
	return Stores{
		Names:    cluster.Names,
		Topics:   kafkaTopics{cluster, client},
		Producer: client,
		Letters:  deadletter.Queue{Kafka: cluster, Client: client, Raw: store, Log: log},
		Matcher:  clickHouse{db},
		Tables:   clickHouse{db},
	}
}

// Topics is Kafka.
type Topics interface {
	// Positions is as kafka.Positions.
	Positions(ctx context.Context, stage kafka.Stage) (map[int32]kafka.Position, error)
	// Scan is as kafka.Cluster.Scan.
	Scan(ctx context.Context, topic string, ranges map[int32]kafka.Range, f func([]*kgo.Record) error) error
	// FreeHandled lets the brokers free the files that hold handled records of rows and of deletions.
	FreeHandled(ctx context.Context) error
}

// Letters is the dead letters. Its methods are as those of deadletter.Queue.
type Letters interface {
	List(ctx context.Context, filter deadletter.Filter) ([]deadletter.Entry, error)
	Erase(ctx context.Context, ids []int64) error
	DeleteOrphans(ctx context.Context, copies []string) error
}

// Media is the projects' files. Its methods are as those of media.Store.
type Media interface {
	UnlinkTraces(ctx context.Context, projectID string, traceIDs []string) error
	UnlinkExpired(ctx context.Context, projectID string, choose func([]media.Use) ([]media.Use, error)) error
	DeleteProject(ctx context.Context, projectID string) error
}

// Matcher finds what a target leads to. Results come in any order, and may repeat. Unless a method says otherwise, it
// reads every stored version of the rows that are not deleted.
type Matcher interface {
	// TracesOfUsers reads the table of traces and the events tables. Time is a row's created_at.
	// Of each user's matches in a table, it may return only the oldest so many as limit says.
	TracesOfUsers(ctx context.Context, users []entity.Key, limit int) ([]Match, error)
	// SessionsWithUsers returns a match for each session that has a trace or a span with any user. Only From is set.
	SessionsWithUsers(ctx context.Context, sessions []entity.Key) ([]Match, error)
	// ScoresOfSessions reads the table of scores. Time is a row's created_at.
	ScoresOfSessions(ctx context.Context, sessions []entity.Key) ([]Match, error)
	// MembersOfTraces reads the live versions of observations or of scores, as kind says.
	// Time is the later of a row's created_at and event_ts.
	MembersOfTraces(ctx context.Context, kind string, traces []entity.Key) ([]Match, error)
	// ExpiredMembers is MembersOfTraces for the rows that have expired, as Tables.SearchExpired says, and have been
	// updated after their cut: event_ts is later than both the cut and created_at. From is the project's key.
	ExpiredMembers(ctx context.Context, kind string, cuts map[string]row.Time) ([]Match, error)
	// ObservationsInSummaries returns the observations that the traces' summaries name: the SubKey of those of
	// entity.KindMembers, and what follows "observation/" in the SubKey of those of entity.KindLogRecords.
	ObservationsInSummaries(ctx context.Context, traces []entity.Key) ([]entity.Key, error)
	// LastTimes reads the traces, the observations and the spans. Time is a row's timestamp or start_time.
	LastTimes(ctx context.Context, traces []entity.Key) ([]Match, error)
	// Marked returns those keys of the projects' rows that have a marker, each with the marker's Through.
	// The keys of a row are those that Tables lists. It also reads rows that are deleted and not yet erased.
	Marked(ctx context.Context, projects []entity.Key) (map[entity.Key]row.Time, error)
	// Summaries is as state.Reader.Summaries.
	Summaries(ctx context.Context, keys []entity.Key) (map[entity.Key][]row.Summary, error)
}

// Match is a row that one of the given keys leads to.
type Match struct {
	// From is that key, unchanged.
	From entity.Key
	// ID is that of the trace, observation or score that was found, and SessionID its session, if any.
	ID, SessionID string
	Time          row.Time
}

// Tables deletes and erases rows. A row belongs to these keys, which are spelled "kind (column)":
//
//	traces                         trace (id), user (user_id)
//	events_full, events_core       trace (trace_id), user (user_id), observation (trace_id, if span_id is the same)
//	observations, our staging      trace (trace_id), observation (id)
//	Langfuse's staging             trace (trace_id)
//	scores                         trace (trace_id), score (id), session (session_id)
//	run items                      trace (trace_id), run_item (id)
//	summaries of an observation    observation (id), also for its logs; those of a score likewise
//	summaries of entity.TraceKinds trace (id), and for run items also run_item (SubKey)
//
// A row that is deleted is hidden, but its bytes stay until its partition is rewritten.
type Tables interface {
	// Search returns the rows of a table that belong to any of the keys. hidden includes the deleted ones.
	Search(ctx context.Context, table string, keys []entity.Key, hidden bool) ([]Hit, error)
	// Delete hides the rows of hits that Search has returned. It leaves the rows that have been created since under
	// the id of an observation or a score.
	Delete(ctx context.Context, table string, hits []Hit) error
	// SearchExpired is Search for the rows whose time is at or before their project's cut. That time is a row's
	// timestamp or start_time, a run item's created_at, and a summary's Time. Each hit's key is of avro.KindProject.
	SearchExpired(ctx context.Context, table string, cuts map[string]row.Time, hidden bool) ([]Hit, error)
	// DeleteExpired hides those rows.
	DeleteExpired(ctx context.Context, table string, cuts map[string]row.Time) error
	// Places and ExpiredPlaces call f with the places of the rows that Delete and DeleteExpired would hide in
	// events_full or scores. For the table of summaries, those are the places of the rows that the summaries describe.
	Places(ctx context.Context, table string, hits []Hit, f PlacesFunc) error
	ExpiredPlaces(ctx context.Context, table string, cuts map[string]row.Time, f PlacesFunc) error
	// Rewrite drops the hidden rows of partitions. The parts that it replaces stay for a while.
	Rewrite(ctx context.Context, table string, partitions []string) error
	// OldParts returns the names of the parts that have been replaced, and whose files are still there.
	OldParts(ctx context.Context) ([]string, error)
	// IDs returns an id for each table. A table that is dropped and restored gets a new one.
	IDs(ctx context.Context) ([]string, error)
	// Unavailable reports whether the server is down or overloaded, so that no one request is to blame for an error.
	Unavailable(ctx context.Context, err error) bool
}

// Hit is one or more rows that belong to the same key, and are alike in the other fields.
type Hit struct {
	Key entity.Key
	// Created is the rows' created_at, or for a summary entity.DeletionInfoOf's. It may be 0 for a trace or a run item.
	Created row.Time
	// TraceID is the trace of rows that were found by the id of an observation or a score.
	TraceID   string
	Partition string
	Rows      int64
	// Ref is whatever Delete needs to find the rows again.
	Ref any
}
