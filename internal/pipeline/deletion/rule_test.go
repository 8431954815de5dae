package deletion

import (
	"slices"
	"testing"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/rules/entity"
)

func key(kind, id string) entity.Key { return entity.Key{ProjectID: "p", Kind: kind, ID: id} }

func TestCheck(t *testing.T) {
	const before, deletedAt, after = 1000, 4999, 9000
	found := deletedThrough{
		key(avro.KindTrace, "gone"): Forever,
		key(avro.KindUser, "ann"):   deletedAt,
		key(avro.KindScore, "old"):  deletedAt,
		key(KindSession, "anns"):    deletedAt,
		key(KindRunItem, "item"):    Forever,
	}
	ann, anns := []string{"ann"}, []string{"anns"}
	type deliveries = []entity.Delivery
	for name, test := range map[string]struct {
		subject        Subject
		gone, unmarked bool
		// targets are the kinds of what is requeued.
		targets []string
	}{
		"a late span of a deleted trace": {
			subject: Subject{Key: key(avro.KindSpans, "gone"), Deliveries: deliveries{{Arrival: after}}},
			gone:    true, targets: []string{avro.KindTrace},
		},
		"a queued trace of a deleted user, with its session": {
			subject: Subject{
				Key:        key(avro.KindSpans, "t"),
				Deliveries: deliveries{{Arrival: before, UserIDs: ann, SessionIDs: []string{"s"}}},
			},
			gone: true, unmarked: true, targets: []string{avro.KindTrace, KindUserSession},
		},
		"a new trace of a deleted user, in a deleted session": {
			subject: Subject{
				Key:        key(avro.KindSpans, "t"),
				Deliveries: deliveries{{Arrival: after, UserIDs: ann, SessionIDs: anns}},
			},
		},
		"a replayed event of a trace that has had another user since": {
			subject: Subject{
				Key:        key(avro.KindTrace, "t"),
				State:      entity.DeletionInfo{Created: before, Newest: before + 1},
				Deliveries: deliveries{{Arrival: before, UserIDs: ann}},
			},
			gone: true, unmarked: true, targets: []string{avro.KindTrace},
		},
		"a replayed event of a score that has left a deleted session since": {
			subject: Subject{
				Key:        key(avro.KindScore, "s"),
				State:      entity.DeletionInfo{Created: before, Newest: before + 1},
				Deliveries: deliveries{{Arrival: before, SessionIDs: anns}},
			},
		},
		"a deleted user's span that a later span has overtaken": {
			subject: Subject{
				Key:        key(avro.KindSpans, "t"),
				State:      entity.DeletionInfo{Newest: after},
				Deliveries: deliveries{{Arrival: before, UserIDs: ann}},
			},
			gone: true, unmarked: true, targets: []string{avro.KindTrace},
		},
		"the finished row of a deleted user's trace that has had a later event": {
			subject: subjectOfWrite(key(avro.KindTrace, "t"), &row.Summary{
				Kind: avro.KindTrace,
				Data: entity.MergedSummaries.Append(nil, &entity.MergedSummary{Created: before, Newest: after}),
			}, Owner{UserID: "ann", Created: before}),
			gone: true, unmarked: true, targets: []string{avro.KindTrace},
		},
		"the finished row of a deleted user's span": {
			subject: subjectOfWrite(key(avro.KindSpans, "t"), &row.Summary{Kind: avro.KindSpans},
				Owner{UserID: "ann", Created: before}),
			gone: true, unmarked: true, targets: []string{avro.KindTrace},
		},
		"a queued score of a deleted session": {
			subject: Subject{
				Key:        key(avro.KindScore, "s"),
				Deliveries: deliveries{{Arrival: before, SessionIDs: anns}},
			},
			gone: true, unmarked: true, targets: []string{avro.KindScore},
		},
		"a new score of that session": {
			subject: Subject{Key: key(avro.KindScore, "s"), Deliveries: deliveries{{Arrival: after, SessionIDs: anns}}},
		},
		"a deleted score whose id is used again": {
			subject: Subject{
				Key:        key(avro.KindScore, "old"),
				Deliveries: deliveries{{Arrival: before}, {Arrival: after}},
			},
			targets: []string{avro.KindScore},
		},
		"a stored observation of a deleted trace": {
			subject: Subject{
				Key:   key(avro.KindObservation, "o"),
				State: entity.DeletionInfo{TraceID: "gone", Created: before, Newest: before},
			},
			gone: true, unmarked: true, targets: []string{avro.KindObservation},
		},
		"a deleted run item beside another": {
			subject: Subject{
				Key:        key(avro.KindRunItems, "t"),
				Deliveries: deliveries{{Arrival: before, RunItemID: "item"}, {Arrival: before, RunItemID: "other"}},
			},
			targets: []string{KindRunItem},
		},
		"the finished row of a deleted run item": {
			subject: subjectOfWrite(key(avro.KindRunItems, "t"),
				&row.Summary{Kind: avro.KindRunItems, SubKey: "item"}, Owner{}),
			gone: true, targets: []string{KindRunItem},
		},
	} {
		t.Run(name, func(t *testing.T) {
			// A lookup returns only the markers that the subject asks for.
			returned := deletedThrough{}
			for _, k := range test.subject.AppendKeys(nil) {
				if found[k] > 0 {
					returned[k] = found[k]
				}
			}
			result := check(&test.subject, returned, -1)
			var kinds []string
			for _, target := range result.Targets {
				kinds = append(kinds, target.Kind)
			}
			if result.Gone != test.gone || result.Unmarked != test.unmarked || !slices.Equal(kinds, test.targets) {
				t.Errorf("got gone %v, unmarked %v and targets %q", result.Gone, result.Unmarked, kinds)
			}
		})
	}
}
