package release

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/pipeline/catalog"
	"github.com/tracefold/tracefold/internal/pipeline/held"
)

// savedSeconds is how much of its throttle a tenant can save up.
const savedSeconds = 1

// lines knows which pointers of the held topic wait, and decides which go next. It does no I/O.
type lines struct {
	tenant func(projectID string) catalog.Tenant
	// counted is the offset up to which the pointers are in their lines.
	counted int64
	waiting map[held.Line]*line
	// credits has the events that each throttled project may still store. A large pointer may overdraw that.
	credits map[string]float64
	// stepBegan is when the credits were last raised, and blocked are the tables that could not be written then.
	stepBegan time.Time
	blocked   []string
}

type line struct {
	// The line's pointers from the offset first on wait, and there are so many.
	first, pointers int64
	// hadTurn says that the present step has read the line's part of the topic.
	hadTurn bool
}

func newLines(from int64, tenant func(string) catalog.Tenant) *lines {
	return &lines{tenant: tenant, counted: from, waiting: map[held.Line]*line{}, credits: map[string]float64{}}
}

// read returns the line of a record, and the events that it stands for. The processor knows what to do with a record
// that cannot be decoded, so that waits for nothing.
func read(record *kgo.Record) (name held.Line, events int) {
	var pointer avro.Pointer
	if avro.Pointers.Decode(record.Value, &pointer) != nil {
		return held.Line{}, 0
	}
	return held.LineOf(&pointer), max(pointer.Events, 1)
}

// count puts the topic's next records in their lines, except those that a commit knows as released.
func (all *lines) count(records []*kgo.Record, committed held.Progress) {
	for _, record := range records {
		all.counted = record.Offset + 1
		name, _ := read(record)
		if len(record.Value) == 0 || committed.IsReleased(name, record.Offset) {
			continue
		}
		if all.waiting[name] == nil {
			// The id lies in a fetched batch, which it must not keep alive.
			name.ProjectID = strings.Clone(name.ProjectID)
			all.waiting[name] = &line{first: record.Offset}
		}
		all.waiting[name].pointers++
	}
}

// tables returns the tables for which pointers wait that no pause holds.
func (all *lines) tables() (tables []string) {
	for name := range all.waiting {
		if !all.tenant(name.ProjectID).Paused {
			tables = append(tables, name.Tables()...)
		}
	}
	slices.Sort(tables)
	return slices.Compact(tables)
}

// beginStep gives each line another turn, and each throttled project its credit for the time since the last step.
func (all *lines) beginStep(blocked []string, now time.Time) {
	seconds := now.Sub(all.stepBegan).Seconds()
	for projectID, credit := range all.credits {
		throttle := all.tenant(projectID).Throttle
		all.credits[projectID] = credit + throttle*seconds
		// A project without an entry has all that it can save up.
		if throttle == 0 || all.credits[projectID] >= throttle*savedSeconds {
			delete(all.credits, projectID)
		}
	}
	all.stepBegan = now
	all.blocked = blocked
	for _, l := range all.waiting {
		l.hadTurn = false
	}
}

func (all *lines) credit(projectID string) float64 {
	if credit, has := all.credits[projectID]; has {
		return credit
	}
	return all.tenant(projectID).Throttle * savedSeconds
}

func (all *lines) isThrottled(name held.Line) bool {
	return !name.Forced && all.tenant(name.ProjectID).Throttle > 0
}

func (all *lines) mayMove(name held.Line) bool {
	isBlocked := slices.ContainsFunc(name.Tables(), func(t string) bool { return slices.Contains(all.blocked, t) })
	if isBlocked || all.tenant(name.ProjectID).Paused {
		return false
	}
	return !all.isThrottled(name) || all.credit(name.ProjectID) > 0
}

// nextTurn returns the offset from which to read for the first line that may move and has not had its turn.
func (all *lines) nextTurn() (from int64, found bool) {
	var next *line
	for name, l := range all.waiting {
		if !l.hadTurn && all.mayMove(name) && (next == nil || l.first < next.first) {
			next = l
		}
	}
	if next == nil {
		return 0, false
	}
	next.hadTurn = true
	return next.first, true
}

// take is given all the records that the topic has from an offset up to the last of them. It returns those that are to
// be released, and whether any line would take more. A line that waits from before that offset takes none, because it
// would leave a pointer behind.
func (all *lines) take(from int64, records []*kgo.Record) (due []*kgo.Record, goesOn bool) {
	end := records[len(records)-1].Offset + 1
	moving := map[held.Line]*line{}
	for name, l := range all.waiting {
		if l.first >= from && l.first < end && all.mayMove(name) {
			l.hadTurn = true
			moving[name] = l
		}
	}
	for _, record := range records {
		name, events := read(record)
		l := moving[name]
		if l == nil || record.Offset < l.first || len(record.Value) == 0 {
			continue
		}
		if !all.mayMove(name) {
			l.first = record.Offset
			delete(moving, name)
			continue
		}
		if all.isThrottled(name) {
			all.credits[strings.Clone(name.ProjectID)] = all.credit(name.ProjectID) - float64(events)
		}
		l.pointers--
		due = append(due, record)
	}
	for name, l := range moving {
		l.first = end
		goesOn = goesOn || (l.pointers > 0 && all.mayMove(name))
	}
	// A line may have lost pointers with the topic's start, and is over in any case once all of it has been read.
	maps.DeleteFunc(all.waiting, func(_ held.Line, l *line) bool { return l.pointers == 0 || l.first >= all.counted })
	return due, goesOn
}

func (all *lines) progress() held.Progress {
	firsts := map[held.Line]int64{}
	var pointers, forced int64
	for name, l := range all.waiting {
		firsts[name] = l.first
		pointers += l.pointers
		if name.Forced && !all.tenant(name.ProjectID).Paused {
			forced += l.pointers
		}
	}
	progress := held.NewProgress(all.counted, firsts)
	progress.Held = pointers
	progress.Forced = forced
	return progress
}
