// Package entity turns an entity's events into versioned writes: rows, tombstones, summaries and notices.
// It is pure. The processor does the reading and sending.
//
// A version is the newest arrival among the events, or 2 ms above the last version if that is more. A tombstone
// takes the odd millisecond below its version, and a change of trace fields the microseconds above it.
package entity

import (
	"errors"
	"fmt"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/rules/pricing"
)

// MaxRevision keeps the changes of trace fields below the next tombstone. Past it, the later insert wins.
const MaxRevision = 999

// KindMembers files, under a trace's id, the latest notice of each observation that is or was in the trace.
const KindMembers = "members"

// Key identifies an entity.
type Key struct {
	ProjectID, Kind, ID string
}

// KeyOf returns the entity that p is about.
func KeyOf(p *avro.Pointer) Key { return Key{p.ProjectID, p.Kind, p.EntityID}.Owner() }

// Hash is what summaries are looked up by. It is stored, so its definition must not change.
func (k Key) Hash() uint64 {
	hash := xxhash.Sum64String(k.ProjectID + "\x00" + k.Kind + "\x00" + k.ID)
	if k.Kind == KindLogRecords {
		return hash | logRecordKeys
	}
	return hash
}

// Table returns the table that holds the entity's rows, or "" for an unknown kind.
func (k Key) Table() string { return tables[k.Kind] }

var tables = map[string]string{
	avro.KindTrace: row.Traces, avro.KindObservation: row.Observations, avro.KindScore: row.Scores, avro.KindSpans: row.EventsFull,
	avro.KindRunItems: row.RunItems,
}

func (k Key) summary(part string, sequence uint64, at row.Time, data []byte) row.Summary {
	return row.Summary{Key: k.Hash(), ProjectID: k.ProjectID, Kind: k.Kind, ID: k.ID, SubKey: part, Sequence: sequence, Time: at, Data: data}
}

// Place is where a row lies in its table's order.
type Place struct {
	ProjectID string `col:"project_id"`
	// ID is the entity's id, which for a span is its trace's.
	ID string `col:"id"`
	// Label is an observation's type, a score's name or a span's id.
	Label string   `col:"label"`
	Time  row.Time `col:"time"`
}

// Wants is what an entity asks to have read back.
type Wants struct {
	Rows []Place
	Logs []LogPlace
	// Bytes is roughly the size of all that.
	Bytes int
}

// Entity is the state of one key. A batch calls Apply for each input, then Wanted and Outputs in turn until Done.
type Entity interface {
	// Apply refuses an input with ErrTooLarge, or a part of it with spanlogs.ErrFull.
	Apply(Input) error
	// HasSeen reports whether events as late as arrival have been applied.
	HasSeen(arrival row.Time) bool
	// Wanted returns what Outputs needs and the entity does not have. It stops with the span that reaches budget.
	Wanted(budget int) Wants
	// Outputs returns what the inputs have changed, given those of the wanted rows and log records that exist.
	Outputs(rows []any, logs StoredLogs) []Output
	// Done reports whether Outputs has returned all.
	Done() bool
	// Settle says that every output so far is stored, so that rows can be let go. It reports whether the rest is worth keeping.
	Settle() (keep bool)
	// Standing describes the state to those who delete.
	Standing() DeletionInfo
	// Forget starts the entity over if it began by through. It is called before Apply.
	Forget(through row.Time)
	// Size is roughly the bytes that the entity keeps alive.
	Size() int
}

// Output is a write that still has to be priced. An entity's outputs must be finished one at a time, in order,
// but may be finished while the entity takes its next batch.
type Output interface {
	// Sources are the pointers that led to the write.
	Sources() []*avro.Pointer
	// Names returns the prompt and the session that the row names. Either may be zero.
	Names() (Prompt, Session)
	// Slow reports whether Finish may count tokens or overflow a field.
	Slow(*Finisher) bool
	Finish(*Finisher) (avro.Write, row.Adjustments)
	// Sent gives the finished row's place in its record, which never changes.
	Sent(row []byte)
}

// Finisher is what turns a row into the one that is stored.
type Finisher struct {
	Prices    *pricing.Book
	PromptIDs map[Prompt]string
	// Overflow puts a text of more than FieldLimit bytes away, and returns what stands for it.
	FieldLimit int
	Overflow   func(traceID, spanID, field, text string) string
	// Inflate returns the text that Overflow has put away, and any other text as it is.
	Inflate func(text string) string
	// Rows holds the encoded rows of the writes, one after another. Its owner may empty it once those are copied.
	Rows []byte
}

func encodeRow[R any](f *Finisher, codec *avro.Codec[R], r *R, size int) []byte {
	start := len(f.Rows)
	f.Rows = codec.Append(slices.Grow(f.Rows, size), r)
	return f.Rows[start:]
}

// overflow runs after pricing, so that usage and cost come from the whole text.
func (f *Finisher) overflow(r interface{ ReplaceTexts(row.Replace) }, traceID, spanID string) {
	r.ReplaceTexts(func(field, text string) string {
		if len(text) <= f.FieldLimit {
			return text
		}
		return f.Overflow(traceID, spanID, field, text)
	})
}

type sources []*avro.Pointer

func (s sources) Sources() []*avro.Pointer { return s }

// Restore returns the entity that the live summaries of key and of LogsOf(key) describe. With none, it is new.
// Its only error is avro.ErrUnknownSchema.
func Restore(key Key, summaries, logIndexes []row.Summary) (Entity, error) {
	switch key.Kind {
	case avro.KindTrace:
		return restoreMerged(traces, key, summaries)
	case avro.KindObservation:
		return restoreObservation(key, summaries, logIndexes)
	case avro.KindScore:
		return restoreMerged(scores, key, summaries)
	case avro.KindRunItems:
		return &runItems{key: key}, nil
	default:
		return restoreSpans(key, summaries, logIndexes)
	}
}

// decodeSummary leaves v zero if the summary is damaged, so that the entity starts over and is not stuck for ever.
func decodeSummary[T any](codec *avro.Codec[T], summary row.Summary, v *T) error {
	err := codec.Decode(summary.Data, v)
	if errors.Is(err, avro.ErrUnknownSchema) {
		return fmt.Errorf("a summary of project %s: %w", summary.ProjectID, err)
	}
	if err != nil {
		*v = *new(T)
	}
	return nil
}

func nextVersion(last, arrival row.Time) row.Time {
	return max(arrival.Floor(row.Millisecond), last.Floor(row.Millisecond)+2*row.Millisecond)
}

// maxLeft is how many of its former places an entity remembers.
const maxLeft = 4

// move returns the places that an entity has left once it goes from one to another. Every write clears them all
// again, because the write that first did may have become a dead letter.
func move[P comparable](left []P, from, to P) []P {
	left = slices.DeleteFunc(slices.Clone(left), func(p P) bool { return p == from || p == to })
	if from != to {
		left = append(left, from)
	}
	return left[max(len(left)-maxLeft, 0):]
}

// tombstoneStamps are those of the row that clears the place that version has left.
func tombstoneStamps(version row.Time) row.Stamps {
	at := version - row.Millisecond
	return row.Stamps{CreatedAt: at, UpdatedAt: at, EventTS: at, IsDeleted: 1}
}
