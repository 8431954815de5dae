package sim

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/client/kafka"
)

// names has no prefix, which keeps the trace short.
const names = kafka.Names("")

// partition is one log of the in-memory Kafka.
type partition struct {
	topic   string
	number  int32
	records []*kgo.Record
	// start is the offset of the first record that has not been trimmed.
	start int64
	// taken is the offset of the first record that has never been in a batch.
	taken int64
	// commit is that of the one group that reads the topic.
	commit kafka.Commit
}

func (p *partition) end() int64 { return int64(len(p.records)) }

func (p *partition) String() string { return fmt.Sprint(p.topic, "/", p.number) }

func (p *partition) append(record *kgo.Record) {
	record.Partition = p.number
	record.Offset = p.end()
	if record.Timestamp.IsZero() {
		record.Timestamp = time.Now()
	}
	p.records = append(p.records, new(*record))
}

// broker holds the partitions of each topic.
type broker map[string][]*partition

func (b broker) grow(topic string, partitions int) {
	for number := len(b[topic]); number < partitions; number++ {
		b[topic] = append(b[topic], &partition{topic: topic, number: int32(number)})
	}
}

func (b broker) partitionFor(record *kgo.Record) *partition {
	partitions := b[record.Topic]
	if record.Partition == kafka.ByKey {
		return partitions[kafka.Home(record.Key, int32(len(partitions)))]
	}
	return partitions[record.Partition]
}

func (b broker) commits(topic string) map[int32]kafka.Commit {
	commits := map[int32]kafka.Commit{}
	for _, p := range b[topic] {
		commits[p.number] = p.commit
	}
	return commits
}

func (b broker) positions(topic string) map[int32]kafka.Position {
	positions := map[int32]kafka.Position{}
	for _, p := range b[topic] {
		positions[p.number] = kafka.Position{Start: p.start, Committed: max(p.commit.Offset, p.start), End: p.end()}
	}
	return positions
}

func (b broker) isDrained(topic string) bool {
	return !slices.ContainsFunc(b[topic], func(p *partition) bool { return p.commit.Offset < p.end() })
}

// scheduleRecords draws the times at which a process's new records reach their partitions. Those for one partition
// keep their order, and travel in batches of any size.
func (w *world) scheduleRecords(p *process) {
	w.mu.Lock()
	unsent := p.unsent
	p.unsent = nil
	w.mu.Unlock()
	for _, out := range unsent {
		out.record.Partition = w.broker.partitionFor(out.record).number
	}
	slices.SortStableFunc(unsent, func(a, b outgoing) int {
		byPlace := cmp.Or(
			cmp.Compare(a.record.Topic, b.record.Topic),
			cmp.Compare(a.record.Partition, b.record.Partition),
		)
		if byPlace != 0 {
			return byPlace
		}
		return cmp.Compare(entityOf(a.record), entityOf(b.record))
	})
	for len(unsent) > 0 {
		to := w.broker.partitionFor(unsent[0].record)
		count := 1
		for count < len(unsent) && w.broker.partitionFor(unsent[count].record) == to && w.chance(0.8) {
			count++
		}
		w.scheduleProduce(p, to, unsent[:count])
		unsent = unsent[count:]
	}
}

// entityOf returns the entity that a change is about, and "" for any other record. A processor finishes some entities
// in goroutines of their own, which send in any order.
func entityOf(record *kgo.Record) string {
	var change avro.Change
	if avro.Changes.Decode(record.Value, &change) != nil || len(change.Writes) == 0 || change.Owner == 0 {
		return ""
	}
	if len(change.Origins) > 0 {
		return change.Origins[0].ProjectID + "/" + change.Origins[0].EntityID
	}
	for _, write := range change.Writes {
		for _, summary := range write.Summaries {
			return summary.ProjectID + "/" + summary.ID
		}
		for _, notice := range write.Notices {
			return notice.ProjectID + "/" + notice.TraceID
		}
	}
	return ""
}

func (w *world) scheduleProduce(p *process, to *partition, batch []outgoing) {
	if w.chance(w.rates.freeze / 4) {
		w.freeze(p)
	}
	delay := max(time.Until(p.sentUntil[to]), time.Until(p.frozenUntil), 0) + w.latency(p.name, true)
	p.sentUntil[to] = time.Now().Add(delay)
	w.recordsUnderWay++
	w.after(delay, func() {
		w.recordsUnderWay--
		// Of the records that a dead process had sent to a partition, only some first ones arrive.
		if p.dead() && (p.sentUntil[to].IsZero() || w.chance(0.5)) {
			delete(p.sentUntil, to)
			return
		}
		for _, out := range batch {
			w.appendRecord(p.name, to, out.record)
		}
		if p.dead() || (w.chance(w.rates.crash/4) && w.crash(p)) {
			return
		}
		for _, out := range batch {
			out.done(out.record, nil)
		}
	})
}

func (w *world) appendRecord(who string, to *partition, record *kgo.Record) {
	to.append(record)
	w.logsChanged = true
	// The evaluators are not simulated, and a deletion waits for them.
	if to.topic == names.Evaluations() {
		to.commit.Offset = to.end()
	}
	w.noteLazily(who, func() string {
		return fmt.Sprint("produce ", to, "@", record.Offset, " ", describeRecord(record))
	})
}

func describeRecord(record *kgo.Record) string {
	var change avro.Change
	var notice avro.Notice
	var pointer avro.Pointer
	switch {
	case slices.Contains(names.FeedTopics(), record.Topic):
		return describeFeedRecord(record)
	case record.Topic == names.Notices() && avro.Notices.Decode(record.Value, &notice) == nil:
		id := rowID{notice.ProjectID, notice.TraceID, notice.SpanID}
		return fmt.Sprint(notice.Action, " ", id, " at ", clock(notice.StartTime), " version ", clock(notice.Version))
	case strings.HasPrefix(record.Topic, names.Pointers()) && avro.Pointers.Decode(record.Value, &pointer) == nil:
		return fmt.Sprint(pointer.Kind, " ", pointer.ProjectID, "/", shortID(pointer.EntityID),
			" arrival ", clock(pointer.Arrival))
	case avro.Changes.Decode(record.Value, &change) == nil && change.Barrier:
		return fmt.Sprint("barrier of ", change.PartitionCount, " partitions, claims: ", change.Owner != 0)
	}
	var ids []string
	for _, write := range change.Writes {
		for i := range write.Summaries {
			ids = append(ids, newStoredRow(&write.Summaries[i]).String())
		}
	}
	return strings.Join(ids, " ")
}
