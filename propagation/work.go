package propagation

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/rules/entity"
)

// work is what a batch of notices asks for, and what the steps have found out so far.
type work struct {
	// traces and copies are in the order in which the notices first name them.
	traces    []*traceWork
	traceByID map[traceID]*traceWork
	copies    []*copyRequest
	copyByID  map[SpanID]*copyRequest
	// refreshed has the version of each span that this batch has copied for its trace's sake, and refreshedBefore that
	// of the batch before. A refresh often runs ahead of a span's own notice, which then has nothing left to do.
	refreshed, refreshedBefore map[SpanID]row.Time
	// stamps covers the staging rows that the notices name.
	stamps Window

	// retired holds each key that a span has left, with the version that left it.
	retired map[row.SpanKey]row.Time
	// replaced holds the keys that others have written to, and written those that this batch has. Both may have
	// superseded rows.
	replaced, written map[row.SpanKey]bool
	// linked holds the keys of all spans in the traces that have dataset run items.
	linked []row.SpanKey
}

type traceID struct{ projectID, id string }

// summaryKey returns the key of the trace's summaries of one kind.
func (t traceID) summaryKey(kind string) entity.Key {
	return entity.Key{ProjectID: t.projectID, Kind: kind, ID: t.id}
}

// traceWork is the part of the work that concerns one trace.
type traceWork struct {
	traceID
	// lastRecord is the trace's last record in the batch.
	lastRecord *kgo.Record
	// refreshRecord is set if all observations are to be copied again, and linkRecord if the trace has dataset run
	// items. A dead letter is filed under these records.
	refreshRecord, linkRecord *kgo.Record
	// refreshAfter is the id of the observation after which the refresh goes on. It is empty for a whole refresh.
	refreshAfter string
	// refreshRest is the refreshAfter of the notice that goes on with a refresh, if this batch does not end it.
	refreshRest string
	hasCopies   bool
	// rechecks are keys that may hold a row of a span that has since moved.
	rechecks []row.SpanKey
	// row is nil until a live row of the trace is found.
	row *traceRow
}

// traceRow is what a copy must know of a trace's row.
type traceRow struct {
	timestamp row.Time
	revision  int
	bytes     int
}

// spanVersion is one version of a span that comes from the tables traces or observations.
type spanVersion struct {
	row.SpanKey
	version row.Time
	// observationType is empty for the root span that stands for a trace.
	observationType string
	bytes           int
	attribution     row.Attribution
}

func spanVersionOf(notice *avro.Notice) spanVersion {
	return spanVersion{
		SpanKey:         notice.SpanKey(),
		version:         notice.Version,
		observationType: notice.Type,
		bytes:           notice.Bytes,
		attribution:     notice.Attribution,
	}
}

// copyNotice is the reverse of spanVersionOf.
func (s spanVersion) copyNotice() avro.Notice {
	notice := avro.SpanNotice(avro.ActionCopy, s.SpanKey)
	notice.Version = s.version
	notice.Type = s.observationType
	notice.Bytes = s.bytes
	notice.Attribution = s.attribution
	return notice
}

// copyRequest asks for a span to be copied, at this version or a later one.
type copyRequest struct {
	spanVersion
	trace  *traceWork
	record *kgo.Record
}

func newWork(refreshedBefore map[SpanID]row.Time) *work {
	return &work{
		refreshed:       map[SpanID]row.Time{},
		refreshedBefore: refreshedBefore,
		traceByID:       map[traceID]*traceWork{},
		copyByID:        map[SpanID]*copyRequest{},
		stamps:          Window{From: row.MaxTime},
		retired:         map[row.SpanKey]row.Time{},
		replaced:        map[row.SpanKey]bool{},
		written:         map[row.SpanKey]bool{},
	}
}

// add decodes a notice, and adds what it asks for.
func (w *work) add(record *kgo.Record) error {
	var notice avro.Notice
	if err := avro.Notices.Decode(record.Value, &notice); err != nil {
		return err
	}
	key := notice.SpanKey()
	trace := w.traceOf(key)
	trace.lastRecord = record
	switch notice.Action {
	case avro.ActionCopy:
		if copied, isCopied := w.refreshedBefore[spanIDOf(key)]; !isCopied || copied < notice.Version {
			w.requestCopy(spanVersionOf(&notice), trace, record)
		}
		w.coverStamp(notice.StagedAt)
	case avro.ActionRefresh:
		if trace.refreshRecord == nil || notice.SpanID < trace.refreshAfter {
			trace.refreshAfter = notice.SpanID
		}
		trace.refreshRecord = record
		w.coverStamp(notice.StagedAt)
	case avro.ActionLink:
		trace.linkRecord = record
	case avro.ActionRetire:
		w.retire(key, notice.Version)
	case avro.ActionRepeated:
		trace.rechecks = append(trace.rechecks, key)
		w.replaced[key] = true
	case avro.ActionPrune:
		w.replaced[key] = true
	default:
		return fmt.Errorf("%w (a notice with the action %q)", avro.ErrUnknownSchema, notice.Action)
	}
	return nil
}

// traceOf returns the work on a span's trace, which it adds if there is none yet.
func (w *work) traceOf(span row.SpanKey) *traceWork {
	id := traceID{projectID: span.ProjectID, id: span.TraceID}
	trace := w.traceByID[id]
	if trace == nil {
		trace = &traceWork{traceID: id}
		w.traceByID[id] = trace
		w.traces = append(w.traces, trace)
	}
	return trace
}

// requestCopy keeps one request for each span: the one for the highest version.
func (w *work) requestCopy(span spanVersion, trace *traceWork, record *kgo.Record) {
	trace.hasCopies = true
	id := spanIDOf(span.SpanKey)
	request := w.copyByID[id]
	if request == nil {
		request = new(copyRequest)
		w.copyByID[id] = request
		w.copies = append(w.copies, request)
	} else if span.version <= request.version {
		return
	}
	*request = copyRequest{spanVersion: span, trace: trace, record: record}
}

// coverStamp widens the window to a staging row. A writer that repeats its insert gives the row a later stamp, and
// a merge then keeps only that row if both are in one partition of staging.
func (w *work) coverStamp(stamp row.Time) {
	w.stamps.From = min(w.stamps.From, stamp)
	w.stamps.To = max(w.stamps.To, stamp+stagingPartitionTime)
}

func (w *work) retire(key row.SpanKey, version row.Time) {
	w.retired[key] = max(w.retired[key], version)
}
