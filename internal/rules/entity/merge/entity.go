package merge

import (
	"strings"

	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/rules/batch"
)

// rank says whose events count. An entity is folded from the events of its highest rank alone.
type rank uint8

const (
	// provisional events count only until a full event comes. They are the events that create a trace around an
	// observation that named none (wrappers), and scores from a public key.
	provisional rank = iota + 1
	full
)

func rankOf(isProvisional bool) rank {
	if isProvisional {
		return provisional
	}
	return full
}

// entity is the state that traces, observations and scores have in common.
type entity struct {
	rank rank
	// earliest is the first envelope time, or baseTime if the state rests on an adopted row.
	earliest  row.Time
	createdAt row.Time
	// sender is the attribution of the last event.
	sender      cell[row.Attribution]
	environment text
	metadata    metadata
}

// apply folds in what every kind of event has, and returns the event's stamp.
func (state *entity) apply(e *batch.Event, position int, from *Origin, eventRank rank) *stamp {
	event := stampOf(e, position, from)
	switch {
	case state.Empty():
		state.rank = eventRank
		state.earliest = e.Time
		state.createdAt = from.Arrival
	case state.earliest != baseTime:
		state.earliest = min(state.earliest, e.Time)
		state.createdAt = min(state.createdAt, from.Arrival)
	}
	if event.after(state.sender.setBy) {
		state.setSender(event, from.Attribution)
	}
	state.environment.keepFirst(event, unlessEmpty(e.Environment))
	state.metadata.merge(event, e.Metadata)
	return event
}

func (state *entity) setSender(event *stamp, sender row.Attribution) {
	state.sender.setBy = event
	if sender != state.sender.value {
		state.sender.value = row.Attribution{
			APIKey:     strings.Clone(sender.APIKey),
			SDKName:    strings.Clone(sender.SDKName),
			SDKVersion: strings.Clone(sender.SDKVersion),
		}
	}
}

// Empty reports whether the state has neither an event nor an adopted row.
func (state *entity) Empty() bool { return state.rank == 0 }

// Attribution returns the key and SDK of the last event in the order.
func (state *entity) Attribution() row.Attribution { return state.sender.value }

// defaultTime is the entity's time until an event gives one.
func (state *entity) defaultTime() row.Time { return max(state.earliest, row.MinTime) }

// adopt fills an empty state with the texts and metadata of a row. It returns the stamp for the row's other columns.
func (state *entity) adopt(bound columns, createdAt row.Time) *stamp {
	base := &stamp{Time: baseTime}
	state.rank = full
	state.earliest = baseTime
	state.createdAt = createdAt
	for _, column := range bound.texts {
		if column.stored != nil {
			*column.cell = text{setBy: base, value: strings.Clone(*column.stored)}
		}
	}
	state.metadata.adopt(base, bound.metadata)
	return base
}

func (state *entity) size(bound columns) int {
	sender := &state.sender.value
	bytes := stateOverhead + state.metadata.size + len(sender.APIKey) + len(sender.SDKName) + len(sender.SDKVersion)
	for _, column := range bound.texts {
		bytes += len(column.cell.value)
	}
	return bytes
}
