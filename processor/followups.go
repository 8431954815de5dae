package processor

import (
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/rules/entity"
)

// linkSpans adds the OTLP spans of a run item's trace to the batch, and marks them. From now on each write of theirs
// is followed by a notice. They stay pinned until the item is stored, after which a lookup finds its link.
func (r *run) linkSpans(item cacheKey, record *kgo.Record, byKey map[cacheKey]*job, jobs []*job) []*job {
	key := item
	key.Kind = avro.KindSpans
	j := byKey[key]
	if j == nil {
		j = &job{entry: r.cache.pin(key), records: []*kgo.Record{record}}
		j.pointers = []avro.Pointer{{ProjectID: key.ProjectID, Kind: key.Kind, EntityID: key.ID}}
		byKey[key], jobs = j, append(jobs, j)
	}
	j.linked = true
	return jobs
}

// noteEvaluations runs before the job's inputs are applied. A replay or rewind brings events that were evaluated in
// their time, but a rewind also covers those that came while the processor was stopped. A redelivery is told again,
// because its first notice may have been lost, and the evaluators' stage knows a repeat.
func (r *run) noteEvaluations(j *job) {
	for i, in := range j.inputs {
		if j.pointers[i].Evaluated {
			continue
		}
		// Run items keep no state that could tell a repeat.
		if j.failures[i] != nil || (in.Pointer.Force && j.key.Kind != avro.KindRunItems && j.state.HasSeen(in.Pointer.Arrival)) {
			continue
		}
		if notice, due := in.Evaluation(r.Langfuse.LegacyMode); due {
			j.followUps = append(j.followUps, notice)
		}
	}
}

// followUp adds, behind the job's last outputs, the notices that must wait until all of them are stored.
func (j *job) followUp() {
	if !j.state.Done() {
		return
	}
	if j.linked {
		j.followUps = append(j.followUps, entity.LinkNotice(j.key.Key))
	}
	if len(j.followUps) > 0 {
		j.outputs = append(j.outputs, entity.Announcement(j.followUps))
	}
}
