package processor

import (
	"hash/maphash"
	"maps"
	"sync"
	"time"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/fading"
	"github.com/tracefold/tracefold/internal/base/row"
)

// A wait helps if the root comes in time and brings fields. The processor counts the pointers for which a wait has
// helped, or would have, and lets the counts fade.
const (
	// A source is judged by its last sourceMemory or so. Its spans wait if at least minHelped waits have helped, and at
	// least one in four.
	sourceMemory = 10 * time.Minute
	minHelped    = 2
	// No span waits unless minHelpedInAll waits have helped within totalMemory or so, among all sources. Below that, it
	// costs next to nothing to write rows twice, and a developer sees each span as it ends.
	totalMemory    = time.Minute
	minHelpedInAll = 100
	// maxSources bounds the sources that are remembered. A client can make up any number.
	maxSources = 50_000
)

// Source stands for one service of a project, as it sends with one API key and one SDK.
type Source uint64

var sourceSeed = maphash.MakeSeed()

// sourceOf returns the source of a pointer to spans without a root.
func sourceOf(pointer *avro.Pointer) Source {
	type identity struct {
		projectID string
		service   uint64
		row.Attribution
	}
	return Source(maphash.Comparable(sourceSeed, identity{pointer.ProjectID, pointer.Service, pointer.Attribution}))
}

// Sources decides whose spans wait for their root. Any answer leads to the same rows in the end.
// Both lanes use it at once.
type Sources interface {
	ShouldWait(from Source, now time.Time) bool
	// Learn takes note of whether the wait of one pointer has helped, or would have.
	Learn(from Source, helped bool, now time.Time)
}

// sources lets the spans of a source wait if that has lately helped.
type sources struct {
	mu          sync.Mutex
	records     map[Source]*sourceRecord
	helpedInAll fading.Sum
	// prunedAt is when the sources that have stopped sending were last forgotten.
	prunedAt time.Time
}

type sourceRecord struct{ helped, wasted fading.Sum }

// NewSources returns the Sources that goes by experience, and has none yet.
func NewSources() Sources { return &sources{records: map[Source]*sourceRecord{}} }

func (s *sources) ShouldWait(from Source, now time.Time) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	record := s.records[from]
	if record == nil || s.helpedInAll.At(now, totalMemory) < minHelpedInAll {
		return false
	}
	helped := record.helped.At(now, sourceMemory)
	return helped >= minHelped && 3*helped >= record.wasted.At(now, sourceMemory)
}

func (s *sources) Learn(from Source, helped bool, now time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	record := s.records[from]
	if !helped {
		if record != nil {
			record.wasted.Add(1, now, sourceMemory)
		}
		return
	}
	s.helpedInAll.Add(1, now, totalMemory)
	if record == nil {
		s.prune(now)
		if len(s.records) >= maxSources {
			return
		}
		record = new(sourceRecord)
		s.records[from] = record
	}
	record.helped.Add(1, now, sourceMemory)
}

func (s *sources) prune(now time.Time) {
	if now.Sub(s.prunedAt) < time.Minute {
		return
	}
	s.prunedAt = now
	maps.DeleteFunc(s.records, func(_ Source, record *sourceRecord) bool {
		return record.helped.At(now, sourceMemory) < 0.5
	})
}
