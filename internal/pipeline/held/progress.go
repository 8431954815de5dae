package held

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/tracefold/tracefold/internal/client/kafka"
)

const (
	progressFormat = "from=%d known=%d counted=%d held=%d forced=%d"
	lineFormat     = "%x:%d"
	linesMark      = " lines="
	// maxListedLines keeps the metadata within the 4 KiB that a broker takes by default.
	maxListedLines = 100
)

// Progress is what a commit says of the held topic.
type Progress struct {
	// Held counts the pointers before the offset Counted that still wait.
	Counted, Held int64
	// Forced counts those of them that are an operator's, apart from a paused tenant's.
	Forced int64

	// from is the commit's offset. Each pointer before known has been released, unless its line is in firsts.
	from, known int64
	// firsts has the offset from which on each line's pointers wait, by the line's hash.
	firsts map[uint64]int64
}

// NewProgress describes a topic in which all before the offset counted is released, except that each of the lines
// waits from its first offset on. It knows only of the lines that have waited longest, so after a restart the pointers
// behind those may be released again.
func NewProgress(counted int64, firsts map[Line]int64) Progress {
	p := Progress{Counted: counted, from: counted, known: counted, firsts: map[uint64]int64{}}
	lines := slices.SortedFunc(maps.Keys(firsts), func(a, b Line) int { return cmp.Compare(firsts[a], firsts[b]) })
	if len(lines) > maxListedLines {
		p.known = firsts[lines[maxListedLines]]
		lines = lines[:maxListedLines]
	}
	for _, line := range slices.Backward(lines) {
		p.from = firsts[line]
		p.firsts[line.hash()] = firsts[line]
	}
	return p
}

// Commit returns the commit that ProgressOf reads.
func (p Progress) Commit() kafka.Commit {
	var lines []string
	for _, hash := range slices.Sorted(maps.Keys(p.firsts)) {
		lines = append(lines, fmt.Sprintf(lineFormat, hash, p.firsts[hash]))
	}
	counts := fmt.Sprintf(progressFormat, p.from, p.known, p.Counted, p.Held, p.Forced)
	return kafka.Commit{Offset: p.from, Metadata: counts + linesMark + strings.Join(lines, " ")}
}

// ProgressOf reads a commit. Of one that another release or tool has made, it takes only the offset.
func ProgressOf(commit kafka.Commit) Progress {
	offsetOnly := NewProgress(commit.Offset, nil)
	counts, lines, found := strings.Cut(commit.Metadata, linesMark)
	p := Progress{firsts: map[uint64]int64{}}
	_, err := fmt.Sscanf(counts, progressFormat, &p.from, &p.known, &p.Counted, &p.Held, &p.Forced)
	if !found || err != nil || p.from != commit.Offset {
		return offsetOnly
	}
	for line := range strings.FieldsSeq(lines) {
		var hash uint64
		var first int64
		if _, err := fmt.Sscanf(line, lineFormat, &hash, &first); err != nil {
			return offsetOnly
		}
		p.firsts[hash] = first
	}
	return p
}

// IsReleased reports whether the pointer of a line at an offset is known to have gone to the overflow lane.
func (p Progress) IsReleased(line Line, offset int64) bool {
	first, waits := p.firsts[line.hash()]
	return offset < p.known && (!waits || offset < first)
}

// State is the held topic at one moment.
type State struct {
	Progress
	kafka.Position
}

// Records counts the pointers that wait.
func (s State) Records() int64 { return s.Held + s.End - max(s.Counted, s.Committed) }

// Read returns the state of the held topic.
func Read(ctx context.Context, admin *kadm.Client, names kafka.Names) (State, error) {
	commits, err := kafka.Commits(ctx, admin, names.Release())
	if err != nil {
		return State{}, err
	}
	starts, ends, err := kafka.Bounds(ctx, admin, names.Held())
	if err != nil {
		return State{}, err
	}
	progress := ProgressOf(commits[0])
	// A commit past the end is of a topic that has been lost since.
	if progress.Counted > ends[0] {
		progress = NewProgress(starts[0], nil)
	}
	position := kafka.Position{Start: starts[0], Committed: max(progress.from, starts[0]), End: ends[0]}
	return State{progress, position}, nil
}
