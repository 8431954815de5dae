package merge

import (
	"strings"

	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/rules/batch"
)

// rank says whose events count. An entity is folded from the events of its highest rank alone.
type rank uint8

const (
	// provisional events stand in until a full one comes: wrappers, and scores from a public key.
	provisional rank = iota + 1
	full
)

func rankOf(isProvisional bool) rank {
	if isProvisional {
		return provisional
	}
	return full
}

// entity is the state that all three kinds have.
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
func (s *entity) apply(e *batch.Event, position int, from *Origin, r rank) *stamp {
	at := stampOf(e, position, from)
	switch {
	case s.Empty():
		s.rank, s.earliest, s.createdAt = r, e.Time, from.Arrival
	case s.earliest != baseTime:
		s.earliest, s.createdAt = min(s.earliest, e.Time), min(s.createdAt, from.Arrival)
	}
	if at.after(s.sender.at) {
		s.setSender(at, from.Attribution)
	}
	s.environment.keepFirst(at, unlessEmpty(e.Environment))
	s.metadata.merge(at, e.Metadata)
	return at
}

func (s *entity) setSender(at *stamp, a row.Attribution) {
	if s.sender.at = at; a != s.sender.value {
		s.sender.value = row.Attribution{APIKey: strings.Clone(a.APIKey), SDKName: strings.Clone(a.SDKName), SDKVersion: strings.Clone(a.SDKVersion)}
	}
}

// Empty reports whether the state has neither an event nor an adopted row.
func (s *entity) Empty() bool { return s.rank == 0 }

// Attribution returns the key and SDK of the last event in the order.
func (s *entity) Attribution() row.Attribution { return s.sender.value }

// defaultTime is the entity's time until an event gives one.
func (s *entity) defaultTime() row.Time { return max(s.earliest, row.MinTime) }

// adopt fills an empty state with the text and metadata of a row, and returns the stamp for its other columns.
func (s *entity) adopt(l layout, createdAt row.Time) *stamp {
	base := &stamp{Time: baseTime}
	s.rank, s.earliest, s.createdAt = full, baseTime, createdAt
	for _, column := range l.texts {
		if column.stored != nil {
			*column.cell = text{at: base, value: strings.Clone(*column.stored)}
		}
	}
	s.metadata.adopt(base, l.metadata)
	return base
}

func (s *entity) size(l layout) int {
	bytes := stateOverhead + s.metadata.size + len(s.sender.value.APIKey) + len(s.sender.value.SDKName) + len(s.sender.value.SDKVersion)
	for _, column := range l.texts {
		bytes += len(column.cell.value)
	}
	return bytes
}
